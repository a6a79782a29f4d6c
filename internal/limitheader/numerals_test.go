package limitheader

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNumbersThatShareASlotKeepTheirOwnText(t *testing.T) {
	var ns numerals
	for _, n := range []int64{0, 0, int64(len(ns)), 0, -1, 999, 1000, 1 << 53} {
		assert.Equal(t, []string{strconv.FormatInt(n, 10)}, ns.values(n))
		assert.Equal(t, strconv.FormatInt(n, 10), formatCount(n))
	}
}
