package store

import "hash/maphash"

// seed differs in every process, so that no client can choose keys that collide.
var seed = maphash.MakeSeed()

// A Hash places a key. From the top, its bits choose a stripe, a bucket and a
// segment; the last few are the key's tag.
type Hash uint64

const (
	stripeBits = 6
	bucketBits = 9
	prefixBits = 32

	prefixShift = 64 - stripeBits - bucketBits - prefixBits

	// Stripes is the number of values that [Hash.Stripe] takes.
	Stripes = 1 << stripeBits
)

// HashOf returns the hash of a key.
func HashOf(key []byte) Hash { return Hash(maphash.Bytes(seed, key)) }

// Stripe returns the part of the hash that a table leaves to its caller. All the
// keys of one table must agree in it.
func (h Hash) Stripe() uint { return uint(h >> (64 - stripeBits)) }

func (h Hash) bucket() uint { return uint(h>>(prefixShift+prefixBits)) % segmentBuckets }
func (h Hash) tag() uint8   { return max(1, uint8(h)) }

// prefix returns the first depth bits of the part that chooses a segment.
func (h Hash) prefix(depth uint8) int {
	return int(uint64(uint32(h>>prefixShift)) << (depth & 63) >> prefixBits)
}
