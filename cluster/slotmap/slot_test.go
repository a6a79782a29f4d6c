package slotmap

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSlotsAreThoseOfRedisCluster(t *testing.T) {
	assert.Equal(t, 0x31c3, SlotOf([]byte("123456789")), "the check value of CRC-16/XMODEM")
	for key, hashed := range map[string]string{"{a}b": "a", "x{a}{b}": "a", "x{{a}}": "{a"} {
		assert.Equal(t, SlotOf([]byte(hashed)), SlotOf([]byte(key)), key)
	}
	assert.NotEqual(t, SlotOf([]byte("a")), SlotOf([]byte("x{}{a}")))
}
