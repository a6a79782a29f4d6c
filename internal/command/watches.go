package command

import (
	"sync"

	"rlserver/engine"
	"rlserver/internal/keyspace"
)

// A watchSet is the WATCHes that the clients of one node have on this one's shards.
// The zero value is empty.
//
// A WATCH ends with its leader's term, or with the connection to the client's node.
// Nobody knows then whether the keys have changed, so EXEC takes it that they have.
type watchSet struct {
	mu      sync.Mutex
	byShard map[int]*shardWatches
}

type shardWatches struct {
	term uint64
	byID map[uint64]*engine.Tx // each is used by one job at a time, as its client waits for that
}

// enter switches c to the Tx that has the entry's WATCH. If that is lost, it
// replies in the place of the entry's call and returns false.
func (w *watchSet) enter(c *Context, d *decoded) bool {
	tx := w.find(c.site, d)
	switch {
	case tx != nil:
		c.tx = tx
	case d.cmd.route == toTransaction:
		c.out.NullArray()
	default:
		c.out.OK()
	}
	return tx != nil
}

// find returns nil for a WATCH that is lost. Any call but WATCH is the last to use one.
func (w *watchSet) find(site *keyspace.Site, d *decoded) *engine.Tx {
	w.mu.Lock()
	defer w.mu.Unlock()
	watches := w.byShard[site.Shard]
	if watches == nil || watches.term != site.Term {
		if watches != nil {
			go watches.end() // it may have to wait for locks
		}
		if w.byShard == nil {
			w.byShard = make(map[int]*shardWatches)
		}
		watches = &shardWatches{site.Term, make(map[uint64]*engine.Tx)}
		w.byShard[site.Shard] = watches
	}
	if d.startsWatch {
		watches.byID[d.watchID] = site.Engine.NewTx()
	}
	tx := watches.byID[d.watchID]
	if d.cmd.route != toWatch {
		delete(watches.byID, d.watchID)
	}
	return tx
}

func (w *watchSet) endAll() {
	for _, watches := range w.byShard {
		watches.end()
	}
}

func (s *shardWatches) end() {
	for _, tx := range s.byID {
		unwatchKeys(tx, engine.Instant{})
	}
}
