package server

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/engine/enginetest"
	"rlserver/internal/resptest"
)

// TestTranscripts plays the transcripts in testdata, each on a new server:
//
//	== name           starts a transcript
//	COMMAND => reply  as resptest renders it; ... is any text, T+5 is 5 ms after the start
//	3x COMMAND => r   the same, three times
//	at 1.5s           moves the clock to that long after the start
//	wall -1h          steps the wall clock
//	client b          switches to another connection
//	rule "k" = "..."  is a line of the server's rules, from the start
//	every way         plays the transcript in RESP3, in transactions and in scripts as well
//
// Words may be quoted as in Go.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, transcript := range strings.Split("\n"+string(text), "\n== ")[1:] {
			name, lines, _ := strings.Cut(transcript, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+name, func(t *testing.T) { play(t, lines) })
		}
	}
}

var (
	commandLine = regexp.MustCompile(`^(?:(\d+)x )?(.*?) +=> (.*)$`)
	commandWord = regexp.MustCompile(`"(\\.|[^"])*"|` + "`[^`]*`" + `|\S+`)
	relativeMs  = regexp.MustCompile(`\bT[+-]\d+`)
)

// A way sends a command, and renders its reply as if it had been sent plainly in RESP2.
type way func(c *resptest.Client, words ...string) string

func plainly(c *resptest.Client, words ...string) string { return c.Call(words...).String() }

var otherWays = map[string]way{
	"RESP3": func(c *resptest.Client, words ...string) string {
		c.Do("HELLO 3")
		return strings.NewReplacer("{", "[", "}", "]").Replace(plainly(c, words...))
	},
	"MULTI": func(c *resptest.Client, words ...string) string {
		c.Do("MULTI")
		c.Call(words...)
		return strings.TrimSuffix(strings.TrimPrefix(c.Do("EXEC"), "["), "]")
	},
	"script": func(c *resptest.Client, words ...string) string {
		return plainly(c, append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, words...)...)
	},
}

func play(t *testing.T, lines string) {
	t.Helper()
	playWith(t, plainly, lines)
	if strings.HasPrefix(lines, "every way\n") {
		for name, send := range otherWays {
			t.Run(name, func(t *testing.T) { playWith(t, send, lines) })
		}
	}
}

// configFor returns a server's configuration, with the rules of a transcript.
func configFor(t *testing.T, lines string) (config setup) {
	t.Helper()
	var text string
	for line := range strings.Lines(lines) {
		if rule, ok := strings.CutPrefix(line, "rule "); ok {
			text += rule
		}
	}
	if text != "" {
		config.Rules = openRules(t, "[rules]\n"+text)
	}
	return config
}

func playWith(t *testing.T, send way, lines string) {
	t.Helper()
	f := newFixture(t, configFor(t, lines))
	client := f.dial()
	clients := map[string]*resptest.Client{"a": client}
	for line := range strings.Lines(lines) {
		line = relativeMs.ReplaceAllStringFunc(strings.TrimSpace(line), func(relative string) string {
			ms, _ := strconv.ParseInt(relative[1:], 10, 64)
			return fmt.Sprint(enginetest.Start.UnixMilli() + ms)
		})
		verb, rest, _ := strings.Cut(line, " ")
		duration, notDuration := time.ParseDuration(rest)
		switch parts := commandLine.FindStringSubmatch(line); {
		case line == "" || verb == "#" || verb == "rule" || line == "every way":
		case parts != nil:
			times, _ := strconv.Atoi(parts[1])
			want := "^" + strings.ReplaceAll(regexp.QuoteMeta(parts[3]), `\.\.\.`, ".*") + "$"
			for range max(1, times) {
				require.Regexp(t, want, send(client, splitWords(parts[2])...), line)
			}
		case verb == "at" && notDuration == nil && duration >= f.clock.Elapsed():
			f.clock.Advance(duration - f.clock.Elapsed())
		case verb == "wall" && notDuration == nil:
			f.clock.StepWall(duration)
		case verb == "client":
			if clients[rest] == nil {
				clients[rest] = f.dial()
			}
			client = clients[rest]
		default:
			t.Fatalf("cannot play %q", line)
		}
	}
}

func splitWords(line string) []string {
	words := commandWord.FindAllString(line, -1)
	for i, word := range words {
		if unquoted, err := strconv.Unquote(word); err == nil {
			words[i] = unquoted
		}
	}
	return words
}
