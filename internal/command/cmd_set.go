package command

import (
	"maps"

	"rlserver/engine/collection"
	"rlserver/internal/number"
)

func setCommands() []*command {
	return []*command{
		keyed("sadd", -3, writes, countMembers(collection.Set.Add), "key member ...", "Adds members to a set, and counts the new ones."),
		keyed("srem", -3, writes, countMembers(collection.Set.Remove), "key member ...", "Removes members, and counts those that were there."),
		keyed("spop", -2, writes, spop, "key [count]", "Removes and returns members, chosen at random."),
		keyed("scard", 2, reads, onSet(scard), "key", "Counts the members."),
		keyed("sismember", 3, reads, countMembers(collection.Set.Has), "key member", "Says whether a member is in a set."),
		keyed("smismember", -3, reads, onSet(smisMember), "key member ...", "Says which of several members are in a set."),
		keyed("smembers", 2, reads, onSet(smembers), "key", "Returns the members, in no order."),
		{
			name: "sunionstore", arity: -3, keys: allKeys, flags: writes, run: storeCombined(memberSet.addAll),
			syntax: "destination key ...", summary: "Stores the members that are in any of the sets.",
		},
		{
			name: "sdiffstore", arity: -3, keys: allKeys, flags: writes, run: storeCombined(memberSet.removeAll),
			syntax: "destination key ...", summary: "Stores the members of the first set that are in none of the others.",
		},
	}
}

// onSet returns a handler that opens the set at the key, and calls a function that cannot fail.
func onSet(run func(c *Context, s collection.Set, args [][]byte)) handler {
	return func(c *Context, args [][]byte) error {
		return c.tx.UnorderedSet(c.keys[0], func(s collection.Set) error {
			run(c, s, args[2:])
			return nil
		})
	}
}

// countMembers returns a handler that calls do for each member given, and replies with how often it returned true.
func countMembers(do func(s collection.Set, member []byte) bool) handler {
	return onSet(func(c *Context, s collection.Set, members [][]byte) {
		var count int64
		for _, member := range members {
			count += number.OneIf(do(s, member))
		}
		c.out.Int(count)
	})
}

func scard(c *Context, s collection.Set, _ [][]byte) { c.out.Int(int64(s.Len())) }

func smisMember(c *Context, s collection.Set, members [][]byte) {
	c.out.Array(len(members))
	for _, member := range members {
		c.out.Int(number.OneIf(s.Has(member)))
	}
}

func smembers(c *Context, s collection.Set, _ [][]byte) {
	c.out.Set(s.Len())
	s.Each(c.out.Bulk)
}

func spop(c *Context, args [][]byte) error {
	count, counted, err := parseOptionalCount(args[2:])
	if err != nil {
		return err
	}
	return c.tx.UnorderedSet(c.keys[0], func(s collection.Set) error {
		members := s.Sample(int(min(count, int64(s.Len()))))
		if counted {
			c.out.Set(len(members))
		} else if len(members) == 0 {
			c.out.Null()
		}
		for _, member := range members {
			c.out.Bulk(member)
		}
		if err := c.overflow(); err != nil {
			return err
		}
		for _, member := range members {
			s.Remove(member)
		}
		return nil
	})
}

// A memberSet is the result of combining sets, of which only one can be open at a time.
type memberSet map[string]struct{}

func (m memberSet) addAll(s collection.Set) {
	s.Each(func(member []byte) { m[string(member)] = struct{}{} })
}

// removeAll walks the smaller of the two sets.
func (m memberSet) removeAll(s collection.Set) {
	if s.Len() < len(m) {
		s.Each(func(member []byte) { delete(m, string(member)) })
	} else {
		maps.DeleteFunc(m, func(member string, _ struct{}) bool { return s.Has([]byte(member)) })
	}
}

// storeCombined returns a handler that starts with the set at its second key, combines
// each later set with that, and stores the result at its first key.
func storeCombined(combine func(memberSet, collection.Set)) handler {
	return func(c *Context, _ [][]byte) error {
		result, step := memberSet{}, memberSet.addAll
		for _, source := range c.keys[1:] {
			err := c.tx.UnorderedSet(source, func(s collection.Set) error {
				step(result, s)
				return nil
			})
			if err != nil {
				return err
			}
			step = combine
		}
		c.tx.Delete(c.keys[0])
		return c.tx.UnorderedSet(c.keys[0], func(s collection.Set) error {
			for member := range result {
				s.Add([]byte(member))
			}
			c.out.Int(int64(s.Len()))
			return nil
		})
	}
}
