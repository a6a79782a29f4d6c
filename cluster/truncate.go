package cluster

import (
	"sync"
	"time"

	"rlserver/cluster/internal/wake"
	"rlserver/internal/beat"
)

// A shard's log stays short in four steps:
//
//  1. When the log is well over the size of the keys, the leader rewrites it: see package rewrite.
//  2. When a node applies the end of a rewrite, it takes a snapshot.
//  3. It deletes the entries that the snapshot covers, except those that a peer still
//     needs. Whatever a peer needs, it keeps none from before the previous snapshot.
//  4. It has Pebble give back the space.
//
// Raft would do step 3 itself, but keeps a fixed number of entries, whatever their size.

// logSlack is how far a shard's log may grow past one and a half times its keys. A
// node's shards share one allowance, down to the least that is worth a snapshot.
func (n *Node) logSlack() int {
	const perNode, least = 32 << 20, 1 << 20
	return max(perNode/len(n.Shards()), least)
}

// A truncator does steps 2 and 3 for one replica.
type truncator struct {
	*replica
	// The indexes of the latest snapshot, and of the one before.
	latest, previous uint64
	truncated        wake.Signal
}

// truncateLog keeps the log short until the replica stops. It wakes only when there is work.
func (r *replica) truncateLog() {
	t := truncator{replica: r, truncated: wake.New()}
	var compacting sync.WaitGroup
	defer compacting.Wait()
	compacting.Go(func() { r.compactWhen(t.truncated) })

	for needsSnapshot := false; ; {
		done, err := t.step(&needsSnapshot)
		var again <-chan time.Time
		switch {
		case r.ctx.Err() != nil:
		case err != nil:
			r.node.config.Logger.Warn("cannot truncate a shard's log; it will be tried again", "shard", r.number, "error", err)
			again = time.After(callTimeout)
		case !done:
			again = time.After(tick)
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.machine.rewritten:
			needsSnapshot = true
		case <-again:
		}
	}
}

// step takes a snapshot if one is needed, and reports whether the log is then as short as it can get.
func (t *truncator) step(needsSnapshot *bool) (done bool, err error) {
	if *needsSnapshot {
		if err := t.raft.Snapshot().Error(); err != nil {
			return false, err
		}
		*needsSnapshot = false
	}
	stored, err := t.storedSnapshot()
	if err != nil {
		return false, err
	}
	if stored.Index > t.raft.AppliedIndex() {
		return false, nil // a leader's snapshot is not restored yet, and until then the machine reads the log
	}
	if stored.Index != t.latest {
		t.previous, t.latest = t.latest, stored.Index
	}
	first, err := t.logs.FirstIndex()
	if err != nil || first == 0 || first >= t.latest {
		return true, err
	}
	keepFrom := min(t.latest, max(t.previous, t.neededByPeers()))
	if keepFrom <= first || !t.machine.reading.TryLock() {
		return false, nil
	}
	defer t.machine.reading.Unlock()
	defer t.truncated.Send()
	return keepFrom == t.latest, t.logs.DeleteRange(first, keepFrom-1)
}

// neededByPeers returns how far the slowest member that is up has come. For one
// that is installing a snapshot, that keeps the entries that follow the snapshot,
// or under load it would need another by the time it was done.
func (t *truncator) neededByPeers() uint64 {
	needed := uint64(anyIndex)
	for _, m := range t.members() {
		report := t.node.peers.reportAt(m.Addr)
		if report != nil && report.Groups[t.number] != nil && report.Groups[t.number].Self.is(m) {
			needed = min(needed, report.Groups[t.number].Applied)
		}
	}
	return needed
}

// compactWhen does step 4 each time that it is signalled.
//
// A compaction first flushes the memtable that all shards share. So the shards of a
// node wait for the same moments, which are further apart the more shards there are.
func (r *replica) compactWhen(truncated wake.Signal) {
	period := time.Second * time.Duration(len(r.node.Shards())) / MaxShards
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-truncated:
		}
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(beat.Until(period)):
		}
		if err := r.log().Compact(r.ctx); err != nil && r.ctx.Err() == nil {
			r.node.config.Logger.Warn("cannot free the space of a shard's old entries", "shard", r.number, "error", err)
		}
		r.node.dir.Reserve()
	}
}
