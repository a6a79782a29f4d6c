// Package slotmap is what clients are told of a cluster: which shard has a key, and
// which nodes have a shard. It knows nothing of Raft.
package slotmap

import "bytes"

// Slots is the number of Redis Cluster's hash slots.
const Slots = 16384

// crcTable is for CRC-16/XMODEM, which Redis Cluster hashes with.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

// SlotOf returns a key's slot: that of its tag, if it has one in braces.
func SlotOf(key []byte) int {
	if _, rest, opened := bytes.Cut(key, []byte("{")); opened {
		if tag, _, closed := bytes.Cut(rest, []byte("}")); closed && len(tag) > 0 {
			key = tag
		}
	}
	var crc uint16
	for _, b := range key {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^b]
	}
	return int(crc % Slots)
}

// ShardOf returns which of some shards has a slot.
func ShardOf(slot, shards int) int { return slot * shards / Slots }

// FirstSlot returns the lowest slot that a shard has.
func FirstSlot(shard, shards int) int { return (shard*Slots + shards - 1) / shards }
