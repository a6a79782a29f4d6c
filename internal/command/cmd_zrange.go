package command

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"rlserver/engine/collection"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
)

func sortedSetRangeCommands() []*command {
	const byScoreOptions = " [WITHSCORES] [LIMIT offset count]"
	return []*command{
		keyed("zrange", -4, reads, zrangeWith(rangeQuery{general: true}),
			"key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", "Returns a range of members."),
		keyed("zrevrange", -4, reads, zrangeWith(rangeQuery{reverse: true}),
			"key start stop [WITHSCORES]", "Returns a range of members by rank, highest first."),
		keyed("zrangebyscore", -4, reads, zrangeWith(rangeQuery{by: byScore}),
			"key min max"+byScoreOptions, "Returns a range of members by score."),
		keyed("zrevrangebyscore", -4, reads, zrangeWith(rangeQuery{by: byScore, reverse: true}),
			"key max min"+byScoreOptions, "Returns a range of members by score, highest first."),
		keyed("zcount", 4, reads, countRange(byScore), "key min max", "Counts a range of members by score."),
		keyed("zremrangebyscore", 4, writes, countRange(byScore), "key min max", "Removes a range of members by score."),
		keyed("zremrangebyrank", 4, writes, countRange(byRank), "key start stop", "Removes a range of members by rank."),
		{
			name: "zunion", arity: -3, keys: keySpec{first: 2, step: 1, counted: true}, flags: reads, run: zunion,
			syntax:  "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
			summary: "Returns the members of several sorted sets, with their scores combined.",
		},
	}
}

type rangeKind int

const (
	byRank rangeKind = iota
	byScore
	byMember
)

// A bound is one end of a range of scores or members.
type bound struct {
	score     float64 // for members: infinite for - and +, else 0
	member    []byte
	exclusive bool
}

// A memberRange is a run of the members of a sorted set.
type memberRange struct {
	by       rangeKind
	indexes  indexRange
	min, max bound
}

func (r *memberRange) parse(by rangeKind, low, high []byte) (err error) {
	switch r.by = by; by {
	case byScore:
		if !r.min.parseScore(low) || !r.max.parseScore(high) {
			err = errors.New("min or max is not a float")
		}
	case byMember:
		if !r.min.parseMember(low) || !r.max.parseMember(high) {
			err = errors.New("min or max not valid string range item")
		}
	default:
		r.indexes, err = parseIndexRange(low, high)
	}
	return err
}

func (b *bound) parseScore(word []byte) (ok bool) {
	word, b.exclusive = bytes.CutPrefix(word, []byte("("))
	if n, ok := number.ParseInt(word); ok || len(word) == 0 {
		b.score = float64(n)
		return true
	}
	if string(word) == "-inf" { // as nearly every sliding log sends
		b.score = math.Inf(-1)
		return true
	}
	b.score, _, ok = number.ParseFloat(string(bytes.TrimLeft(word, " \t\n\v\f\r")))
	return ok && !math.IsNaN(b.score)
}

func (b *bound) parseMember(word []byte) bool {
	switch {
	case string(word) == "-":
		b.score = math.Inf(-1)
	case string(word) == "+":
		b.score = math.Inf(1)
	case len(word) > 0 && (word[0] == '(' || word[0] == '['):
		b.member, b.exclusive = word[1:], word[0] == '('
	default:
		return false
	}
	return true
}

// ranks returns where the range is in z, from one rank up to another.
func (r *memberRange) ranks(z collection.SortedSet) (from, to int) {
	if r.by == byRank {
		return r.indexes.within(z.Len())
	}
	from = z.Search(r.min.score, func(e collection.Entry) bool { return r.past(e, &r.min, !r.min.exclusive) })
	to = z.Search(r.max.score, func(e collection.Entry) bool { return r.past(e, &r.max, r.max.exclusive) })
	return from, max(from, to)
}

// past reports whether e comes after b, or with orAt, is at it.
func (r *memberRange) past(e collection.Entry, b *bound, orAt bool) bool {
	if r.by == byScore {
		return e.Score > b.score || orAt && e.Score == b.score
	}
	if b.score != 0 {
		return b.score < 0
	}
	order := bytes.Compare(e.Member, b.member)
	return order > 0 || orAt && order == 0
}

