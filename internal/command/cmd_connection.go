package command

import (
	"bytes"
	"errors"
	"fmt"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
	"rlserver/internal/resp"
)

func connectionCommands() []*command {
	const anyTime = beforeAuth | whileSubscribed | skipsQueue | notInScripts
	return []*command{
		{
			name: "hello", arity: -1, flags: beforeAuth | notInScripts, route: toSession, run: hello,
			syntax:  "[protover [AUTH username password] [SETNAME clientname]]",
			summary: "Chooses RESP2 or RESP3, and describes the server.",
		},
		{
			name: "auth", arity: -2, flags: beforeAuth | notInScripts, route: toSession, run: auth,
			syntax: "[username] password", summary: "Logs in as a user, or with no name, as default.",
		},
		{
			name: "select", arity: 2, flags: selects, run: selectDB,
			syntax: "index", summary: "Switches to one of the 16 databases.",
		},
		{name: "ping", arity: -1, flags: whileSubscribed, run: ping, syntax: "[message]", summary: "Returns PONG, or the message."},
		{name: "echo", arity: 2, run: echo, syntax: "message", summary: "Returns the message."},
		{name: "quit", arity: -1, flags: anyTime, route: toSession, run: quit, summary: "Closes the connection."},
		{name: "reset", arity: 1, flags: anyTime | ownLocking, route: toSession, run: reset, summary: "Makes the connection as new."},
	}
}

func hello(c *Context, args [][]byte) error {
	resp3 := c.wire.RESP3()
	if len(args) > 1 {
		version, err := parseInt(args[1])
		if err != nil {
			return errors.New("Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return codedError("NOPROTO unsupported protocol version")
		}
		resp3 = version == 3
	}
	credentials, name, err := parseHelloOptions(args[min(2, len(args)):])
	if err != nil {
		return err
	}
	if credentials != nil {
		if err := c.session.authenticate(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if c.user == nil {
		return codedError("NOAUTH authenticate first, or use HELLO <proto> AUTH <user> <pass>")
	}
	if name != nil {
		c.session.label(&c.session.seen.name, name)
	}

	c.wire.SetRESP3(resp3)
	c.session.noteListening()
	c.out.Map(7)
	c.out.Strings("server", "redis", "version", resp.RedisVersion, "proto")
	c.out.Int(2 + number.OneIf(resp3))
	c.out.String("id")
	c.out.Int(c.session.id)
	c.out.Strings("mode", c.service.Mode(), "role", "master", "modules")
	c.out.Array(0)
	return nil
}

func parseHelloOptions(options [][]byte) (credentials [][]byte, name []byte, err error) {
	for len(options) > 0 {
		switch {
		case ascii.Is(options[0], "AUTH") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case ascii.Is(options[0], "SETNAME") && len(options) >= 2:
			name, options = options[1], options[2:]
			if err := checkLabel("Client names", name); err != nil {
				return nil, nil, err
			}
		default:
			return nil, nil, fmt.Errorf("Syntax error in HELLO option %s", ascii.Quote(options[0]))
		}
	}
	return credentials, name, nil
}

func auth(c *Context, args [][]byte) error {
	user := []byte(acl.DefaultUser)
	switch {
	case len(args) > 3:
		return errSyntax
	case len(args) == 3:
		user = args[1]
	case c.service.config.Users.Anonymous() != nil:
		// Clients look for the first half of this, and then carry on.
		return errors.New("AUTH <password> called without any password configured for the default user. Start the server with --requirepass, or send none.")
	}
	if err := c.session.authenticate(user, args[len(args)-1]); err != nil {
		return err
	}
	c.out.OK()
	return nil
}

func selectDB(c *Context, args [][]byte) error {
	db, err := parseInt(args[1])
	if err != nil {
		return err
	}
	if db != int64(int32(db)) {
		return errors.New("value is out of range, value must between -2147483648 and 2147483647")
	}
	if db < 0 || db >= engine.Databases {
		return errors.New("DB index is out of range")
	}
	c.tx.Select(int(db))
	c.out.OK()
	return nil
}

func ping(c *Context, args [][]byte) error {
	switch {
	case len(args) > 2:
		return arityError(c.cmd)
	case c.listening:
		c.out.Array(2)
		c.out.String("pong")
		c.out.Bulk(bytes.Join(args[1:], nil))
	case len(args) == 2:
		c.out.Bulk(args[1])
	default:
		c.out.Status("PONG")
	}
	return nil
}

func echo(c *Context, args [][]byte) error {
	c.out.Bulk(args[1])
	return nil
}

func quit(c *Context, _ [][]byte) error {
	c.session.end(ErrQuit)
	c.out.OK()
	return nil
}

func reset(c *Context, _ [][]byte) error {
	c.tx.Select(0)
	c.session.endTransaction()
	c.session.leaveAll()
	c.wire.SetRESP3(false)
	c.session.label(&c.session.seen.name, nil)
	c.session.setUser(c.service.config.Users.Anonymous())
	c.out.Status("RESET")
	return nil
}
