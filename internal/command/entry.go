package command

import (
	"encoding/binary"
	"slices"

	"rlserver/engine"
	"rlserver/internal/number"
	"rlserver/internal/wire"
)

// An entry is what a leader needs to know of a session, to run one of its calls.
type entry struct {
	db    int
	resp3 bool
	// watchID names the WATCH that the call belongs to, unless it is zero.
	watchID     uint64
	startsWatch bool
	// grants and client say whose call it is, if its command has needsUser.
	grants string
	client []byte
	// queued is the transaction that an EXEC runs.
	queued []call
	// silent is set if the client is not to get the reply. It stays on this node.
	silent bool
}

// An entry is encoded as a byte with its database and these flags, then what the
// flags announce, and then its call's words.
const (
	entryDB     = engine.Databases - 1
	entryRESP3  = 1 << 4
	entryWatch  = 1 << 5 // twice the ID follows, plus 1 if the call starts the WATCH
	entryUser   = 1 << 6 // the grants and the client follow
	entryQueued = 1 << 7 // a count follows, and then the words of each queued call
)

// size returns about how long the entry is when it is encoded.
func (e *entry) size(c *call) int {
	size := wordsSize(c.args) + len(e.grants) + len(e.client)
	for i := range e.queued {
		size += wordsSize(e.queued[i].args)
	}
	return size
}

func wordsSize(words [][]byte) int {
	const lengthBytes = 4
	size := lengthBytes * (1 + len(words))
	for _, word := range words {
		size += len(word)
	}
	return size
}

func (e *entry) append(b []byte, c *call) []byte {
	head := int64(e.db) | entryRESP3*number.OneIf(e.resp3) | entryWatch*number.OneIf(e.watchID != 0) |
		entryUser*number.OneIf(e.grants != "") | entryQueued*number.OneIf(len(e.queued) > 0)
	b = append(slices.Grow(b, e.size(c)), byte(head))
	if e.watchID != 0 {
		b = binary.AppendUvarint(b, e.watchID<<1|uint64(number.OneIf(e.startsWatch)))
	}
	if e.grants != "" {
		b = wire.AppendBytes(wire.AppendBytes(b, e.grants), e.client)
	}
	if len(e.queued) > 0 {
		b = binary.AppendUvarint(b, uint64(len(e.queued)))
		for i := range e.queued {
			b = appendWords(b, e.queued[i].args)
		}
	}
	return appendWords(b, c.args)
}

func appendWords(b []byte, words [][]byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(words)))
	for _, word := range words {
		b = wire.AppendBytes(b, word)
	}
	return b
}

// A decoded is an entry and its call, as a leader has read them.
type decoded struct {
	entry
	call
	sentGrants []byte // in place of grants, which would have to be copied
	end        int    // in the request
}

// An entryReader reads entries. What it returns is good until it is reset.
type entryReader struct {
	words  [][]byte
	queued []call
}

func (d *entryReader) reset() { d.words, d.queued = d.words[:0], d.queued[:0] }

// read takes the next entry from r. The caller has to check r.Err.
func (d *entryReader) read(r *wire.Reader, p *parser, into *decoded) {
	head := r.Byte()
	*into = decoded{entry: entry{db: int(head & entryDB), resp3: head&entryRESP3 != 0}}
	if head&entryWatch != 0 {
		watch := r.Uint()
		into.watchID, into.startsWatch = watch>>1, watch&1 != 0
	}
	if head&entryUser != 0 {
		into.sentGrants, into.client = r.Bytes(), r.Bytes()
	}
	if head&entryQueued != 0 {
		first := len(d.queued)
		for range r.Count() {
			d.queued = append(d.queued, call{})
			d.readCall(r, p, &d.queued[len(d.queued)-1])
		}
		into.queued = d.queued[first:]
	}
	d.readCall(r, p, &into.call)
}

func (d *entryReader) readCall(r *wire.Reader, p *parser, into *call) {
	first := len(d.words)
	for range r.Count() {
		d.words = append(d.words, r.Bytes())
	}
	if len(d.words) == first {
		r.Fail()
		return
	}
	p.prepare(into, d.words[first:])
	if into.err == nil && into.cmd.route == toSession { // a peer of another version may route it otherwise
		into.err = errNotInClusterTransaction
	}
}
