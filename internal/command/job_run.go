package command

import (
	"sync"

	"rlserver/internal/acl"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
)

// A runner has the Context and the buffers with which a shard's leader runs a job.
type runner struct {
	ctx     Context
	reader  entryReader
	decoded [lookahead]decoded
	user    *acl.User // of the last call that had one, which saves looking up the same grants again
}

var runners = sync.Pool{New: func() any {
	r := new(runner)
	r.ctx.unwatch = r.ctx.unwatchKeys
	return r
}}

// Run implements keyspace.Work. It runs at least one command, and stops once the
// replies are large, or the client has to rest or to wait for memory.
func (j *job) Run(site *keyspace.Site) (awaitMemory func()) {
	j.clearResults()
	r := runners.Get().(*runner)
	c := &r.ctx
	c.open(j.service, site, &j.replies)
	c.now = site.Engine.Now()
	needed := r.run(j)
	c.tally.post()
	c.logAudits()
	c.user, c.client = nil, nil
	j.request, j.rest, c.rest = j.request[j.consumed:], c.rest, 0
	if j.consumed <= flushBytes { // else the runner would keep a large request alive
		c.site, c.tx, c.wire, c.out = nil, nil, nil, nil
		runners.Put(r)
	}
	if len(j.ends) > 0 {
		return nil
	}
	return func() {
		j.waitsNoMore = !awaitReply(&j.replies, needed, j.waits)
		j.waits++
	}
}

// run returns how much memory the next reply needs, if it stopped for that.
func (r *runner) run(j *job) (needed int) {
	c, in := &r.ctx, wire.NewReader(j.request)
	for in.Len() > 0 {
		r.reader.reset()
		c.parser.keys = c.parser.keys[:0]
		n := 0
		for ; n < lookahead && in.Len() > 0; n++ {
			d := &r.decoded[n]
			r.reader.read(&in, &c.parser, d)
			d.end = len(j.request) - in.Len()
			if err := in.Err(); err != nil {
				d.err = err
			}
		}
		c.tx.Select(r.decoded[0].db)
		c.lookAhead()
		for i := range n {
			if needed = r.answer(j, &r.decoded[i]); needed > 0 {
				return needed
			}
			j.ends, j.consumed = append(j.ends, j.replies.Len()), r.decoded[i].end
			j.waits, j.waitsNoMore = 0, false
			if j.replies.Len() >= flushBytes || c.rest != 0 {
				return 0
			}
		}
	}
	return 0
}

// setUser gives the Context the user and the address that the client's node sent with a call.
func (r *runner) setUser(d *decoded) (err error) {
	if r.user == nil || r.user.Grants() != string(d.sentGrants) {
		r.user, err = r.ctx.service.grants.User(d.sentGrants)
	}
	r.ctx.user, r.ctx.client = r.user, d.client
	return err
}

// answer is Context.tryAnswer in the state that the client's session was in.
func (r *runner) answer(j *job, d *decoded) (needed int) {
	c, start := &r.ctx, j.replies.Len()
	defer func() {
		if cause := recover(); cause != nil {
			c.panicked(cause, start)
		}
		c.tx, c.queued = c.site.Tx, nil
	}()
	c.wire.SetRESP3(d.resp3)
	if d.err == nil && d.cmd.flags&needsUser != 0 {
		d.err = r.setUser(d)
	}
	if d.err != nil {
		c.fail(d.err)
		return 0
	}
	if d.watchID != 0 && !j.watches.enter(c, d) {
		return 0
	}
	c.tx.Select(d.db)
	c.queued = d.queued
	if j.waitsNoMore {
		c.answer(&d.call)
	} else {
		needed = c.tryAnswer(&d.call)
	}
	if db := c.tx.DB(); db != d.db {
		j.selected = db
	}
	return needed
}
