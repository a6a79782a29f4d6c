package command

import (
	"errors"

	"rlserver/engine/collection"
	"rlserver/internal/number"
)

func hashCommands() []*command {
	return []*command{
		keyed("hset", -4, writes, hset, "key <field value> ...", "Sets fields, and counts the new ones."),
		keyed("hmset", -4, writes, hset, "key <field value> ...", "Sets fields."),
		keyed("hsetnx", 4, writes, onHash(hsetNX), "key field value", "Sets a field if it is new."),
		keyed("hdel", -3, writes, onHash(hdel), "key field ...", "Deletes fields."),
		keyed("hincrby", 4, writes, hincrBy, "key field increment", "Adds to the number in a field."),
		keyed("hincrbyfloat", 4, writes, hincrByFloat, "key field increment", "Adds to a number that need not be whole."),
		keyed("hget", 3, reads, onHash(hget), "key field", "Returns the value of a field."),
		keyed("hmget", -3, reads, onHash(hmget), "key field ...", "Returns the values of several fields."),
		keyed("hexists", 3, reads, onHash(hexists), "key field", "Says whether a field exists."),
		keyed("hstrlen", 3, reads, onHash(hstrlen), "key field", "Returns the length of a field's value."),
		keyed("hlen", 2, reads, onHash(hlen), "key", "Counts the fields."),
		keyed("hgetall", 2, reads, onHash(hgetAll), "key", "Returns the fields and their values, oldest first."),
		keyed("hkeys", 2, reads, onHash(hkeys), "key", "Returns the fields, oldest first."),
		keyed("hvals", 2, reads, onHash(hvals), "key", "Returns the values, oldest field first."),
	}
}

// onHash returns a handler that opens the hash at the key, and calls a function that cannot fail.
func onHash(run func(c *Context, h collection.Hash, args [][]byte)) handler {
	return func(c *Context, args [][]byte) error {
		return c.tx.Hash(c.keys[0], func(h collection.Hash) error {
			run(c, h, args[2:])
			return nil
		})
	}
}

func hset(c *Context, args [][]byte) error {
	if len(args)%2 != 0 {
		return arityError(c.cmd)
	}
	return c.tx.Hash(c.keys[0], func(h collection.Hash) error {
		var added int64
		for i := 2; i < len(args); i += 2 {
			added += number.OneIf(h.Set(args[i], args[i+1]))
		}
		if c.cmd.name == "hmset" {
			c.out.OK()
		} else {
			c.out.Int(added)
		}
		return nil
	})
}

func hsetNX(c *Context, h collection.Hash, args [][]byte) {
	_, exists := h.Get(args[0])
	c.out.Int(number.OneIf(!exists && h.Set(args[0], args[1])))
}

func hdel(c *Context, h collection.Hash, fields [][]byte) {
	var deleted int64
	for _, field := range fields {
		deleted += number.OneIf(h.Delete(field))
	}
	c.out.Int(deleted)
}

func fieldNumber(h collection.Hash, field []byte) []byte {
	if text, ok := h.Get(field); ok {
		return text
	}
	return zero
}

var (
	errFieldNotInteger = errors.New("hash value is not an integer")
	errFieldNotFloat   = errors.New("hash value is not a float")
)

func hincrBy(c *Context, args [][]byte) error {
	by, err := parseInt(args[3])
	if err != nil {
		return err
	}
	return c.tx.Hash(c.keys[0], func(h collection.Hash) error {
		sum, err := addInt(fieldNumber(h, args[2]), by, errFieldNotInteger)
		if err == nil {
			h.Set(args[2], c.digits(sum))
			c.out.Int(sum)
		}
		return err
	})
}

func hincrByFloat(c *Context, args [][]byte) error {
	if !number.IsPlain(args[3]) { // a bad increment is reported before a key of the wrong type
		by, err := parseLong(args[3])
		if err != nil {
			return err
		}
		if by.IsInf() {
			return errors.New("value is NaN or Infinity")
		}
	}
	return c.tx.Hash(c.keys[0], func(h collection.Hash) error {
		sum, err := c.addLong(fieldNumber(h, args[2]), args[3], errFieldNotFloat)
		if err == nil {
			h.Set(args[2], sum)
			c.newNumber(sum)
		}
		return err
	})
}

func hget(c *Context, h collection.Hash, args [][]byte) { c.bulkOrNull(h.Get(args[0])) }

func hmget(c *Context, h collection.Hash, fields [][]byte) {
	c.out.Array(len(fields))
	for _, field := range fields {
		c.bulkOrNull(h.Get(field))
	}
}

func hexists(c *Context, h collection.Hash, args [][]byte) {
	_, exists := h.Get(args[0])
	c.out.Int(number.OneIf(exists))
}

func hstrlen(c *Context, h collection.Hash, args [][]byte) {
	value, _ := h.Get(args[0])
	c.out.Int(int64(len(value)))
}

func hlen(c *Context, h collection.Hash, _ [][]byte) { c.out.Int(int64(h.Len())) }

func hgetAll(c *Context, h collection.Hash, _ [][]byte) {
	c.out.Map(h.Len())
	h.Each(func(field, value []byte) {
		c.out.Bulk(field)
		c.out.Bulk(value)
	})
}

func hkeys(c *Context, h collection.Hash, _ [][]byte) {
	c.out.Array(h.Len())
	h.Each(func(field, _ []byte) { c.out.Bulk(field) })
}

func hvals(c *Context, h collection.Hash, _ [][]byte) {
	c.out.Array(h.Len())
	h.Each(func(_, value []byte) { c.out.Bulk(value) })
}
