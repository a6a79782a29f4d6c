package command

import (
	"bytes"

	"rlserver/engine"
)

// lookahead is how many commands are parsed before the first of them runs, so that
// the cache misses on their keys overlap.
const lookahead = 16

// A call is a command that has been parsed and not yet run.
type call struct {
	cmd   *command // nil if there is none by that name
	args  [][]byte
	keys  []engine.Key
	locks engine.Locks
	err   error // why it cannot run, whoever asks
}

// A parser makes calls from words.
type parser struct {
	table *commandTable
	// keys has those of every call since it was last emptied.
	keys       []engine.Key
	recent     *command // most pipelines repeat one command
	recentName []byte
}

// prepare fills in a new call: its command, keys and locks.
func (p *parser) prepare(call *call, args [][]byte) {
	call.args = args
	cmd := p.recent
	if cmd == nil || !bytes.Equal(args[0], p.recentName) {
		cmd, call.err = p.table.resolve(args)
		if cmd == nil {
			return
		}
		if cmd.parent == nil && cmd.subcommands == nil {
			p.recent, p.recentName = cmd, append(p.recentName[:0], args[0]...)
		}
	}
	call.cmd = cmd
	if cmd.accepts(len(args)) {
		p.keys = call.findKeys(p.keys)
	} else {
		call.err = arityError(cmd)
	}
}

// prefetch starts to load the keys of the calls that are about to run.
func (p *parser) prefetch(tx *engine.Tx) {
	if len(p.keys) > 1 {
		tx.Prefetch(p.keys[:min(len(p.keys), 2*lookahead)])
	}
}

// findKeys sets the keys and locks of a call. It appends the keys to room.
func (call *call) findKeys(room []engine.Key) []engine.Key {
	if call.cmd.flags&locksAll != 0 {
		call.locks = engine.AllLocks
	}
	first := len(room)
	room = call.cmd.keys.append(room, call.args)
	call.keys = room[first:]
	for i := range call.keys {
		call.locks |= call.keys[i].Lock()
	}
	return room
}
