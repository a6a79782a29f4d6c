package command

import (
	"errors"
	"fmt"
	"slices"

	"rlserver/internal/ascii"
)

func clientCommands() []*command {
	return []*command{{
		name: "client", arity: -2, flags: notInScripts, route: toSession, summary: "Names and describes connections.",
		subcommands: []*command{
			{name: "id", arity: 2, run: clientID, summary: "Returns the connection's number."},
			{name: "setname", arity: 3, run: clientSetName, syntax: "name", summary: "Names the connection."},
			{name: "getname", arity: 2, run: clientGetName, summary: "Returns the connection's name."},
			{
				name: "setinfo", arity: 4, run: clientSetInfo,
				syntax: "<LIB-NAME name | LIB-VER version>", summary: "Says which client library this is.",
			},
			{name: "info", arity: 2, run: clientInfo, summary: "Describes the connection."},
			{
				name: "list", arity: -2, run: clientList,
				syntax: "[TYPE type | ID id ...]", summary: "Describes every connection.",
			},
			{
				name: "tracking", arity: -3, run: clientTracking,
				syntax: "<ON OPTIN | OFF>", summary: "Accepts only the modes in which a client caches nothing unasked.",
			},
			{
				name: "caching", arity: 3, run: clientCaching,
				syntax: "<YES | NO>", summary: "Is refused: nothing would ever invalidate the cache.",
			},
		},
	}}
}

// checkLabel keeps CLIENT LIST short, and one line of words to a client.
func checkLabel(what string, value []byte) error {
	const maxBytes = 1024
	if len(value) > maxBytes {
		return fmt.Errorf("%s cannot be longer than %d bytes", what, maxBytes)
	}
	if slices.ContainsFunc(value, func(c byte) bool { return c < '!' || c > '~' }) {
		return fmt.Errorf("%s cannot contain spaces, newlines or special characters.", what)
	}
	return nil
}

func clientID(c *Context, _ [][]byte) error {
	c.out.Int(c.session.id)
	return nil
}

func clientSetName(c *Context, args [][]byte) error {
	return setLabel(c, &c.session.seen.name, "Client names", args[2])
}

func clientSetInfo(c *Context, args [][]byte) error {
	switch {
	case ascii.Is(args[2], "LIB-NAME"):
		return setLabel(c, &c.session.seen.libName, "lib-name", args[3])
	case ascii.Is(args[2], "LIB-VER"):
		return setLabel(c, &c.session.seen.libVersion, "lib-ver", args[3])
	}
	return fmt.Errorf("Unrecognized option %s", ascii.Quote(args[2]))
}

func setLabel(c *Context, field *string, what string, value []byte) error {
	if err := checkLabel(what, value); err != nil {
		return err
	}
	c.session.label(field, value)
	c.out.OK()
	return nil
}

func clientGetName(c *Context, _ [][]byte) error {
	if c.session.seen.name == "" {
		c.out.Null()
	} else {
		c.out.String(c.session.seen.name)
	}
	return nil
}

func clientInfo(c *Context, _ [][]byte) error {
	c.session.post()
	c.out.Text(c.session.describe(nil, c.now))
	return nil
}

func clientList(c *Context, args [][]byte) error {
	wanted, err := parseClientFilter(args[2:])
	if err != nil {
		return err
	}
	c.session.post()
	var lines []byte
	for _, other := range c.service.listSessions() {
		if wanted(other) {
			lines = other.describe(lines, c.now)
		}
	}
	c.out.Text(lines)
	return nil
}

func parseClientFilter(words [][]byte) (func(*Session) bool, error) {
	switch {
	case len(words) == 0:
		return func(*Session) bool { return true }, nil
	case len(words) == 2 && ascii.Is(words[0], "TYPE"):
		kind := string(ascii.AppendLower(nil, words[1]))
		if !slices.Contains([]string{"normal", "master", "replica", "slave", "pubsub"}, kind) {
			return nil, fmt.Errorf("Unknown client type %s", ascii.Quote(words[1]))
		}
		return func(s *Session) bool {
			subscribed := s.state().channels > 0
			return kind == "normal" && !subscribed || kind == "pubsub" && subscribed
		}, nil
	case len(words) >= 2 && ascii.Is(words[0], "ID"):
		ids := make(map[int64]bool)
		for _, word := range words[1:] {
			id, err := parseInt(word)
			if err != nil {
				return nil, errors.New("Invalid client ID")
			}
			ids[id] = true
		}
		return func(s *Session) bool { return ids[s.id] }, nil
	}
	return nil, errSyntax
}

var errNoCaching = errors.New("client-side caching is not supported: nothing would invalidate it, so turn it off in the client")

// clientTracking lets in clients that always ask for OPTIN. In that mode they
// cache only after a CLIENT CACHING, which is refused.
func clientTracking(c *Context, args [][]byte) error {
	off := len(args) == 3 && ascii.Is(args[2], "OFF")
	optIn := len(args) == 4 && ascii.Is(args[2], "ON") && ascii.Is(args[3], "OPTIN")
	if !off && !optIn {
		return errNoCaching
	}
	c.out.OK()
	return nil
}

func clientCaching(*Context, [][]byte) error { return errNoCaching }