// countRange counts a range, and removes it if the command is one that writes.
func countRange(by rangeKind) handler {
	return func(c *Context, args [][]byte) error {
		var r memberRange
		if err := r.parse(by, args[2], args[3]); err != nil {
			return err
		}
		return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
			from, to := r.ranks(z)
			if c.cmd.flags&writes != 0 {
				z.RemoveRange(from, to)
			}
			c.out.Int(int64(to - from))
			return nil
		})
	}
}

// A rangeQuery is the options of ZRANGE, of which older commands such as ZREVRANGE fix some.
type rangeQuery struct {
	general         bool // by and reverse may be given
	by              rangeKind
	reverse, scores bool
	offset, count   int64
}

func (q *rangeQuery) parseOptions(words [][]byte) (err error) {
	for q.count = -1; len(words) > 0 && err == nil; words = words[1:] {
		switch word := words[0]; {
		case ascii.Is(word, "WITHSCORES"):
			q.scores = true
		case ascii.Is(word, "LIMIT") && len(words) >= 3:
			var limit indexRange
			limit, err = parseIndexRange(words[1], words[2])
			q.offset, q.count, words = limit.first, limit.last, words[2:]
		case ascii.Is(word, "REV") && q.general && !q.reverse:
			q.reverse = true
		case ascii.Is(word, "BYSCORE") && q.general && q.by == byRank:
			q.by = byScore
		case ascii.Is(word, "BYLEX") && q.general && q.by == byRank:
			q.by = byMember
		default:
			err = errSyntax
		}
	}
	switch {
	case err != nil:
	case q.by == byRank && q.count != -1:
		err = errors.New("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byMember && q.scores:
		err = errors.New("syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return err
}

// narrow returns the ranks to reply with, given those of the range.
func (q *rangeQuery) narrow(from, to, size int) (int, int) {
	if q.by == byRank {
		if q.reverse {
			return size - to, size - from
		}
		return from, to
	}
	n := int64(to - from)
	if q.offset < 0 || q.offset > n {
		return 0, 0
	}
	if n -= q.offset; q.count >= 0 {
		n = min(n, q.count)
	}
	if q.reverse {
		return to - int(q.offset+n), to - int(q.offset)
	}
	return from + int(q.offset), from + int(q.offset+n)
}

func zrangeWith(fixed rangeQuery) handler {
	return func(c *Context, args [][]byte) error {
		q, low, high := fixed, args[2], args[3]
		if err := q.parseOptions(args[4:]); err != nil {
			return err
		}
		if q.reverse && q.by != byRank {
			low, high = high, low
		}
		var r memberRange
		if err := r.parse(q.by, low, high); err != nil {
			return err
		}
		return c.tx.SortedSet(c.keys[0], func(z collection.SortedSet) error {
			from, to := r.ranks(z)
			from, to = q.narrow(from, to, z.Len())
			entryLayout{q.scores, q.scores && c.out.RESP3(), q.reverse}.write(c, z, from, to)
			return nil
		})
	}
}

// An entryLayout is how a reply lists members: with their scores or not, each
// such pair as an array or not, and in which order.
type entryLayout struct{ scores, paired, reverse bool }

func (l entryLayout) begin(c *Context, entries int) {
	c.out.Array(entries << number.OneIf(l.scores && !l.paired))
}

func (l entryLayout) writeEntry(c *Context, e collection.Entry) {
	if l.paired {
		c.out.Array(2)
	}
	if c.out.Bulk(e.Member); l.scores {
		c.out.Double(e.Score)
	}
}

func (l entryLayout) write(c *Context, z collection.SortedSet, from, to int) {
	l.begin(c, to-from)
	writeOne := func(e collection.Entry) { l.writeEntry(c, e) }
	if !l.reverse {
		z.Range(from, to, writeOne)
		return
	}
	entries := make([]collection.Entry, 0, to-from)
	z.Range(from, to, func(e collection.Entry) { entries = append(entries, e) })
	for _, e := range slices.Backward(entries) {
		writeOne(e)
	}
}
