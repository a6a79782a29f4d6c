package limit

import (
	"math"
	"sort"

	"rlserver/engine/internal/undo"
)

// A log is a list of (millisecond, cost) entries, oldest first, never empty.
//
// Entries are delta-coded, which makes them one to three bytes each but
// readable only from a known position onwards. A short log is one such run,
// small enough to be stored beside its key and walked from the start. Walking
// a long one would stall the server, so it is cut into chunks that each note
// their own position: a query is a binary search and a walk of one chunk.
// A refund changes an entry where it is; see reduce.
//
// Invariants:
//   - The chunks, then the tail, then newest hold the entries in order. Walking
//     a run to its end arrives at the running total of whatever is next, and at
//     a time no later than it.
//   - In a short log, the newest entry has a cost, unless it is the only one.
//   - The newest entry is not coded, so that charges in one millisecond merge.
//   - Running totals may wrap around. Only their differences are used.
type log struct {
	long   *chunks // nil while the log is short
	tail   run
	newest position
	total  int64 // the running total of cost, through the newest entry

	// buf holds the tail once it has been changed. Until then the tail may be
	// a view of the bytes it was decoded from, which are never written.
	buf []byte
}

// maxShortBytes is the longest tail of a log with no chunks.
const maxShortBytes = 512

// A position is the time of an entry and the running total of cost before it.
type position struct{ at, before int64 }

// A run is a stretch of coded entries and the position of the first. An entry
// is the gap to the next one, doubled, plus one if a cost other than 1 follows.
type run struct {
	position
	coded []byte
}

// next returns the position and offset after the entry at p, which is coded[i:].
func (p position) next(coded []byte, i int) (position, int) {
	gap, i := readNumber(coded, i)
	cost := int64(1)
	if gap&1 != 0 {
		cost, i = readNumber(coded, i)
	}
	return position{p.at + gap>>1, p.before + cost}, i
}

func appendEntry(coded []byte, gap, cost int64) []byte {
	if cost == 1 {
		return appendNumber(coded, gap<<1)
	}
	return appendNumber(appendNumber(coded, gap<<1|1), cost)
}

// start makes l a log of one entry that costs nothing yet.
func (l *log) start(now int64) {
	first := position{at: now}
	*l = log{tail: run{position: first}, newest: first, buf: l.buf}
}

func (l *log) oldest() position {
	if l.long != nil {
		return l.long.position(0)
	}
	return l.tail.position
}

// costAfter returns the cost of the entries later than cutoff, which must be
// earlier than the newest.
func (l *log) costAfter(cutoff int64) int64 {
	if oldest := l.oldest(); oldest.at > cutoff {
		return l.total - oldest.before
	}
	_, rest := l.seek(cutoff, math.MaxInt64)
	return l.total - rest.before
}

// lastToDrop returns the time of the last entry that has to go for the others
// to cost at most allowance.
func (l *log) lastToDrop(allowance int64) int64 {
	if l.total-l.newest.before > allowance {
		return l.newest.at
	}
	_, rest := l.seek(math.MinInt64, allowance)
	return rest.at
}

// seek passes over entries while they are no later than cutoff, or are followed
// by more than allowance. It returns the number of whole chunks passed, and the
// rest of the run in which it stopped.
func (l *log) seek(cutoff, allowance int64) (int, run) {
	passed, r := 0, l.tail
	if l.long != nil {
		passed, r = l.seekRun(cutoff, allowance)
	}
	p, i := r.position, 0
	for i < len(r.coded) {
		next, after := p.next(r.coded, i)
		if p.at > cutoff && l.total-next.before <= allowance {
			break
		}
		p, i = next, after
	}
	return passed, run{p, r.coded[i:]}
}

// seekRun returns the run of a long log in which seek will stop, and its index.
func (l *log) seekRun(cutoff, allowance int64) (int, run) {
	n := l.long.Len()
	stopsIn := func(i int) bool {
		end := l.tail.position
		if i+1 < n {
			end = l.long.position(i + 1)
		}
		return end.at > cutoff && l.total-end.before <= allowance
	}
	i := 0
	if !stopsIn(0) { // nearly every call concerns the oldest entries
		i = sort.Search(n, stopsIn)
	}
	if i == n {
		return n, l.tail
	}
	return i, l.long.run(i)
}

// dropThrough removes the entries no later than cutoff, which must be earlier
// than the newest.
func (l *log) dropThrough(cutoff int64) {
	if l.oldest().at > cutoff {
		return
	}
	passed, rest := l.seek(cutoff, math.MaxInt64)
	if l.long != nil && passed < l.long.Len() {
		l.long.dropFront(passed)
		l.long.set(0, rest)
		return
	}
	wasLong := l.long != nil
	if l.long, l.tail = nil, rest; wasLong {
		l.dropRefundedEnd()
	}
}

