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

// A Cache holds compiled scripts. Those that have not been used of late make way
// for others. It is safe for concurrent use, and the zero value is ready.
type Cache struct {
	mu       sync.RWMutex
	bySHA    map[string]*cached
	bySource map[string]*cached // so that EVAL need not hash with SHA-1
	queue    []*cached          // next to go first
	bytes    int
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
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.bySHA[string(ascii.AppendLower(lower[:0], sha))].use()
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
}
