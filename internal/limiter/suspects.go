package limiter

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"rlserver/engine"
)

// suspectFor is how long a key stays a suspect after its last refusal or failure.
const suspectFor = 2 * time.Second

var (
	hashSeed     = maphash.MakeSeed()
	processStart = time.Now()
)

// suspects is the keys that have lately refused or failed a split call. It is only
// a hint: a key that is wrongly in it costs a round, and one that is wrongly left
// out costs a charge that is taken back.
type suspects [4096]struct {
	hash  atomic.Uint64
	until atomic.Int64 // since processStart
}

func (s *suspects) add(k engine.Key) {
	hash := maphash.Bytes(hashSeed, k.Name())
	entry := &s[hash%uint64(len(s))]
	entry.hash.Store(hash)
	entry.until.Store(int64(time.Since(processStart) + suspectFor))
}

func (s *suspects) has(k engine.Key) bool {
	hash := maphash.Bytes(hashSeed, k.Name())
	entry := &s[hash%uint64(len(s))]
	return entry.hash.Load() == hash && int64(time.Since(processStart)) < entry.until.Load()
}
