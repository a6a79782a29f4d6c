package command

import (
	"bytes"

	"rlserver/internal/keyspace"
)

// direct is the backend of a single server. It runs each command at once, straight
// into the session's replies.
type direct struct {
	session *Session
	local   *keyspace.Local
	// unsynced locates the replies that read or changed keys, while they wait for the disk.
	unsynced []span
}

// A span is a reply's place in the session's wire.
type span struct{ start, end int }

func newDirect(s *Session, local *keyspace.Local) *direct {
	s.ctx.open(s.service, local.NewSite(), &s.wire)
	return &direct{session: s, local: local}
}

func (d *direct) mayQueue(cmd *command) error {
	if cmd.route.usesKeys() {
		return d.local.Err()
	}
	return nil
}

func (d *direct) run(call *call) {
	s := d.session
	if !d.local.Syncs() || !call.cmd.route.usesKeys() {
		s.answer(call)
		return
	}
	if err := d.local.Err(); err != nil {
		s.refuse(call.cmd, err)
		return
	}
	s.answer(call)
	d.unsynced = append(d.unsynced, span{s.replied, s.wire.Len()})
}

func (d *direct) unwatch() { d.session.ctx.unwatchKeys() }

func (d *direct) flush() {
	s := d.session
	s.rest()
	if len(d.unsynced) > 0 {
		if err := d.local.Sync(); err != nil {
			d.failUnsynced(err)
		}
		d.unsynced = d.unsynced[:0]
	}
	s.send(s.wire.Bytes())
	s.wire.Reset()
}

// failUnsynced puts an error in the place of each reply in d.unsynced.
func (d *direct) failUnsynced(err error) {
	s := d.session
	written, from := bytes.Clone(s.wire.Bytes()), 0
	s.wire.Truncate(0)
	for _, reply := range d.unsynced {
		s.wire.Raw(written[from:reply.start])
		s.Fail(err)
		from = reply.end
	}
	s.wire.Raw(written[from:])
}
