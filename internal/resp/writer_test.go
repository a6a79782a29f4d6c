package resp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIntsOfEverySize(t *testing.T) {
	ns := []int64{0, 1023, 1024, 1025, -1, math.MinInt64, math.MaxInt64}
	random := rand.New(rand.NewPCG(1, 2))
	for power := int64(10); power <= 1e18; power *= 10 {
		ns = append(ns, power-1, power, power+1)
		for range 200 {
			ns = append(ns, random.Int64N(power))
		}
		if power == 1e18 {
			break
		}
	}
	for n := range int64(10_000) { // every group of four digits, in both halves
		ns = append(ns, n*10_001)
	}
	want := fmt.Sprintf("*%d\r\n", len(ns))
	for _, n := range ns {
		want += fmt.Sprintf(":%d\r\n", n)
	}
	var w Writer
	w.Ints(ns...)
	assert.Equal(t, want, string(w.Bytes()))
}
