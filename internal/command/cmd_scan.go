package command

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/budget"
	"rlserver/internal/glob"
	"rlserver/internal/resp"
)

func scanCommands() []*command {
	return []*command{
		{
			name: "scan", arity: -2, flags: reads | ownLocking | locksAll, run: scan, route: toAllShards, merge: scanInTurn,
			syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", summary: "Lists keys, a few at a time.",
		},
		{
			name: "keys", arity: 2, flags: reads | ownLocking | locksAll, run: keys, route: toAllShards, merge: itemsOfAll,
			syntax: "pattern", summary: "Lists all the keys that match a pattern.",
		},
	}
}

var errStaleCursor = errors.New("invalid cursor: a restart or a change of leader ends a scan, so start again from 0")

func parseCursor(word []byte) (uint64, error) {
	cursor, err := strconv.ParseUint(string(word), 10, 64)
	if err != nil {
		return 0, errors.New("invalid cursor")
	}
	return cursor, nil
}

func scan(c *Context, args [][]byte) error {
	cursor, err := parseCursor(args[1])
	if err != nil {
		return err
	}
	search := keySearch{pattern: []byte("*"), count: 10}
	if c.atomic { // a script that loops holds every lock until it is through, so take long steps
		search.count = 1000
	}
	for options := args[2:]; len(options) > 0; options = options[2:] {
		switch {
		case len(options) < 2:
			return errSyntax
		case ascii.Is(options[0], "MATCH"):
			search.pattern = options[1]
		case ascii.Is(options[0], "TYPE"):
			search.typeName = options[1]
		case ascii.Is(options[0], "COUNT"):
			if search.count, err = parseInt(options[1]); err != nil {
				return err
			}
			if search.count < 1 {
				return errSyntax
			}
		default:
			return errSyntax
		}
	}
	if cursor < engine.ScanEnd && !c.site.Engine.OwnsCursor(cursor) {
		return errStaleCursor
	}
	if cursor, err = search.run(c, cursor); err != nil {
		return err
	}
	c.out.Array(2)
	c.out.Bulk(c.digits(int64(cursor)))
	search.reply(c)
	return nil
}

func keys(c *Context, args [][]byte) error {
	search := keySearch{pattern: args[1], count: math.MaxInt64}
	if _, err := search.run(c, 0); err != nil {
		return err
	}
	search.reply(c)
	return nil
}

// A keySearch is the work of SCAN and KEYS.
type keySearch struct {
	pattern  []byte
	typeName []byte // nil for any
	count    int64

	names []byte // those found, end to end
	ends  []int
}

// scanBuffers have room for the names that a SCAN with no COUNT usually finds.
type scanBuffers struct {
	names [384]byte
	ends  [16]int
}

// run gathers the names. If there is no memory for them it only measures them, so
// that the command can wait for that much and run again.
func (s *keySearch) run(c *Context, cursor uint64) (uint64, error) {
	if len(s.pattern) > engine.MaxKeyBytes {
		return 0, fmt.Errorf("the pattern is longer than %d bytes", engine.MaxKeyBytes)
	}
	const framing = len("$0000\r\n\r\n")
	size, claimed, most := 0, budget.SmallBytes/2, min(resp.MaxBytes, c.wire.Memory.Most())
	if c.atomic { // it has every lock, so no other search is running
		claimed = math.MaxInt
	}
	if c.reused().scan == nil {
		c.requests.scan = new(scanBuffers)
	}
	s.names, s.ends = c.requests.scan.names[:0], c.requests.scan.ends[:0]
	seesAll := c.user.SeesAllKeys()
	cursor = c.tx.Scan(cursor, int(min(s.count, math.MaxInt)), func(key []byte, t engine.Type) bool {
		// The pattern is never tried on another user's key, since the time that it took would tell of the name.
		if !seesAll && !c.user.Sees(key) || s.typeName != nil && !ascii.Is(s.typeName, t.String()) || !glob.Match(s.pattern, key) {
			return true
		}
		if size += len(key) + framing; size > claimed {
			claimed = min(size+size/8, most)
			c.wire.Expect(claimed)
		}
		if !c.wire.Full() {
			s.add(key)
		}
		return size <= most
	})
	if size > most {
		return 0, fmt.Errorf("the reply would be over %d MiB: ask for less at a time, with SCAN and a small COUNT", most>>20)
	}
	return cursor, c.overflow()
}

func (s *keySearch) add(key []byte) {
	if len(key) > cap(s.names)-len(s.names) { // append would grow in small steps, and leave more garbage
		s.names = slices.Grow(s.names, len(s.names)+len(key))
	}
	s.names = append(s.names, key...)
	s.ends = append(s.ends, len(s.names))
}

func (s *keySearch) reply(c *Context) {
	c.out.Array(len(s.ends))
	start := 0
	for _, end := range s.ends {
		c.out.Bulk(s.names[start:end])
		start = end
	}
}
