package command

import (
	"errors"
	"slices"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/keyspace"
	"rlserver/internal/pubsub"
	"rlserver/internal/resp"
)

const errCrossSlot codedError = "CROSSSLOT Keys in request don't hash to the same slot"

var errNotInClusterTransaction = errors.New("Command not allowed inside a transaction in a cluster")

// A router is the backend of a cluster. It follows each command's route.
//
// Commands on keys are gathered into one job for each shard, and each leaves a slot
// in the client's replies. At the next flush the jobs run side by side, and the
// slots are filled. Other commands are answered at once, on this node.
type router struct {
	session  *Session
	ctx      *Context
	wire     *resp.Writer
	keyspace keyspace.Keyspace
	shards   int    // zero until it is known
	batch    *batch // nil while no command is waiting
	// answered is the next calls of the pipeline, if they have run already; see runAcross.
	answered []acrossCall

	// watchID names the client's WATCH on the leader of watchShard, unless it is zero.
	watchID    uint64
	watchShard int
}

func newRouter(s *Session) *router {
	r := &router{session: s, ctx: &s.ctx, wire: &s.wire, keyspace: s.service.config.Keyspace}
	clock := s.service.config.Clock
	s.ctx.open(s.service, &keyspace.Site{Engine: clock, Tx: clock.NewTx()}, &s.wire)
	return r
}

func (r *router) mayQueue(cmd *command) error {
	if cmd.route == toAllShards {
		if err := r.countShards(); err != nil {
			return err
		}
	}
	if cmd.route == toSession || cmd.route == toAllShards && r.shards > 1 {
		return errNotInClusterTransaction
	}
	return nil
}

func (r *router) countShards() (err error) {
	if r.shards == 0 {
		r.shards, err = r.keyspace.Shards()
	}
	return err
}

func (r *router) run(call *call) {
	switch call.cmd.route {
	case anywhere, toSession:
		r.session.answer(call)
	case toNode:
		r.session.flush()
		r.session.answer(call)
	case toSubscribers:
		r.session.flush()
		r.wire.Int(int64(r.keyspace.Publish(pubsub.Message{Channel: string(call.args[1]), Text: string(call.args[2])})))
	default:
		if err := r.sendToLeader(call); err != nil {
			r.ctx.fail(err)
		}
	}
}

func (r *router) sendToLeader(call *call) error {
	if err := r.countShards(); err != nil {
		return err
	}
	if call.cmd.route == toAllShards && r.shards > 1 {
		return explain(call.cmd, call.cmd.merge(r, call.args))
	}
	e := entry{db: r.ctx.tx.DB(), resp3: r.wire.RESP3()}
	if call.cmd.across != nil && r.shards > 1 {
		if shard, together := r.session.service.config.Limiter.ShardOf(call.keys, call.cmd.flags&byRules != 0, r.shards); together && r.answered == nil {
			return r.add(shard, e, call)
		}
		return r.runAcross(call)
	}
	shard, err := r.shardOf(call.keys)
	if err != nil {
		return err
	}
	switch call.cmd.route {
	case toWatch:
		return r.watch(shard, e, call)
	case toTransaction:
		return r.exec(shard, e, call)
	default:
		return r.add(shard, e, call)
	}
}

// shardOf returns the first shard for a command with no keys.
func (r *router) shardOf(keys []engine.Key) (int, error) {
	if r.shards == 1 || len(keys) == 0 {
		return 0, nil
	}
	slot := slotmap.SlotOf(keys[0].Name())
	for _, key := range keys[1:] {
		if slotmap.SlotOf(key.Name()) != slot {
			return 0, errCrossSlot
		}
	}
	return slotmap.ShardOf(slot, r.shards), nil
}

func (r *router) watch(shard int, e entry, call *call) error {
	switch {
	case r.watchID == 0:
		r.watchID, r.watchShard, e.startsWatch = r.session.service.watchIDs.Add(1), shard, true
	case shard != r.watchShard:
		return errCrossSlot
	}
	e.watchID = r.watchID
	return r.add(shard, e, call)
}

// unwatch tells the leader, with the next flush. The client gets no reply to that.
func (r *router) unwatch() {
	if id := r.watchID; id != 0 {
		r.watchID = 0
		_ = r.add(r.watchShard, entry{watchID: id, silent: true}, &call{args: [][]byte{[]byte("UNWATCH")}}) // it is too small to fail
	}
}

func (r *router) exec(shard int, e entry, exec *call) error {
	if r.watchID != 0 {
		if len(exec.keys) > 0 && shard != r.watchShard {
			return errCrossSlot
		}
		shard, e.watchID = r.watchShard, r.watchID
	}
	e.queued = r.ctx.queued
	if err := r.add(shard, e, exec); err != nil {
		return err
	}
	r.watchID = 0 // EXEC ends it
	// The next command has to know which database the transaction left the client in.
	if slices.ContainsFunc(e.queued, func(queued call) bool { return queued.cmd.flags&selects != 0 }) {
		r.session.flush()
	}
	return nil
}

// add puts a call in its shard's job, and leaves a slot for the reply.
func (r *router) add(shard int, e entry, call *call) error {
	if size := e.size(call); size > flushBytes {
		r.session.flush()
		r.batch = newBatch(r.session)
		if err := r.batch.requests.Await(size); err != nil {
			return err
		}
	} else if r.batch == nil {
		r.batch = newBatch(r.session)
	}
	r.batch.add(shard, r.wire.Len(), e, call)
	if r.batch.bytes >= flushBytes {
		r.session.flush()
	}
	return nil
}

func (r *router) flush() {
	if b := r.batch; b != nil {
		r.batch = nil
		b.complete(r.wire.Bytes())
		b.release()
	} else {
		r.session.send(r.wire.Bytes())
	}
	r.wire.Reset()
}