// add records a charge. One that is earlier than the newest entry joins that entry.
func (l *log) add(now, cost int64) {
	if now > l.newest.at {
		l.buf = append(l.buf[:0], l.tail.coded...)
		l.buf = appendEntry(l.buf, now-l.newest.at, l.total-l.newest.before)
		l.tail.coded = l.buf
		l.newest = position{now, l.total}
		if l.long != nil || len(l.buf) > maxShortBytes {
			l.cutChunks()
		}
	}
	l.total += cost
}

// cutChunks moves entries from the tail into chunks until the tail is no longer
// than one.
func (l *log) cutChunks() {
	if l.long == nil {
		l.long = new(chunks)
	}
	for len(l.tail.coded) > chunkBytes {
		p, i := l.tail.position, 0
		for {
			next, after := p.next(l.tail.coded, i)
			if after > chunkBytes {
				break
			}
			p, i = next, after
		}
		l.long.push(run{l.tail.position, l.tail.coded[:i]})
		l.tail = run{p, l.tail.coded[i:]}
	}
}

// reduce takes an amount off the entry at a time, which must have that much.
func (l *log) reduce(at, amount int64, back *undo.Log) {
	switch {
	case at == l.newest.at:
		l.total -= amount
		l.dropRefundedEnd()
	case at >= l.tail.at:
		l.buf = append(l.buf[:0], l.tail.coded...)
		l.tail = run{l.tail.position, l.buf}.reduced(at, amount)
		l.newest.before -= amount
		l.total -= amount
	default:
		l.long.reduce(at, amount, back)
	}
}

// reduced takes an amount off the entry at a time, and removes the entry if
// nothing is left of it. It overwrites r.coded, which never needs more bytes.
func (r run) reduced(at, amount int64) run {
	var previous position
	p, previousStart, start := r.position, 0, 0
	next, end := p.next(r.coded, 0)
	for p.at != at {
		previous, previousStart, p, start = p, start, next, end
		next, end = p.next(r.coded, start)
	}
	var changed []byte
	switch cost := next.before - p.before - amount; {
	case cost > 0:
		changed = appendEntry(r.coded[:start], next.at-p.at, cost)
	case start > 0:
		changed = appendEntry(r.coded[:previousStart], next.at-previous.at, p.before-previous.before)
	default:
		changed, r.at = r.coded[:0], next.at
	}
	return run{r.position, append(changed, r.coded[end:]...)}
}

// dropRefundedEnd makes the last entry of the tail the newest, for as long as
// the newest has no cost.
func (l *log) dropRefundedEnd() {
	for l.total == l.newest.before && len(l.tail.coded) > 0 {
		p, start := l.tail.position, 0
		for next, end := p.next(l.tail.coded, 0); end < len(l.tail.coded); next, end = p.next(l.tail.coded, start) {
			p, start = next, end
		}
		l.newest, l.tail.coded = p, l.tail.coded[:start]
	}
	if len(l.tail.coded) == 0 {
		l.tail.position = l.newest
	}
}

// dropRefundedFuture is dropRefundedEnd across chunks, for as long as the newest
// entry is after now. Otherwise the next charge would be put at that entry's time.
func (l *log) dropRefundedFuture(now int64, back *undo.Log) {
	for l.long != nil && l.total == l.newest.before && l.newest.at > now {
		last, refunded := l.long.popBack(back)
		if l.long.Len() == 0 {
			l.long = nil
		}
		l.buf = append(l.buf[:0], last.run().coded...)
		l.total -= refunded
		l.tail, l.newest = run{last.position, l.buf}, position{last.at, l.total}
		l.dropRefundedEnd()
	}
}

// size returns the bytes of memory that l refers to.
func (l *log) size() int {
	return cap(l.buf) + l.long.size()
}

// encode appends a short log, all but the time of its newest entry.
func (l *log) encode(b []byte) []byte {
	b = appendNumber(b, l.newest.at-l.tail.at)
	b = appendNumber(b, l.total-l.tail.before)
	b = appendNumber(b, l.total-l.newest.before)
	b = appendNumber(b, int64(len(l.tail.coded)))
	return append(b, l.tail.coded...)
}

// decode reads what encode wrote at b[i:], and returns the offset after it.
func (l *log) decode(b []byte, i int, newest int64) int {
	span, i := readNumber(b, i)
	total, i := readNumber(b, i)
	newestCost, i := readNumber(b, i)
	size, i := readNumber(b, i)
	end := i + int(size)
	l.tail.position, l.tail.coded = position{at: newest - span}, b[i:end]
	l.newest = position{newest, total - newestCost}
	l.total = total
	return end
}
