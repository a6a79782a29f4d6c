package resp

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIntsOfEverySize(t *testing.T) {
	ns := []int64{0, 9, 1023, 1024, 1024, 1025, maxEncodedInt, maxEncodedInt + 1, -1, math.MinInt64, math.MaxInt64, 0}
	want := fmt.Sprintf("*%d\r\n", len(ns))
	for _, n := range ns {
		want += fmt.Sprintf(":%d\r\n", n)
	}
	var w Writer
	w.Ints(ns...)
	assert.Equal(t, want, string(w.Bytes()))
}
