package resp

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/budget"
	"rlserver/internal/resptest"
)

var testLimits = Limits{Args: 20, ArgBytes: 200, CommandBytes: 500, InlineBytes: 100}

// readAll feeds the pieces to a Reader, and returns the commands and the error.
func readAll(limits *Limits, pieces ...[]byte) (commands [][]string, err error) {
	var r Reader
	for _, piece := range pieces {
		for len(piece) > 0 && err == nil {
			n := copy(space(&r), piece)
			r.Fill(n)
			piece = piece[n:]

			var batch [][][]byte // all of which must stay good until Done
			var args [][]byte
			for args, err = r.Next(limits); args != nil; args, err = r.Next(limits) {
				batch = append(batch, args)
			}
			for _, args := range batch {
				words := make([]string, len(args))
				for i, arg := range args {
					words[i] = string(arg)
				}
				commands = append(commands, words)
			}
			r.Done()
		}
	}
	return commands, err
}

// However a stream is split, it gives the same commands and the same error. One
// byte at a time, each command also goes through redcon rather than splitShort.
func FuzzFraming(f *testing.F) {
	for _, seed := range []string{
		resptest.Encode("RL.FIXED", "a", "5", "1m") + resptest.Encode("RL.FIXED", "another:key", "5", "1m") +
			resptest.Encode("RL.FIXED", "", "5", "1m") + resptest.Encode("RL.FIXED", "a", "6", "1m"),
		resptest.Encode("ECHO", "a") + resptest.Encode("ECHO", strings.Repeat("x", 150)) + "*2\r\n$4\r\nECHO\r\n$1\r\nabc",
		"PING\r\n\r\n*0\r\n\uFEFFECHO\t\"a b\" 'c'\n",
		"*-1\r\nPING\n", "*1\r\n$9223372036854775807\r\n", "*1\r\n$-2\r\n", "*400000000\r\n", "$4 PING\r\n", "GET / HTTP/1.1\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		stream = stream[:min(len(stream), 700)]
		want, wantErr := readAll(&testLimits, slices.Collect(slices.Chunk(stream, 1))...)
		for at := range stream {
			got, err := readAll(&testLimits, stream[:at], stream[at:])
			require.Equal(t, want, got, "split at %d", at)
			require.Equal(t, wantErr, err, "split at %d", at)
		}
	})
}

func FuzzEncodedCommandsComeBack(f *testing.F) {
	f.Add("DEL|a|b;DEL|cc|b;DEL|\r\n|;PING")
	f.Fuzz(func(t *testing.T, script string) {
		var want [][]string
		var stream []byte
		for command := range strings.SplitSeq(script, ";") {
			want = append(want, strings.Split(command, "|"))
			stream = append(stream, resptest.Encode(want[len(want)-1]...)...)
		}
		got, err := readAll(&Limits{Args: 1e8, ArgBytes: 1e8, CommandBytes: 1e8}, stream)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestTheBufferFollowsWhatArrives(t *testing.T) {
	var r Reader
	limits := Limits{Args: 10, ArgBytes: 1 << 20, CommandBytes: 2 << 20}
	feed := func(b []byte) (args [][]byte) {
		for len(b) > 0 {
			n := copy(space(&r), b)
			r.Fill(n)
			b = b[n:]
			var err error
			args, err = r.Next(&limits)
			require.NoError(t, err)
		}
		return args
	}
	feed(fmt.Appendf(nil, "*1\r\n$%d\r\n", limits.ArgBytes))
	assert.Less(t, len(space(&r)), minBufferBytes, "a length alone reserves nothing")
	assert.Len(t, feed(append(bytes.Repeat([]byte("x"), limits.ArgBytes), "\r\n"...)), 1)
	assert.Len(t, space(&r), maxBatchBytes)
}

// space is Space for a Reader with no account, which cannot fail.
func space(r *Reader) []byte {
	b, err := r.Space()
	if err != nil {
		panic(err)
	}
	return b
}

func TestAnArrayOfNegativeLengthIsIgnored(t *testing.T) {
	stream := []byte("*-1\r\nPING\r\n*-20\r\n*0\r\n" + resptest.Encode("ECHO", "a"))
	for at := range stream {
		got, err := readAll(&testLimits, stream[:at], stream[at:])
		require.NoError(t, err)
		require.Equal(t, [][]string{{"PING"}, {"ECHO", "a"}}, got)
	}
	_, err := readAll(&testLimits, []byte("*-\r\n"))
	assert.ErrorContains(t, err, "invalid multibulk length")
}

func TestTheWordsOfACommandAreCountedAndThenFreed(t *testing.T) {
	const words = 2000
	pool := budget.NewPool(nil)
	r := Reader{Memory: pool.NewAccount(nil).NewClaim()}
	for b := []byte(resptest.Encode(make([]string, words)...)); len(b) > 0; {
		n := copy(space(&r), b)
		r.Fill(n)
		b = b[n:]
		_, err := r.Next(&Limits{Args: words, ArgBytes: 100, CommandBytes: 1 << 20})
		require.NoError(t, err)
	}
	assert.Greater(t, pool.Used(), int64(words*wordBytes))
	assert.True(t, r.Oversized(), "so that the session lets go of its keys")
	space(&r)
	assert.EqualValues(t, cap(r.buf), pool.Used())
}
