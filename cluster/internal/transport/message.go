package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

type kind byte

// The kinds of request, and then of reply.
const (
	kindHeartbeat kind = iota
	kindAppend
	kindPreVote
	kindVote
	kindTimeoutNow
	kindSnapshot // its contents follow the message

	kindReply
	kindHeartbeatReply
	kindError // data is the reason
	kinds
)

func (k kind) isRequest() bool { return k < kindReply }

type flags byte

const (
	flagMore      flags = 1 << iota // more requests of the same round follow
	flagSuccess                     // or a vote is granted
	flagNoBackoff                   // raft.AppendEntriesResponse.NoRetryBackoff
	flagTransfer                    // raft.RequestVoteRequest.LeadershipTransfer
)

func flagIf(set bool, f flags) flags {
	if set {
		return f
	}
	return 0
}

// A route is a sender and a receiver in a group. It is never changed.
type route struct {
	group    byte
	from, to []byte // member IDs
}

// A message is any request or reply. Fields that its kind does not use are zero.
//
// It is encoded as its kind and flags; the number of its route, for a request or a
// heartbeat's reply; the integers, as varints; data, after its length; and the entries,
// after their count, each as its term, type and data. Each connection numbers its routes from
// zero, and spells one out after the first use of its number.
type message struct {
	kind  kind
	flags flags
	route *route
	id    uint64 // pairs a reply with its request
	term  uint64
	// index and logTerm are a place in the log: the one before the entries, a candidate's
	// or a follower's last, or a snapshot's last.
	index, logTerm uint64
	commit         uint64 // for a snapshot, the index of its configuration
	size           uint64 // of a snapshot's contents
	data           []byte // a snapshot's configuration, or an error
	entries        []*raft.Log
}

func (m *message) hasRoute() bool { return m.kind.isRequest() || m.kind == kindHeartbeatReply }

func (m *message) succeeded() bool { return m.flags&flagSuccess != 0 }

// lastIndex is the index through which a follower that accepts the request matches its leader.
func (m *message) lastIndex() uint64 { return m.index + uint64(len(m.entries)) }

func (m *message) entryBytes() (bytes int) {
	for _, entry := range m.entries {
		bytes += len(entry.Data)
	}
	return bytes
}

const (
	bufferBytes = 64 << 10

	maxRoutes      = 1 << 16 // a connection that has used them up is closed, and dialled again
	maxMemberBytes = 1 << 10
	maxEntries     = 1024    // Raft's own bound on MaxAppendEntries
	maxDataBytes   = 1 << 32 // Pebble's bound on a batch
)

// An encoder writes messages. An error in writing is returned by flush.
type encoder struct {
	out    *bufio.Writer
	routes map[*route]uint64
}

func newEncoder(w io.Writer) *encoder {
	return &encoder{bufio.NewWriterSize(w, bufferBytes), make(map[*route]uint64)}
}

func (e *encoder) flush() error { return e.out.Flush() }

func (e *encoder) encode(m *message) {
	e.uints(uint64(m.kind), uint64(m.flags))
	if m.hasRoute() {
		e.route(m.route)
	}
	e.uints(m.id, m.term, m.index, m.logTerm, m.commit, m.size)
	e.bytes(m.data)
	e.uints(uint64(len(m.entries)))
	for _, entry := range m.entries {
		e.uints(entry.Term, uint64(entry.Type))
		e.bytes(entry.Data)
	}
}

func (e *encoder) route(r *route) {
	if number, known := e.routes[r]; known {
		e.uints(number)
		return
	}
	number := uint64(len(e.routes))
	e.routes[r] = number
	e.uints(number, uint64(r.group))
	e.bytes(r.from)
	e.bytes(r.to)
}

func (e *encoder) uints(values ...uint64) {
	buffer := e.out.AvailableBuffer()
	for _, v := range values {
		buffer = binary.AppendUvarint(buffer, v)
	}
	_, _ = e.out.Write(buffer)
}

func (e *encoder) bytes(p []byte) {
	e.uints(uint64(len(p)))
	_, _ = e.out.Write(p)
}

var errMalformed = errors.New("malformed Raft message")

// A decoder reads messages. After its first error, every read yields zero.
type decoder struct {
	in     *bufio.Reader
	routes []*route
	err    error
}

func newDecoder(r io.Reader) *decoder { return &decoder{in: bufio.NewReaderSize(r, bufferBytes)} }

func (d *decoder) decode() (m message, err error) {
	m.kind, m.flags = kind(d.upTo(uint64(kinds-1))), flags(d.upTo(0xff))
	if m.hasRoute() {
		m.route = d.route()
	}
	m.id, m.term, m.index, m.logTerm, m.commit, m.size = d.uint(), d.uint(), d.uint(), d.uint(), d.uint(), d.uint()
	m.data = d.bytes(maxDataBytes)
	if count := d.upTo(maxEntries); count > 0 {
		entries := make([]raft.Log, count)
		m.entries = make([]*raft.Log, count)
		for i := range entries {
			entries[i] = raft.Log{
				Index: m.index + 1 + uint64(i), Term: d.uint(),
				Type: raft.LogType(d.upTo(uint64(raft.LogConfiguration))), Data: d.bytes(maxDataBytes),
			}
			m.entries[i] = &entries[i]
		}
	}
	return m, d.err
}

func (d *decoder) route() *route {
	known := uint64(len(d.routes))
	if number := d.upTo(min(known, maxRoutes-1)); number < known {
		return d.routes[number]
	}
	r := &route{group: byte(d.upTo(0xff)), from: d.bytes(maxMemberBytes), to: d.bytes(maxMemberBytes)}
	d.routes = append(d.routes, r)
	return r
}

func (d *decoder) uint() (v uint64) {
	if d.err == nil {
		v, d.err = binary.ReadUvarint(d.in)
	}
	if d.err != nil {
		return 0
	}
	return v
}

func (d *decoder) upTo(limit uint64) uint64 {
	v := d.uint()
	if v > limit {
		d.err = fmt.Errorf("%w: %d where at most %d is allowed", errMalformed, v, limit)
		return 0
	}
	return v
}

// bytes allocates a long string as it arrives, so that a wrong length costs little memory.
func (d *decoder) bytes(limit uint64) (p []byte) {
	const trustedBytes = 2 << 20
	for left := d.upTo(limit); left > 0 && d.err == nil; {
		have := len(p)
		step := int(min(left, uint64(max(have, trustedBytes))))
		p = slices.Grow(p, step)[:have+step]
		_, d.err = io.ReadFull(d.in, p[have:])
		left -= uint64(step)
	}
	return p
}
