package client

import "sync"

const (
	cacheSets = 8192
	cacheWays = 8
)

// A cache is a hash table of fixed size, with room for 65,536 values. A key's
// name picks one set of cacheWays slots, so all the values of a name are
// together. Names are hashed with a random seed, so no caller can aim at a set.
type cache[V any] [cacheSets]cacheSet[V]

// A cacheKey is the hash of a name, and what tells that name's values apart.
type cacheKey struct{ name, kind uint64 }

// The methods of a cacheSet need its lock.
type cacheSet[V any] struct {
	sync.Mutex
	keys   [cacheWays]cacheKey
	values [cacheWays]V
}

// lock returns the set of a name, locked.
func (c *cache[V]) lock(name uint64) *cacheSet[V] {
	set := &c[name%cacheSets]
	set.Lock()
	return set
}

// find returns the value of a key, or nil.
func (s *cacheSet[V]) find(key cacheKey) *V {
	for i := range s.keys {
		if s.keys[i] == key {
			return &s.values[i]
		}
	}
	return nil
}

// lowest returns the slot whose value has the lowest priority, and that priority.
func (s *cacheSet[V]) lowest(priority func(*V) int64) (slot int, least int64) {
	least = priority(&s.values[0])
	for i := 1; i < cacheWays && least > 0; i++ {
		if p := priority(&s.values[i]); p < least {
			slot, least = i, p
		}
	}
	return slot, least
}
