package logstore

import "github.com/hashicorp/raft"

// Each log keeps its latest entries in memory, so that replication reads nothing
// from Pebble unless a follower is well behind. Entries that are not durable yet are
// kept whatever the bounds; Raft has one request in flight for a group, which bounds those.
const (
	maxCachedBytes   = 8 << 20 // for the node
	maxCachedEntries = 64      // for each log
)

type cachedEntry struct {
	term  uint64
	kind  raft.LogType
	data  []byte
	batch *batch
}

// cached returns the entry at an index, or nil. It and uncache are called with store.mu held.
func (l *Log) cached(index uint64) *cachedEntry {
	if index > l.last || l.last-index >= uint64(len(l.tail)) {
		return nil
	}
	return &l.tail[len(l.tail)-1-int(l.last-index)]
}

// uncache forgets some entries of the tail, which the caller then slices off.
func (l *Log) uncache(entries []cachedEntry) {
	for _, entry := range entries {
		l.cachedBytes -= cap(entry.data)
		l.store.cachedBytes -= cap(entry.data)
	}
	clear(entries)
}

func (l *Log) canEvict() bool { return len(l.tail) > 0 && l.tail[0].batch.isDurable() }

func (l *Log) evictOldest() {
	l.uncache(l.tail[:1])
	l.tail = l.tail[1:]
}

// evict takes entries from the largest caches until the node is within its bound.
func (s *Store) evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.cachedBytes > maxCachedBytes {
		var largest *Log
		for i := range s.logs {
			if l := &s.logs[i]; (largest == nil || l.cachedBytes > largest.cachedBytes) && l.canEvict() {
				largest = l
			}
		}
		if largest == nil {
			return
		}
		largest.evictOldest()
	}
}
