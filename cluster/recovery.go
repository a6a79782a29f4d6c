package cluster

import (
	"errors"

	"golang.org/x/sync/errgroup"
)

// A node knows of a leader up to half a second before calls work again: a new leader has
// yet to commit its first entry, and an old one that was paused has yet to step down. So
// once Ready has seen an outage, it fails until every shard has committed an entry.

var errRecovering = errors.New("a shard had no leader, and has not committed anything since")

// outage returns why the node cannot serve, as problem does. After a problem has passed,
// it returns errRecovering until awaitRecoveries has seen every shard commit.
func (n *Node) outage() error {
	err := n.problem()
	if err == nil && n.recovering.Load() {
		return errRecovering
	}
	if err != nil && !n.recovering.Swap(true) {
		n.outageSeen.Send()
	}
	return err
}

// awaitRecoveries confirms the end of each outage, until the node is closed.
func (n *Node) awaitRecoveries() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.outageSeen:
		}
		for range ticks(n.ctx) {
			if n.problem() == nil && n.commitOnEveryShard() == nil {
				n.recovering.Store(false)
				break
			}
		}
	}
}

func (n *Node) commitOnEveryShard() error {
	var commits errgroup.Group
	for _, shard := range n.Shards() {
		commits.Go(func() (err error) {
			switch leader, known := shard.Leader(); {
			case !known:
				err = errNotLeader
			case shard.IsSelf(leader):
				_, err = n.barrier(n.ctx, shard.number)
			default:
				_, err = barrierCall.do(n.ctx, n.wire, leader.Addr, callTimeout, shard.number)
			}
			return err
		})
	}
	return commits.Wait()
}
