package number

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHexadecimalFloatOutOfRangeIsRounded(t *testing.T) {
	for _, c := range []struct {
		text    string
		want    float64
		inRange bool
	}{
		{"0x1p1023", 0x1p1023, true},
		{"0x1p1024", math.Inf(1), false},
		{"-0X1P99999", math.Inf(-1), false},
		{"0x1p-99999", 0, false},
		{"0x10", 16, true},
		{"0x1" + strings.Repeat("0", 256), math.Inf(1), false},
	} {
		f, inRange, ok := ParseFloat(c.text)
		assert.True(t, ok, c.text)
		assert.Equal(t, math.Float64bits(c.want), math.Float64bits(f), c.text)
		assert.Equal(t, c.inRange, inRange, c.text)
	}
}
