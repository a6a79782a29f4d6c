package cluster

import (
	"errors"
	"time"

	"rlserver/persist"
)

// Backups returns the maker of backups, which a single server can start from.
func (n *Node) Backups() (*persist.Backups, error) {
	if len(n.Shards()) != 1 {
		return nil, errors.New("only a cluster of one shard can be backed up")
	}
	return n.backups, nil
}

func (n *Node) committedPasses(emit func(pass []byte) error) error {
	shard := n.Shards()[0]
	r := shard.replica.Load()
	if r == nil {
		return errors.New("this node holds no copy: ask one that does")
	}
	// What a client of this node was told a moment ago may not have been applied here yet.
	const ticksToCatchUp = 3
	time.Sleep(ticksToCatchUp * tick)
	var whole assembler
	return r.readEntries(0, r.loaded(), func(e entry) error { return whole.add(e, emit) })
}
