package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"rlserver/internal/datadir"
	"rlserver/persist"
)

const (
	// positionFile, in a backup, says how far into the log the backup goes.
	positionFile = "POSITION"
	// catchUpTimeout is how long a backup waits for its node to catch up with the leader.
	catchUpTimeout = 30 * time.Second
)

// A position is a place in the log of one cluster's shard.
type position struct {
	Cluster string
	Stamp
}

var errNotLeader = errors.New("this node does not lead the shard")

// barrierCall returns an index up to which the log has all that was acknowledged before the call.
var barrierCall = declareCall("barrier", (*Node).barrier)

func (n *Node) barrier(_ context.Context, shard int) (uint64, error) {
	shards := n.Shards()
	if shard < 0 || shard >= len(shards) {
		return 0, errNotLeader
	}
	r, commit := shards[shard].replica.Load(), shards[shard].Run(func() {})
	if r == nil || commit == nil || commit.Wait() != nil {
		return 0, errNotLeader
	}
	return r.loaded(), nil
}

// Backups returns the maker of backups, which a single server can start from.
func (n *Node) Backups() (*persist.Backups, error) {
	if len(n.Shards()) != 1 {
		return nil, errors.New("only a cluster of one shard can be backed up")
	}
	return n.backups, nil
}

// fillBackup is the node's persist.Source.
func (n *Node) fillBackup(dir string, emit func(changeSet []byte) error) error {
	r := n.Shards()[0].replica.Load()
	if r == nil {
		return errors.New("this node holds no copy: ask one that does")
	}
	index, confirmed := r.askForBarrier()
	if err := r.ctx.Err(); err != nil {
		return errors.New("this node is stopping, or has handed over its copy")
	}
	if !confirmed {
		return r.salvage(dir, emit)
	}
	if !r.awaitLoaded(index) {
		return errors.New("this node has not caught up with the leader: try again, or ask the leader")
	}
	for {
		at, err := r.positionOf(r.loaded())
		if err == nil {
			err = r.export(at, dir, emit)
		}
		if !errors.Is(err, errOvertaken) || r.ctx.Err() != nil { // that error comes before any change set
			return err
		}
		time.Sleep(tick)
	}
}

// askForBarrier makes barrierCall to the leader, and reports false if no leader answers in time.
func (r *replica) askForBarrier() (index uint64, ok bool) {
	ctx, cancel := context.WithTimeout(r.ctx, callTimeout)
	defer cancel()
	for range ticks(ctx) {
		leader, known := r.Leader()
		if !known {
			continue
		}
		// A call that began late gets its full time: a leader under load is slow, not lost.
		index, err := barrierCall.do(r.ctx, r.node.wire, leader.Addr, callTimeout, r.number)
		if err == nil {
			return index, true
		}
	}
	return 0, false
}

func (r *replica) awaitLoaded(index uint64) bool {
	ctx, cancel := context.WithTimeout(r.ctx, catchUpTimeout)
	defer cancel()
	for range ticks(ctx) {
		if r.loaded() >= index {
			return true
		}
	}
	return false
}

// salvage backs up the whole log of a node that has no leader, committed or not.
//
// Such a node cannot tell whether the others are lost or are carrying on without it,
// so the backup may lack acknowledged changes, and SAVE must not say OK. What it can
// tell is whether its log is at least as up to date as the last backup, by the rule
// that Raft uses in elections. Only then does the new backup replace the old.
func (r *replica) salvage(dir string, emit func(changeSet []byte) error) error {
	at, err := r.positionOf(r.raft.LastIndex())
	if err != nil {
		return err
	}
	current := r.node.dir.Path(datadir.Backup)
	if !mayReplace(current, at) {
		return fmt.Errorf("no leader answers, and this node's log is not known to hold all that %s does, so nothing was saved. "+
			"To save the log anyway, move that away and SAVE again", current)
	}
	if err := r.export(at, dir, emit); err != nil {
		return err
	}
	if now, err := r.positionOf(at.Index); err != nil || now != at {
		return errors.New("a leader changed the log while it was being saved: try again")
	}
	return fmt.Errorf("%w: no leader answers. %s now has all that this node's log holds, but other nodes may have acknowledged more",
		persist.ErrUnconfirmed, current)
}

// mayReplace reports whether there is no backup in dir, or one that goes no further than at.
func mayReplace(dir string, at position) bool {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return true
	}
	var old position
	text, err := os.ReadFile(filepath.Join(dir, positionFile))
	return err == nil && json.Unmarshal(text, &old) == nil && old.Cluster == at.Cluster && old.compare(at.Stamp) <= 0
}

// positionOf returns the position of an entry, or of the snapshot that has taken its place.
func (r *replica) positionOf(index uint64) (position, error) {
	var log raft.Log
	err := r.logs.GetLog(index, &log)
	if errors.Is(err, raft.ErrLogNotFound) {
		var stored raft.SnapshotMeta
		stored, err = r.storedSnapshot()
		log.Term, log.Index = stored.Term, stored.Index
	}
	return position{r.node.self.Load().Cluster, Stamp{log.Term, log.Index}}, err
}

// export hands emit every complete change set up to a position, and records that in dir.
func (r *replica) export(at position, dir string, emit func(changeSet []byte) error) error {
	var changeSets assembler
	if err := r.readEntries(0, at.Index, func(e entry) error { return changeSets.add(e, emit) }); err != nil {
		return err
	}
	text, _ := json.Marshal(at) // it is a plain struct
	// A file that a loss of power leaves empty only makes mayReplace refuse.
	return os.WriteFile(filepath.Join(dir, positionFile), text, 0o600)
}
