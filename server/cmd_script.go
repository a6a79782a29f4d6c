package server

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"rlserver/engine"
	"rlserver/internal/resp"
	"rlserver/internal/script"
)

func scriptCommands() []*command {
	const (
		flags  = ownLocking | locksAll | notInScripts
		syntax = " numkeys [key ...] [arg ...]"
	)
	return []*command{
		{
			name: "eval", arity: -3, keys: countedKeys, flags: flags | writes, run: evalWith(bySource),
			syntax: "script" + syntax, summary: "Runs a Lua script, with nothing in between its commands.",
		},
		{
			name: "evalsha", arity: -3, keys: countedKeys, flags: flags | writes, run: evalWith(bySHA),
			syntax: "sha1" + syntax, summary: "Runs a script that the server has seen before.",
		},
		{
			name: "eval_ro", arity: -3, keys: countedKeys, flags: flags | reads, run: evalWith(bySource),
			syntax: "script" + syntax, summary: "Runs a Lua script that may not write.",
		},
		{
			name: "evalsha_ro", arity: -3, keys: countedKeys, flags: flags | reads, run: evalWith(bySHA),
			syntax: "sha1" + syntax, summary: "Runs a script that the server has seen before, and that may not write.",
		},
		{
			name: "script", arity: -2, flags: flags | usesKeys, summary: "Manages the scripts that the server has seen.",
			subcommands: []*command{
				{name: "load", arity: 3, run: scriptLoad, across: sameOnAll, syntax: "script", summary: "Keeps a script, and returns its SHA-1."},
				{name: "exists", arity: -3, run: scriptExists, across: trueOnAll, syntax: "sha1 ...", summary: "Says which of the scripts the server has."},
				{name: "flush", arity: -2, run: scriptFlush, across: sameOnAll, syntax: "[ASYNC | SYNC]", summary: "Forgets every script."},
			},
		},
	}
}

func evalWith(find func(*conn, []byte) (*script.Script, error)) handler {
	return func(c *conn, args [][]byte) error {
		n, err := parseInt(args[2])
		rest := args[3:]
		switch {
		case strings.HasPrefix(c.cmd.name, "evalsha") && len(args[1]) != script.SHABytes:
			return errNoScript
		case err != nil:
			return err
		case n > int64(len(rest)):
			return errors.New("Number of keys can't be greater than number of args")
		case n < 0:
			return errors.New("Number of keys can't be negative")
		}
		s, err := find(c, args[1])
		if err != nil {
			return err
		}
		return c.runScript(s, rest[:n], rest[n:])
	}
}

// errStartAgain cuts short a script that needs a lock which it cannot wait for.
var errStartAgain = errors.New("it has to start again")

func (c *conn) runScript(s *script.Script, keys, args [][]byte) (err error) {
	var locks engine.Locks
	for _, key := range c.keys {
		locks |= key.Lock()
	}
	host, cmd := &c.script, c.cmd
	host.conn, host.readOnly = c, s.ReadOnly || cmd.flags&reads != 0
	var budget script.Budget
	full := c.tx.Attempt(locks, func() (keep bool) {
		err = s.Run(host, &budget, keys, args, &c.wire)
		if raised, ok := err.(script.Error); ok { //nolint:errorlint // never wrapped, and As allocates
			err = codedError(raised)
			return true
		}
		return err == nil
	})
	if c.cmd = cmd; full != nil {
		return full
	}
	if err != nil {
		c.server.warnings.warn("a script failed; if its limiter fails open, it is not limiting", "error", err)
	}
	return err
}

// A scriptHost is what a connection's script calls commands through.
type scriptHost struct {
	conn     *conn
	readOnly bool
}

// Call implements script.Host.
func (h *scriptHost) Call(args [][]byte, out resp.Replier) error {
	c := h.conn
	var call call
	defer func(keys int) { c.out, c.callKeys = &c.wire, c.callKeys[:keys] }(len(c.callKeys))
	c.out = out
	c.prepare(&call, args)

	var err error
	switch {
	case call.cmd == nil:
		c.server.unknown.note(c.server.commands, args)
		err = errors.New("Unknown Redis command called from script")
	case call.err != nil:
		err = errors.New("Wrong number of args calling Redis command from script")
	case call.cmd.flags&notInScripts != 0:
		err = errors.New("This Redis command is not allowed from script")
	case h.readOnly && call.cmd.flags&(writes|publishes) != 0:
		err = errors.New("Write commands are not allowed from read-only scripts.")
	case c.session != nil && !c.session.owns(call.keys):
		err = errForeignKey
	case !c.tx.Extend(call.locks):
		return errStartAgain
	case c.tx.Overdrawn():
		return engine.ErrFull
	default:
		err = c.invoke(&call)
	}
	if err != nil {
		out.Error(errorText(err))
	}
	return nil
}

// Log implements script.Host.
func (h *scriptHost) Log(level slog.Level, message string) {
	h.conn.server.config.Logger.Log(context.Background(), level, "redis.log", "message", message)
}
