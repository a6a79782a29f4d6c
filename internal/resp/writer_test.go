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

	w.Reset()
	var wantDecisions []byte
	for _, n := range ns { // a decision is printed by itself, at every distance from the buffer's end
		d := [decisionInts]int64{n, pickOf(random, n, 0, math.MinInt64), n, pickOf(random, ns...), n}
		wantDecisions = fmt.Appendf(wantDecisions, "*5\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n:%[1]d\r\n", d[0], d[1], d[2], d[3], d[4])
		w.Ints(d[:]...)
		w.Int(n)
	}
	assert.Equal(t, string(wantDecisions), string(w.Bytes()))
}
