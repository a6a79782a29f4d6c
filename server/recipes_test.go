package server

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	pause     = regexp.MustCompile(`^\((\w+) later\)$`)
)

func TestRecipesGiveTheRepliesShown(t *testing.T) {
	page, err := os.ReadFile("../docs/recipes.md")
	require.NoError(t, err)
	recipes := strings.Split(string(page), "\n## ")[1:]
	require.Len(t, recipes, 6)
	for _, recipe := range recipes {
		name, _, _ := strings.Cut(recipe, "\n")
		t.Run(name, func(t *testing.T) {
			transcript := storyOf(t, recipe)
			require.Contains(t, transcript, " => ")
			play(t, transcript)
		})
	}
}

// storyOf turns the code blocks of a recipe into a transcript.
func storyOf(t *testing.T, recipe string) string {
	t.Helper()
	var transcript strings.Builder
	var elapsed time.Duration
	for _, block := range codeBlock.FindAllStringSubmatch(recipe, -1) {
		for line := range strings.SplitSeq(strings.TrimSpace(block[2]), "\n") {
			switch later := pause.FindStringSubmatch(line); {
			case line == "[rules]":
			case block[1] == "toml":
				transcript.WriteString("rule " + line + "\n")
			case strings.HasPrefix(line, "> "):
				transcript.WriteString(line[2:] + " => ")
			case later != nil:
				wait, err := time.ParseDuration(later[1])
				require.NoError(t, err)
				elapsed += wait
				transcript.WriteString("at " + elapsed.String() + "\n")
			default:
				transcript.WriteString(line + "\n")
			}
		}
	}
	return transcript.String()
}
