//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALedgerCatchesAServerThatMiscounts(t *testing.T) {
	balance := func(used func(call int64) int64) error {
		l := rlFixed.newLedger(1)
		for call := range int64(quota + 10) {
			reply := []int64{1, quota, quota - used(call) - 1, 0, 1}
			if used(call) >= quota {
				reply = []int64{0, quota, 0, 1, 1}
			}
			require.NoError(t, l.record(0, reply))
		}
		return l.balance(0.5)
	}
	assert.NoError(t, balance(func(call int64) int64 { return call }))
	assert.Error(t, balance(func(int64) int64 { return 0 }), "it never counts")
	assert.Error(t, balance(func(call int64) int64 { return max(0, call-1) }), "it loses one charge")
	assert.Error(t, balance(func(call int64) int64 { return call + 1 }), "it charges one twice")
}

func TestALedgerHoldsEachKeyToItsOwnLimitAndCost(t *testing.T) {
	w := workload{limits: []int64{14, 70}, cost: 7}
	balance := func(charged int64) error {
		l := w.newLedger(2)
		for key, limit := range w.limits {
			for call := range int64(2) {
				require.NoError(t, l.record(key, []int64{1, limit, limit - (call+1)*charged, 0, 1}))
			}
		}
		return l.balance(0)
	}
	assert.NoError(t, balance(7))
	assert.Error(t, balance(1), "it ignores the cost")
	assert.Error(t, w.newLedger(2).record(1, []int64{1, 14, 7, 0, 1}), "it uses another key's limit")
}
