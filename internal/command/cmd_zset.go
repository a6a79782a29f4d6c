package command

import (
	"errors"
	"math"

	"rlserver/engine/collection"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

func sortedSetCommands() []*command {
	return []*command{
		keyed("zadd", -4, writes, zadd, "key [NX | XX] [GT | LT] [CH] [INCR] <score member> ...", "Adds members, or changes their scores."),
		keyed("zincrby", 4, writes, zincrBy, "key increment member", "Adds to a member's score."),
		keyed("zrem", -3, writes, zrem, "key member ...", "Removes members."),
		keyed("zpopmin", -2, writes, zpopMin, "key [count]", "Removes and returns the members with the lowest scores."),
		keyed("zcard", 2, reads, zcard, "key", "Counts the members."),
		keyed("zscore", 3, reads, zscore, "key member", "Returns a member's score."),
		keyed("zrank", -3, reads, zrank, "key member [WITHSCORE]", "Returns how many members come before one."),
	}
}

type zaddOptions struct{ nx, xx, gt, lt, ch, incr bool }

// take reads one option, and reports whether word was one.
func (o *zaddOptions) take(word []byte) bool {
	switch {
	case ascii.Is(word, "NX"):
		o.nx = true
	case ascii.Is(word, "XX"):
		o.xx = true
	case ascii.Is(word, "GT"):
		o.gt = true
	case ascii.Is(word, "LT"):
		o.lt = true
	case ascii.Is(word, "CH"):
		o.ch = true
	case ascii.Is(word, "INCR"):
		o.incr = true
	default:
		return false
	}
	return true
}

func zadd(c *Context, args [][]byte) error { return addMembers(c, zaddOptions{}, args[2:]) }
func zincrBy(c *Context, args [][]byte) error {
	return addMembers(c, zaddOptions{incr: true}, args[2:])
}

func addMembers(c *Context, o zaddOptions, words [][]byte) error {
	for len(words) > 0 && o.take(words[0]) {
		words = words[1:]
	}
	switch {
	case len(words) == 0 || len(words)%2 != 0:
		return errSyntax
	case o.nx && o.xx:
		return errors.New("XX and NX options at the same time are not compatible")
	case number.OneIf(o.nx)+number.OneIf(o.gt)+number.OneIf(o.lt) > 1:
		return errors.New("GT, LT, and/or NX options at the same time are not compatible")
	case o.incr && len(words) > 2:
		return errors.New("INCR option supports a single increment-element pair")
	}
	scores := make([]float64, 0, 4)
	for i := 0; i < len(words); i += 2 {
		score, err := parseFloat(words[i])
		if err != nil {
			return err
		}
		scores = append(scores, score)
	}

	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		var counted int64
		var result zaddResult
		for i, score := range scores {
			if score, result = o.add(z, score, words[2*i+1]); math.IsNaN(score) {
				return errors.New("resulting score is not a number (NaN)")
			}
			scores[i] = score
			counted += number.OneIf(result == zaddAdded || result == zaddChanged && o.ch)
		}
		switch {
		case !o.incr:
			c.out.Int(counted)
		case result == zaddSkipped:
			c.out.Null()
		default:
			c.out.Double(scores[0])
		}
		return nil
	})
}

type zaddResult int

const (
	zaddSkipped zaddResult = iota
	zaddSame
	zaddChanged
	zaddAdded
)

// add stores one member if the options let it, and returns its score.
func (o zaddOptions) add(z collection.SortedSet, score float64, member []byte) (float64, zaddResult) {
	old, exists := z.Score(member)
	if exists && o.nx || !exists && o.xx {
		return 0, zaddSkipped
	}
	if exists && o.incr {
		score += old
	}
	switch entry := (collection.Entry{Score: score + 0, Member: member}); { // adding 0 makes -0 into 0
	case !exists:
		z.Add(entry)
		return score, zaddAdded
	case math.IsNaN(score) || o.gt && score <= old || o.lt && score >= old:
		return score, zaddSkipped
	case score == old:
		return score, zaddSame
	default:
		z.Move(old, entry)
		return score, zaddChanged
	}
}

func zrem(c *Context, args [][]byte) error {
	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		var removed int64
		for _, member := range args[2:] {
			removed += number.OneIf(z.Remove(member))
		}
		c.out.Int(removed)
		return nil
	})
}

func zpopMin(c *Context, args [][]byte) error {
	count, counted, err := parseOptionalCount(args[2:])
	if err != nil {
		return err
	}
	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		n := int(min(count, int64(z.Len())))
		layout := entryLayout{scores: true, paired: counted && c.out.RESP3()}
		layout.write(c, z, 0, n)
		if err := c.overflow(); err != nil {
			return err
		}
		z.RemoveRange(0, n)
		return nil
	})
}

func zcard(c *Context, _ [][]byte) error {
	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		c.out.Int(int64(z.Len()))
		return nil
	})
}

func zscore(c *Context, args [][]byte) error {
	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		if score, ok := z.Score(args[2]); ok {
			c.out.Double(score)
		} else {
			c.out.Null()
		}
		return nil
	})
}

func zrank(c *Context, args [][]byte) error {
	withScore := len(args) == 4
	if len(args) > 4 {
		return arityError(c.cmd)
	}
	if withScore && !ascii.Is(args[3], "WITHSCORE") {
		return errSyntax
	}
	return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
		score, ok := z.Score(args[2])
		rank := func() int64 {
			return int64(z.Search(score, collection.Entry{Score: score, Member: args[2]}.Before)) - 1
		}
		switch {
		case ok && withScore:
			c.out.Array(2)
			c.out.Int(rank())
			c.out.Double(score)
		case ok:
			c.out.Int(rank())
		case withScore:
			c.out.NullArray()
		default:
			c.out.Null()
		}
		return nil
	})
}
