package command

import (
	"slices"

	"rlserver/engine/collection"
)

func listCommands() []*command {
	return []*command{
		keyed("lpush", -3, writes, pushAt(collection.Left), "key element ...", "Adds elements at the start of a list."),
		keyed("rpush", -3, writes, pushAt(collection.Right), "key element ...", "Adds elements at the end of a list."),
		keyed("lpop", -2, writes, popAt(collection.Left), "key [count]", "Removes and returns the first elements."),
		keyed("rpop", -2, writes, popAt(collection.Right), "key [count]", "Removes and returns the last elements."),
		keyed("ltrim", 4, writes, onListRange(ltrim), "key start stop", "Keeps only a range of elements."),
		keyed("lrange", 4, reads, onListRange(lrange), "key start stop", "Returns a range of elements."),
		keyed("lindex", 3, reads, lindex, "key index", "Returns one element."),
		keyed("llen", 2, reads, llen, "key", "Counts the elements."),
	}
}

func pushAt(end collection.End) handler {
	return func(c *Context, args [][]byte) error {
		return c.tx.List(c.keys[0], func(l collection.List) error {
			for _, element := range args[2:] {
				l.Push(end, element)
			}
			c.out.Int(int64(l.Len()))
			return nil
		})
	}
}

func popAt(end collection.End) handler {
	return func(c *Context, args [][]byte) (err error) {
		count, counted := int64(1), len(args) == 3
		if len(args) > 3 {
			return arityError(c.cmd)
		}
		if counted {
			if count, err = parseCount(args[2]); err != nil {
				return err
			}
		}
		return c.tx.List(c.keys[0], func(l collection.List) error {
			n := int(min(count, int64(l.Len())))
			switch {
			case l.Empty() && counted:
				c.out.NullArray()
			case l.Empty():
				c.out.Null()
			case counted:
				c.out.Array(n)
			}
			if n > 0 {
				writeEnd(c, l, end, n)
				if err := c.overflow(); err != nil {
					return err
				}
				l.Drop(end, n)
			}
			return nil
		})
	}
}

// writeEnd writes n elements, from an end inwards.
func writeEnd(c *Context, l collection.List, end collection.End, n int) {
	if end == collection.Left {
		l.Range(0, n, c.out.Bulk)
		return
	}
	elements := make([][]byte, 0, n)
	l.Range(l.Len()-n, l.Len(), func(element []byte) { elements = append(elements, element) })
	for _, element := range slices.Backward(elements) {
		c.out.Bulk(element)
	}
}

func onListRange(run func(c *Context, l collection.List, from, to int)) handler {
	return func(c *Context, args [][]byte) error {
		indexes, err := parseIndexRange(args[2], args[3])
		if err != nil {
			return err
		}
		return c.tx.List(c.keys[0], func(l collection.List) error {
			from, to := indexes.within(l.Len())
			run(c, l, from, to)
			return nil
		})
	}
}

func ltrim(c *Context, l collection.List, from, to int) {
	l.Drop(collection.Right, l.Len()-to)
	l.Drop(collection.Left, from)
	c.out.OK()
}

func lrange(c *Context, l collection.List, from, to int) {
	c.out.Array(to - from)
	l.Range(from, to, c.out.Bulk)
}

func lindex(c *Context, args [][]byte) error {
	return c.tx.List(c.keys[0], func(l collection.List) error {
		index, err := parseInt(args[2])
		if err != nil && !l.Empty() {
			return err
		}
		if from, to := (indexRange{index, index}).within(l.Len()); from < to {
			l.Range(from, to, c.out.Bulk)
		} else {
			c.out.Null()
		}
		return nil
	})
}

func llen(c *Context, _ [][]byte) error {
	return c.tx.List(c.keys[0], func(l collection.List) error {
		c.out.Int(int64(l.Len()))
		return nil
	})
}
