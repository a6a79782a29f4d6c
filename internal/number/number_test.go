package number

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppendFloat(t *testing.T) {
	for f, want := range map[float64]string{
		1798761600123: "1798761600123", 1.5: "1.5", 1e-6: "0.000001", 1e-7: "1e-7", -1e21: "-1e+21",
		1 << 63: "9223372036854776000", math.Inf(-1): "-inf",
	} {
		assert.Equal(t, want, string(AppendFloat(nil, f)))
	}
}

func TestPlainSumsAreThoseOfLongDoubles(t *testing.T) {
	rng, plain := rand.New(rand.NewPCG(1, 2)), 0
	draw := func() string {
		sign, whole := []string{"", "-"}[rng.IntN(2)], rng.Uint64N(powersOfTen[rng.IntN(15)])
		switch decimals := rng.IntN(len(powersOfTen)); rng.IntN(3) {
		case 0: // binary fractions make ties
			return sign + strconv.FormatFloat(float64(whole)/float64(int(1)<<decimals), 'f', -1, 64)
		case 1:
			return fmt.Sprint(sign, whole, ".", strings.Repeat("9", decimals))
		default:
			return fmt.Sprintf("%s%d.%0*d", sign, whole, decimals, rng.Uint64N(powersOfTen[rng.IntN(decimals+1)]))
		}
	}
	const sums = 100_000
	for range sums {
		if checkPlainSum(t, draw(), draw()) {
			plain++
		}
	}
	assert.Greater(t, plain, sums/2)
}

// checkPlainSum reports whether there was one to check.
func checkPlainSum(t *testing.T, a, b string) bool {
	t.Helper()
	got, plain := AddPlain(nil, []byte(a), []byte(b))
	if plain {
		x, okX := ParseLong([]byte(a))
		y, okY := ParseLong([]byte(b))
		require.True(t, okX && okY, "%q, %q", a, b)
		sum, _ := AddLong(x, y)
		require.Equal(t, string(FormatLong(sum)), string(got), "%s + %s", a, b)
	}
	return plain
}

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"0", "-0", "007", "+1", "-9223372036854775808", "9223372036854775808", "0x1F", "1e400", "1_0", "inf"} {
		f.Add(seed)
	}
	f.Add("-0.1 12.30000000000000001")
	f.Fuzz(func(t *testing.T, text string) {
		a, b, _ := strings.Cut(text, " ")
		checkPlainSum(t, a, b)

		want, err := strconv.ParseInt(text, 10, 64)
		got, ok := ParseInt([]byte(text))
		require.Equal(t, err == nil && strconv.FormatInt(want, 10) == text, ok)
		require.True(t, !ok || got == want)

		if f, _, ok := ParseFloat(text); ok && !math.IsNaN(f) {
			back, _, _ := ParseFloat(string(AppendFloat(nil, f)))
			require.Equal(t, math.Float64bits(f), math.Float64bits(back))
		}
		if long, ok := ParseLong([]byte(text)); ok && !long.IsInf() {
			_, ok = ParseLong(FormatLong(long))
			require.True(t, ok)
		}
	})
}
