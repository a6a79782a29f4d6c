package command

import (
	"errors"

	"rlserver/engine"
	"rlserver/internal/number"
)

func keyCommands() []*command {
	return []*command{
		{
			name: "del", arity: -2, keys: allKeys, flags: writes, run: del,
			syntax: "key ...", summary: "Deletes keys, and with them every limit on them.",
		},
		{
			name: "exists", arity: -2, keys: allKeys, flags: reads, run: exists,
			syntax: "key ...", summary: "Counts how many of the keys exist.",
		},
		keyed("type", 2, reads, typeOf, "key", "Returns the type of a key."),
		{
			name: "unlink", arity: -2, keys: allKeys, flags: writes, run: del,
			syntax: "key ...", summary: "Deletes keys, as DEL does.",
		},
		{
			name: "rename", arity: 3, keys: keySpec{first: 1, last: 2, step: 1}, flags: writes, run: rename,
			syntax: "key newkey", summary: "Moves a key and its expiry to another name.",
		},
	}
}

func del(c *Context, _ [][]byte) error {
	var deleted int64
	for _, key := range c.keys {
		deleted += number.OneIf(c.tx.Delete(key))
	}
	c.out.Int(deleted)
	return nil
}

func exists(c *Context, _ [][]byte) error {
	var found int64
	for _, key := range c.keys {
		found += number.OneIf(c.tx.Type(key) != engine.None)
	}
	c.out.Int(found)
	return nil
}

func typeOf(c *Context, _ [][]byte) error {
	c.out.Status(c.tx.Type(c.keys[0]).String())
	return nil
}

func rename(c *Context, _ [][]byte) error {
	existed, err := c.tx.Rename(c.keys[0], c.keys[1])
	if err == nil && !existed {
		err = errors.New("no such key")
	}
	c.out.OK()
	return err
}
