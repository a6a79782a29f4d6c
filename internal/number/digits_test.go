package number

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIntegersPrintAndReadAsInStrconv(t *testing.T) {
	check := func(n int64) {
		text := AppendInt([]byte("x"), n)
		if read, ok := ParseInt(text[1:]); string(text) != "x"+strconv.FormatInt(n, 10) || !ok || read != n {
			t.Fatalf("%d printed as %s, and read back as %d, %v", n, text, read, ok)
		}
	}
	for n := range int64(1e4) { // every value of each group of four digits
		check(n)
		check(n * 1_0001_0001_0001)
	}
	for power := int64(1); power < 1e18; power *= 10 {
		check(power - 1)
		check(power)
	}
	check(math.MinInt64)
	check(math.MaxInt64)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		check(int64(random.Uint64()) >> random.IntN(64))
	}
}

func TestParseIntRefusesAnyOtherByteInAnyPlace(t *testing.T) {
	for at := 1; at < 18; at++ {
		for c := range 256 {
			word := []byte("190919091909190919")
			word[at] = byte(c)
			_, ok := ParseInt(word)
			require.Equal(t, '0' <= c && c <= '9', ok, "%q", word)
		}
	}
}

func BenchmarkAppendInt(b *testing.B) {
	const milliseconds = 1_798_889_999_123
	var buffer [32]byte
	b.Run("number", func(b *testing.B) {
		for b.Loop() {
			AppendInt(buffer[:0], milliseconds)
		}
	})
	b.Run("strconv", func(b *testing.B) {
		for b.Loop() {
			strconv.AppendInt(buffer[:0], milliseconds, 10)
		}
	})
}
