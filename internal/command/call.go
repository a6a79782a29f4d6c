package command

import (
	"rlserver/engine"
	"rlserver/rules"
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
	keys []engine.Key
	// flags has those of every command since the last lookAhead.
	flags flags
}

// prepare fills in a new call: its command, keys and locks.
func (p *parser) prepare(call *call, args [][]byte) {
	call.args = args
	cmd := p.table.plain.find(args[0])
	if cmd == nil {
		cmd, call.err = p.table.resolve(args)
		if cmd == nil {
			return
		}
	}
	call.cmd, p.flags = cmd, p.flags|cmd.flags
	switch {
	case !cmd.accepts(len(args)):
		call.err = arityError(cmd)
	case cmd.keys.last == 1 && cmd.keys.cut == nil: // one key, as in most decisions
		key := engine.KeyOf(args[1])
		p.keys = append(p.keys, key)
		call.keys, call.locks = p.keys[len(p.keys)-1:], key.Lock()
	default:
		p.keys = call.findKeys(p.keys)
	}
}

// lookAhead starts to load what the calls that are about to run will need: their
// keys, and if there are many rules, those that match them.
func (c *Context) lookAhead() {
	p := &c.parser
	if len(p.keys) > 1 {
		c.tx.Prefetch(p.keys[:min(len(p.keys), 2*lookahead)])
	}
	if c.matches != nil {
		c.matches.Reset(nil) // its keys were in a buffer that has been reused
	}
	seen := p.flags
	p.flags = 0
	if seen&byRules == 0 || len(p.keys) < 4 {
		return
	}
	if inForce := c.service.config.Limiter.Rules(); inForce.WorthBatching() {
		if c.matches == nil {
			c.matches = new(rules.Batch)
		}
		c.matches.Reset(inForce)
		for i := range p.keys {
			c.matches.Add(p.keys[i].Name())
		}
		c.matches.Run()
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
