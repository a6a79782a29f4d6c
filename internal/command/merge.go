package command

import (
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"rlserver/engine"
)

// With several shards, a command about all the keys is sent to each, whichever
// node it came to, and the replies are put together. It is not atomic.

// A merger makes the reply to such a command, in r.wire.
type merger func(r *router, args [][]byte) error

// ask sends a command to the shards from first up to end, and calls use with their
// replies in RESP2, unless one is an error.
func (r *router) ask(first, end int, args [][]byte, use func(replies []redcon.RESP)) error {
	r.session.flush()
	b := newBatch(r.session)
	defer b.release()
	for shard := first; shard < end; shard++ {
		b.add(shard, 0, entry{db: r.ctx.tx.DB()}, &call{args: args})
	}
	b.run()
	replies := make([]redcon.RESP, len(b.jobs))
	for i, j := range b.jobs {
		if j.err != nil {
			return j.err
		}
		_, replies[i] = redcon.ReadNextRESP(j.nextReply())
		if replies[i].Type == redcon.Error {
			return codedError(replies[i].Data)
		}
	}
	use(replies)
	return nil
}

func itemsOf(array redcon.RESP) (items []redcon.RESP) {
	array.ForEach(func(item redcon.RESP) bool {
		items = append(items, item)
		return true
	})
	return items
}

func sameOnAll(r *router, args [][]byte) error {
	return r.ask(0, r.shards, args, func(replies []redcon.RESP) { r.wire.Raw(replies[0].Raw) })
}

func sumOfAll(r *router, args [][]byte) error {
	return r.ask(0, r.shards, args, func(replies []redcon.RESP) {
		var sum int64
		for _, reply := range replies {
			sum += reply.Int()
		}
		r.wire.Int(sum)
	})
}

func itemsOfAll(r *router, args [][]byte) error {
	return r.ask(0, r.shards, args, func(replies []redcon.RESP) {
		count := 0
		for _, reply := range replies {
			count += reply.Count
		}
		r.wire.Array(count)
		for _, reply := range replies {
			r.wire.Raw(reply.Data)
		}
	})
}

func trueOnAll(r *router, args [][]byte) error {
	return r.ask(0, r.shards, args, func(replies []redcon.RESP) {
		all := slices.Repeat([]int64{1}, replies[0].Count)
		for _, reply := range replies {
			for i, item := range itemsOf(reply) {
				all[i] &= item.Int()
			}
		}
		r.wire.Ints(all...)
	})
}

func topOfAll(r *router, args [][]byte) error {
	n, _, err := parseTop(args[1:])
	if err != nil {
		return err
	}
	return r.ask(0, r.shards, args, func(replies []redcon.RESP) {
		var counts []engine.KeyCount
		for _, reply := range replies {
			for pair := range slices.Chunk(itemsOf(reply), 2) {
				counts = append(counts, engine.KeyCount{Key: pair[0].String(), Count: pair[1].Int()})
			}
		}
		counts = engine.MostRefused(counts, n)
		const framingBytes = 48
		size := 0
		for _, count := range counts {
			size += len(count.Key) + framingBytes
		}
		r.wire.Reserve(size) // a merged reply cannot be tried again
		writeTop(r.wire, counts)
	})
}

// scanInTurn has a shard's own cursor in the low bits, and the shard above them.
func scanInTurn(r *router, args [][]byte) error {
	cursor, err := parseCursor(args[1])
	if err != nil {
		return err
	}
	shard := min(cursor/engine.ScanEnd, uint64(r.shards-1))
	args = slices.Clone(args)
	args[1] = strconv.AppendUint(nil, cursor%engine.ScanEnd, 10)
	return r.ask(int(shard), int(shard)+1, args, func(replies []redcon.RESP) {
		items := itemsOf(replies[0])
		next, _ := parseCursor(items[0].Data) // it is our own
		if next == 0 {
			shard = (shard + 1) % uint64(r.shards)
		}
		r.wire.Array(2)
		r.wire.String(strconv.FormatUint(shard*engine.ScanEnd+next, 10))
		r.wire.Raw(items[1].Raw)
	})
}
