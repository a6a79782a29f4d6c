package engine

import (
	"slices"
	"time"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/store"
)

// Changes leave the engine as chunks, which are runs of records. These are what
// a record starts with. docs/storage.md has the rest; none of it may change
// without a new format version.
const (
	opSelect = iota // db: for the records that follow in this chunk, which starts at 0
	opFlush         // db
	opTime          // steady time: the stamp of format 1
	opDelete        // key
	opValue         // key, type, deadline, bytes
	opObject        // key, type, deadline, all of a large value
	opPatch         // key, type, deadline, what has changed in a large value
	opStamp         // the fields of a stamp: no change so far was made later

	opCount
)

func appendOp(b []byte, op byte, n int64) []byte { return codec.AppendInt(append(b, op), n) }

func appendStamp(b []byte, s stamp) []byte {
	b = append(b, opStamp)
	for _, n := range [...]int64{s.nanos, s.timeline, s.boot, int64(s.elapsed), zigzag(s.skewMs), zigzag(s.oldSkewMs), int64(s.uncounted)} {
		b = codec.AppendInt(b, n)
	}
	return b
}

func readStamp(r *codec.Reader) stamp {
	return stamp{
		nanos: r.Int(), timeline: r.Int(), boot: r.Int(), elapsed: time.Duration(r.Int()),
		skewMs: unzigzag(r.Int()), oldSkewMs: unzigzag(r.Int()), uncounted: time.Duration(r.Int()),
	}
}

// zigzag makes a small negative number as short as a positive one.
func zigzag(n int64) int64   { return n<<1 ^ n>>63 }
func unzigzag(n int64) int64 { return int64(uint64(n)>>1) ^ -(n & 1) }

// appendEntry appends the record of a key that has changed.
func appendEntry(b []byte, t *store.Table, e store.Entry, fresh bool) []byte {
	op, object, deadline := byte(opValue), t.Object(e), e.Deadline()
	if object != nil {
		if op = opPatch; fresh {
			op, b = opObject, slices.Grow(b, object.Size())
		}
	}
	if deadline == store.NoDeadline {
		deadline = 0
	}
	b = codec.AppendInt(append(codec.AppendBytes(append(b, op), e.Key()), byte(e.Kind())), deadline)
	if object == nil {
		return codec.AppendBytes(b, e.Value())
	}
	return codec.AppendWith(b, func(b []byte) []byte { return object.Save(b, fresh) })
}

// A record is one change, as it is read back.
type record struct {
	op       int
	number   int64 // a database or a deadline
	kind     Type
	key      Key
	contents []byte
	stamp    stamp
}

func (rec *record) read(r *codec.Reader) {
	switch rec.op = r.Below(opCount); rec.op {
	case opSelect, opFlush:
		rec.number = int64(r.Below(allDatabases))
	case opTime:
		rec.stamp = stamp{nanos: r.Int()}
	case opStamp:
		rec.stamp = readStamp(r)
	case opDelete:
		rec.key = KeyOf(r.Bytes())
	default:
		rec.key, rec.kind = KeyOf(r.Bytes()), Type(r.Below(len(typeNames)))
		if rec.number, rec.contents = r.Int(), r.Bytes(); rec.number == 0 {
			rec.number = store.NoDeadline
		}
		if rec.kind == None || len(rec.key.name) > MaxKeyBytes || rec.op == opValue && len(rec.contents) > store.MaxValueBytes {
			r.Fail()
		}
	}
}
