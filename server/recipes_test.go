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
	// A long reply goes on in indented lines.
	continuation = regexp.MustCompile(`\n +`)
)

func TestRecipesGiveTheRepliesShown(t *testing.T) {
	page, err := os.ReadFile("../docs/recipes.md")
	require.NoError(t, err)
	recipes := strings.Split(string(page), "\n## ")[1:]
	require.Len(t, recipes, 9)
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
		text := continuation.ReplaceAllString(block[2], " ")
		if plans, rules, ok := strings.Cut(text, "[rules]\n"); ok {
			text = rules + plans // a transcript's file starts inside [rules]
		}
		for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
			switch later := pause.FindStringSubmatch(line); {
			case block[1] == "sh":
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
