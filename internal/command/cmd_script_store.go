package command

import (
	"bytes"
	"errors"

	"rlserver/engine"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
	"rlserver/internal/script"
)

// A client that has loaded a script may never send it again. So its source is a
// key in the engine's private database, and lasts as keys do: on the disk, in a
// cluster, and under the memory cap. The cache has only what was compiled recently.

const errNoScript codedError = "NOSCRIPT No matching script. Please use EVAL."

// withScriptDB is Tx.Change in the database of loaded scripts.
func (c *Context) withScriptDB(locks engine.Locks, act func()) error {
	defer c.tx.Select(c.tx.DB())
	c.tx.Select(engine.Private)
	return c.tx.Change(locks, c.now, act)
}

func bySource(c *Context, source []byte) (*script.Script, error) {
	return c.service.scripts.Get(source)
}

func bySHA(c *Context, sha []byte) (*script.Script, error) {
	if s := c.service.scripts.Find(sha); s != nil {
		return s, nil
	}
	if source, ok := c.loadedSource(sha); ok {
		return bySource(c, source)
	}
	return nil, errNoScript
}

func (c *Context) loadedSource(sha []byte) (source []byte, ok bool) {
	key := engine.KeyOf(ascii.AppendLower(nil, sha))
	_ = c.withScriptDB(key.Lock(), func() { // reading needs no room
		source, ok, _ = c.tx.Get(key) // a name that is too long is not there
		source = bytes.Clone(source)
	})
	return source, ok
}

func scriptLoad(c *Context, args [][]byte) error {
	s, err := bySource(c, args[2])
	if err != nil {
		return err
	}
	c.out.String(s.SHA)
	key := engine.KeyOf([]byte(s.SHA))
	full := c.withScriptDB(key.Lock(), func() {
		if c.tx.Type(key) == engine.None {
			err = c.tx.Set(key, args[2], engine.Never)
		}
	})
	return errors.Join(full, err)
}

func scriptExists(c *Context, args [][]byte) error {
	c.out.Array(len(args[2:]))
	for _, sha := range args[2:] {
		_, loaded := c.loadedSource(sha)
		c.out.Int(number.OneIf(loaded || c.service.scripts.Find(sha) != nil))
	}
	return nil
}

func scriptFlush(c *Context, args [][]byte) error {
	if !isFlushMode(args[2:]) {
		return errors.New("SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	defer c.service.scripts.Flush()
	c.out.OK()
	return c.withScriptDB(engine.AllLocks, c.tx.FlushDB)
}
