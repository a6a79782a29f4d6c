package command

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

const expirySyntax = "EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds"

func stringCommands() []*command {
	return []*command{
		keyed("get", 2, reads, get, "key", "Returns a string."),
		{name: "mget", arity: -2, keys: allKeys, flags: reads, run: mget, syntax: "key ...", summary: "Returns several strings."},
		keyed("strlen", 2, reads, strLen, "key", "Returns the length of a string."),
		keyed("getdel", 2, writes, getDel, "key", "Returns a string and deletes it."),
		keyed("getex", -2, writes, getEx, "key ["+expirySyntax+" | PERSIST]", "Returns a string and sets when it expires."),
		keyed("set", -3, writes, set,
			"key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] ["+expirySyntax+" | KEEPTTL]", "Stores a string, in place of whatever the key held."),
		keyed("setex", 4, writes, setExWith(inSeconds), "key seconds value", "Stores a string for some seconds."),
		keyed("psetex", 4, writes, setExWith(inMilliseconds), "key milliseconds value", "Stores a string for some milliseconds."),
		keyed("setnx", 3, writes, setNX, "key value", "Stores a string if the key is new."),
		{
			name: "mset", arity: -3, keys: keySpec{first: 1, last: -1, step: 2}, flags: writes, run: mset,
			syntax: "<key value> ...", summary: "Stores several strings at once.",
		},
	}
}

func (c *Context) bulkOrNull(value []byte, exists bool) {
	if exists {
		c.out.Bulk(value)
	} else {
		c.out.Null()
	}
}

func strLen(c *Context, _ [][]byte) error {
	value, _, err := c.tx.Get(c.keys[0])
	c.out.Int(int64(len(value)))
	return err
}

func get(c *Context, _ [][]byte) error {
	value, exists, err := c.tx.Get(c.keys[0])
	if err != nil {
		return err
	}
	c.bulkOrNull(value, exists)
	return c.overflow()
}

func mget(c *Context, _ [][]byte) error {
	c.out.Array(len(c.keys))
	for _, key := range c.keys {
		value, exists, _ := c.tx.Get(key) // another type reads as missing
		c.bulkOrNull(value, exists)
	}
	return nil
}

func getDel(c *Context, args [][]byte) error {
	err := get(c, args)
	if err == nil {
		c.tx.Delete(c.keys[0])
	}
	return err
}

func getEx(c *Context, args [][]byte) error {
	var expiry expiryOption
	for words := args[2:]; len(words) > 0; {
		n := expiry.take(words, "PERSIST")
		if n == 0 {
			return errSyntax
		}
		words = words[n:]
	}
	if err := get(c, args); err != nil {
		return err
	}
	old, exists := c.tx.ExpiresAt(c.keys[0])
	if !exists {
		return nil
	}
	at, err := expiry.expiresAt(c, old)
	if err != nil || at == old && !expiry.hasTime() {
		return err
	}
	return c.tx.Expire(c.keys[0], at)
}

type setOptions struct {
	condition string
	operand   []byte
	get       bool
	expiry    expiryOption
}

var setConditions = [...]struct {
	name  string
	words int
}{{"NX", 1}, {"XX", 1}, {"IFEQ", 2}, {"IFNE", 2}, {"IFDEQ", 2}, {"IFDNE", 2}}

// take is like that of an expiryOption.
func (o *setOptions) take(words [][]byte) int {
	if n := o.expiry.take(words, "KEEPTTL"); n > 0 {
		return n
	}
	for _, c := range &setConditions {
		if ascii.Is(words[0], c.name) && (o.condition == "" || o.condition == c.name) && len(words) >= c.words {
			o.condition, o.operand = c.name, words[c.words-1]
			return c.words
		}
	}
	if ascii.Is(words[0], "GET") {
		o.get = true
		return 1
	}
	return 0
}

// allows reports whether the key meets the condition.
func (o *setOptions) allows(c *Context) (bool, error) {
	switch o.condition {
	case "":
		return true, nil
	case "NX", "XX":
		return (c.tx.Type(c.keys[0]) == engine.None) == (o.condition == "NX"), nil
	}
	wantEqual := o.condition == "IFEQ" || o.condition == "IFDEQ"
	old, exists, err := c.tx.Get(c.keys[0])
	switch {
	case !exists:
		return !wantEqual, err
	case o.condition == "IFEQ" || o.condition == "IFNE":
		return bytes.Equal(old, o.operand) == wantEqual, nil
	case len(o.operand) != 16:
		return false, errors.New("must be exactly 16 hexadecimal characters")
	}
	return ascii.Is(o.operand, fmt.Sprintf("%016x", xxh3.Hash(old))) == wantEqual, nil
}

func set(c *Context, args [][]byte) error {
	var o setOptions
	for words := args[3:]; len(words) > 0; {
		n := o.take(words)
		if n == 0 {
			return errSyntax
		}
		words = words[n:]
	}
	at, err := o.expiry.expiresAt(c, engine.Never)
	if err == nil && o.get {
		err = get(c, args)
	}
	if err != nil {
		return err
	}
	allowed, err := o.allows(c)
	switch {
	case err != nil || o.get:
	case allowed:
		c.out.OK()
	default:
		c.out.Null()
	}
	if err != nil || !allowed {
		return err
	}
	return c.tx.Set(c.keys[0], args[2], at)
}

func setExWith(form timeForm) handler {
	return func(c *Context, args [][]byte) error {
		at, err := form.parse(c, args[2], 1)
		if err != nil {
			return err
		}
		c.out.OK()
		return c.tx.Set(c.keys[0], args[3], at)
	}
}

func setNX(c *Context, args [][]byte) error {
	isNew := c.tx.Type(c.keys[0]) == engine.None
	if c.out.Int(number.OneIf(isNew)); !isNew {
		return nil
	}
	return c.tx.Set(c.keys[0], args[2], engine.Never)
}

func mset(c *Context, args [][]byte) error {
	if len(args)%2 == 0 {
		return arityError(c.cmd)
	}
	for i := range c.keys {
		if len(args[2*i+1]) > engine.MaxKeyBytes { // found before any key is set
			return engine.ErrKeyTooLong
		}
	}
	for i, key := range c.keys {
		if err := c.tx.Set(key, args[2*i+2], engine.Never); err != nil {
			return err
		}
	}
	c.out.OK()
	return nil
}
