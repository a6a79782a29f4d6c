package script

import (
	"sync"
	"sync/atomic"

	"rlserver/internal/ascii"
)

const (
	maxCacheBytes = 16 << 20
	// overheadBytes is charged for each script on top of its source.
	overheadBytes = 4 << 10
)

// A Cache holds compiled scripts. When it is full, it evicts those that have not
// been used recently. It is safe for concurrent use, and the zero value is ready.
type Cache struct {
	mu       sync.RWMutex
	bySHA    map[string]*cached
	bySource map[string]*cached // so that EVAL need not hash with SHA-1
	queue    []*cached          // next to go first
	bytes    int

	// recent lets Find skip the lock, which every core would otherwise write to.
	// It holds only entries that are in bySHA, and changes only while mu is held.
	recent [256]atomic.Pointer[cached]
}

// recentSlot returns the place in recent for a SHA that starts with these digits.
func (c *Cache) recentSlot(first, second byte) *atomic.Pointer[cached] {
	return &c.recent[first*17+second]
}

type cached struct {
	*Script
	used atomic.Bool // since it last came up for eviction
}

func (c *cached) cost() int { return len(c.source) + overheadBytes }

func (c *cached) use() *Script {
	if c == nil {
		return nil
	}
	if !c.used.Load() { // a store on every call would bounce between cores
		c.used.Store(true)
	}
	return c.Script
}

// Find returns the script with this SHA-1, in any letter case, or nil.
func (c *Cache) Find(sha []byte) *Script {
	var lower [SHABytes]byte
	if len(sha) != len(lower) {
		return nil
	}
	if entry := c.recentSlot(sha[0], sha[1]).Load(); entry != nil && entry.SHA == string(sha) {
		return entry.use()
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry := c.bySHA[string(ascii.AppendLower(lower[:0], sha))]
	if entry != nil {
		c.recentSlot(lower[0], lower[1]).Store(entry)
	}
	return entry.use()
}

// Get returns the script with this source, and compiles it if need be.
func (c *Cache) Get(source []byte) (*Script, error) {
	c.mu.RLock()
	s := c.bySource[string(source)].use()
	c.mu.RUnlock()
	if s != nil {
		return s, nil
	}
	s, err := Compile(string(source))
	if err == nil {
		c.add(&cached{Script: s})
	}
	return s, err
}

func (c *Cache) add(entry *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySHA == nil {
		c.bySHA, c.bySource = make(map[string]*cached), make(map[string]*cached)
	}
	if c.bySHA[entry.SHA] != nil {
		return
	}
	for c.bytes+entry.cost() > maxCacheBytes {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if oldest.used.Swap(false) {
			c.queue = append(c.queue, oldest)
			continue
		}
		c.bytes -= oldest.cost()
		c.recentSlot(oldest.SHA[0], oldest.SHA[1]).CompareAndSwap(oldest, nil)
		delete(c.bySHA, oldest.SHA)
		delete(c.bySource, oldest.source)
	}
	c.queue, c.bytes = append(c.queue, entry), c.bytes+entry.cost()
	c.bySHA[entry.SHA], c.bySource[entry.source] = entry, entry
}

// Len returns the number of scripts.
func (c *Cache) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.bySHA)
}

// Flush forgets every script.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bySHA, c.bySource, c.queue, c.bytes = nil, nil, nil, 0
	for i := range c.recent {
		c.recent[i].Store(nil)
	}
}
