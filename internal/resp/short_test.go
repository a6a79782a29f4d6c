package resp

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// The commands here have words of every length, and most have one byte that is wrong.
func TestSplitShortTakesOnlyWhatTheGeneralParserWould(t *testing.T) {
	limits := Limits{Args: 100, ArgBytes: 1000, CommandBytes: 10_000, InlineBytes: 1000}
	rng, taken := rand.New(rand.NewPCG(1, 2)), 0
	for range 50_000 {
		words := make([]string, 1+rng.IntN(pickOf(rng, 3, 12)))
		for i := range words {
			words[i] = strings.Repeat("\r\n$1", 30)[:rng.IntN(pickOf(rng, 3, 12, 102))]
		}
		frame := []byte(resptest.Encode(words...))
		switch rng.IntN(4) {
		case 0:
			frame[rng.IntN(len(frame))] = byte(rng.Int())
		case 1:
			frame[rng.IntN(len(frame))] = pickOf[byte](rng, '/', '0', '1', '9', ':', '\r', '\n', '$', '-')
		case 2:
			frame = frame[:rng.IntN(len(frame))]
		}

		args := make([][]byte, 10)
		count, length := splitShort(frame, args)
		if count == 0 {
			continue
		}
		taken++
		general := Reader{buf: frame}
		want, err := general.nextOfAnyForm(&limits)
		require.NoError(t, err, "%q", frame)
		require.Equal(t, general.start, length, "%q", frame)
		require.Len(t, want, count, "%q", frame)
		for i := range want {
			require.Equal(t, string(want[i]), string(args[i]), "%q", frame)
		}
	}
	require.Greater(t, taken, 10_000)
}

func pickOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }
