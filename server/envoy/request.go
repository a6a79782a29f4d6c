package envoy

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"rlserver/internal/limiter"
	"rlserver/server/envoy/tree"
)

// A call with more than these is refused.
const (
	maxDescriptors = limiter.MaxMixedParts
	maxEntries     = 16 * maxDescriptors
)

var errMalformed = errors.New("the request is not a RateLimitRequest")

// A request is Envoy's RateLimitRequest. It refers to the bytes that it was parsed from.
//
// The generated type will not do. It rejects a value that is not UTF-8, which any
// client can put in a header, and Envoy admits a request whose call fails.
type request struct {
	domain      []byte
	descriptors []descriptor
	hits        uint32
	// tooLarge is set if descriptors or entries were left out.
	tooLarge bool

	entries []tree.Entry // those of all the descriptors
}

type descriptor struct {
	entries []tree.Entry
	// override is as it was sent, so its unit may be invalid and its multiplier zero.
	override tree.Rate
	hits     uint64
	hasHits  bool
	negative bool
}

// A field is one field of a protobuf message, which is a number or has bytes.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
}

// The tag of a field is its number, shifted, with its wire type.
const (
	tagShift   = 3
	withNumber = uint64(protowire.VarintType)
	withBytes  = uint64(protowire.BytesType)
)

// A reader goes through the fields of a message.
type reader struct {
	field
	rest []byte
	// malformed is shared with the readers of the messages around this one.
	malformed *bool
}

// next reads a field, and reports whether there was one.
func (r *reader) next() bool {
	if len(r.rest) == 0 {
		return false
	}
	number, wireType, size := protowire.ConsumeTag(r.rest)
	if size >= 0 {
		r.tag, r.rest = protowire.EncodeTag(number, wireType), r.rest[size:]
		switch wireType {
		case protowire.VarintType:
			r.number, size = protowire.ConsumeVarint(r.rest)
		case protowire.BytesType:
			r.bytes, size = protowire.ConsumeBytes(r.rest)
		default:
			size = protowire.ConsumeFieldValue(number, wireType, r.rest)
		}
	}
	if size < 0 {
		*r.malformed = true
		return false
	}
	r.rest = r.rest[size:]
	return true
}

// message returns a reader of the current field's bytes.
func (r *reader) message() reader { return reader{rest: r.bytes, malformed: r.malformed} }

// wrapped returns the number in a UInt32Value or UInt64Value, or old if it has none.
func (r *reader) wrapped(old uint64) uint64 {
	for m := r.message(); m.next(); {
		if m.tag == 1<<tagShift|withNumber {
			old = m.number
		}
	}
	return old
}

// parse reuses the memory of q.
func (q *request) parse(encoded []byte) error {
	*q = request{descriptors: q.descriptors[:0], entries: q.entries[:0]}
	var malformed bool
	for m := (reader{rest: encoded, malformed: &malformed}); m.next(); {
		switch m.tag {
		case 1<<tagShift | withBytes:
			q.domain = m.bytes
		case 2<<tagShift | withBytes:
			q.parseDescriptor(m.message())
		case 3<<tagShift | withNumber:
			q.hits = uint32(m.number)
		}
	}
	if malformed {
		return errMalformed
	}
	return nil
}

func (q *request) parseDescriptor(m reader) {
	if len(q.descriptors) == maxDescriptors {
		q.tooLarge = true
		return
	}
	var d descriptor
	first := len(q.entries)
	for m.next() {
		switch m.tag {
		case 1<<tagShift | withBytes:
			q.parseEntry(m.message())
		case 2<<tagShift | withBytes:
			d.parseOverride(m.message())
		case 3<<tagShift | withBytes:
			d.hits, d.hasHits = m.wrapped(d.hits), true
		case 4<<tagShift | withNumber:
			d.negative = m.number != 0
		}
	}
	d.entries = q.entries[first:]
	q.descriptors = append(q.descriptors, d)
}

func (q *request) parseEntry(m reader) {
	if len(q.entries) == maxEntries {
		q.tooLarge = true
		return
	}
	var e tree.Entry
	for m.next() {
		switch m.tag {
		case 1<<tagShift | withBytes:
			e.Key = m.bytes
		case 2<<tagShift | withBytes:
			e.Value = m.bytes
		}
	}
	q.entries = append(q.entries, e)
}

func (d *descriptor) parseOverride(m reader) {
	for m.next() {
		switch m.tag {
		case 1<<tagShift | withNumber:
			d.override.Requests = uint32(m.number)
		case 2<<tagShift | withNumber:
			d.override.Unit = tree.Unit(m.number)
		case 3<<tagShift | withBytes:
			d.override.Multiplier = uint32(m.wrapped(uint64(d.override.Multiplier)))
		}
	}
}
