package cluster

import (
	"sync/atomic"

	"rlserver/engine"
)

// A Shard is a range of slots, and the Raft group that holds their keys.
type Shard struct {
	group
	catchUpTo  atomic.Uint64 // see Node.lacksEarlierWrites
	engine     *engine.Engine
	leaderTerm atomic.Pointer[leaderTerm]
}

// Number returns the shard's place among Node.Shards.
func (s *Shard) Number() int { return s.number }

// Engine returns this node's copy, which is empty if it holds none. Its keys may
// be used only inside Run.
func (s *Shard) Engine() *engine.Engine { return s.engine }

// Run calls work if this node leads the shard, and returns the commit that it will be
// in. The caller must not reply until Commit.Wait succeeds. On a follower, Run returns nil.
func (s *Shard) Run(work func()) *Commit {
	if lt := s.leaderTerm.Load(); lt != nil {
		return lt.run(work)
	}
	return nil
}

// Term is for work inside Run. It returns the term in which this node leads the shard.
func (s *Shard) Term() uint64 {
	if lt := s.leaderTerm.Load(); lt != nil {
		return lt.term
	}
	return 0
}

// Publish is for work inside Run. It has every node deliver a message, once the
// work is committed.
func (s *Shard) Publish(m Message) {
	if lt := s.leaderTerm.Load(); lt != nil {
		lt.mu.Lock()
		defer lt.mu.Unlock()
		lt.next.messages = append(lt.next.messages, m)
	}
}

// IsSelf reports whether a member is this node.
func (s *Shard) IsSelf(m Member) bool { return m.Node == s.node.self.Load().ID }
