// Package resp turns bytes into commands and replies into bytes, in versions 2
// and 3 of the Redis protocol. It does no I/O. redcon is the codec; this package
// adds the bounds that redcon lacks, and the types that version 3 added.
package resp

import (
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"rlserver/internal/budget"
)

const (
	minBufferBytes = 256
	// keptBufferBytes is the largest buffer that is kept between batches.
	keptBufferBytes = 128 << 10
	// leanBufferBytes is the same, while memory is tight.
	leanBufferBytes = 4 << 10
	// maxBatchBytes is how far a buffer grows only to take in more commands.
	maxBatchBytes = 32 << 10
	// keptWords is the most words that there is room for between batches.
	keptWords = 1 << 10
	// leanWords is the same, while memory is tight. It is enough for a batch of decisions.
	leanWords = 1 << 8
	// wordBytes is what a word takes beside its text: a slice here, and a key in the session.
	wordBytes = 64
)

// A Reader splits a stream into commands. Its buffer grows with the bytes that
// arrive, never with the lengths that they claim. The zero value is ready.
type Reader struct {
	buf   []byte // buf[start:] has not been returned yet
	start int
	frame frameCheck
	args  [][]byte

	// Memory covers the buffer, and the words of a command that has many.
	Memory budget.Claim
}

// Space returns the buffer to read the stream into. Call it once Next has no
// more commands; it overwrites those that Next has returned. If the command that
// is arriving needs more memory than there is, Space waits for some.
func (r *Reader) Space() ([]byte, error) {
	pending := r.buf[r.start:]
	tight := cap(r.buf) >= leanBufferBytes && r.Memory.Tight()
	size, err := r.nextSize(len(pending), tight)
	if err != nil {
		return nil, err
	}
	if size != cap(r.buf) {
		r.buf, r.args = append(make([]byte, 0, size), pending...), nil
	} else if r.start > 0 {
		r.buf = append(r.buf[:0], pending...)
	}
	if r.hasManyWords() {
		r.args = nil
	}
	r.Memory.Set(size + max(0, cap(r.args)-leanWords)*wordBytes)
	r.start = 0
	if tight { // so that little is left over after a large command, and the buffer can shrink
		size = min(size, len(r.buf)+maxBatchBytes)
	}
	return r.buf[len(r.buf):size], nil
}

// nextSize returns the size for a buffer that holds this many bytes of a partial command.
func (r *Reader) nextSize(pending int, tight bool) (int, error) {
	size := cap(r.buf)
	switch filled := len(r.buf) == size; {
	case tight && pending < leanBufferBytes/2:
		return leanBufferBytes, nil
	case filled && pending > size/2:
		size = max(minBufferBytes, size+1, min(2*size, r.Memory.Most()))
		return size, r.Memory.Await(size)
	case filled && size < maxBatchBytes && r.Memory.TrySet(max(minBufferBytes, 2*size)):
		return r.Memory.Bytes(), nil
	case size > keptBufferBytes && pending < maxBatchBytes:
		return maxBatchBytes, nil
	}
	return size, nil
}

// Fill says that n bytes were read into Space.
func (r *Reader) Fill(n int) { r.buf = r.buf[:len(r.buf)+n] }

// Oversized reports whether a large command has made r grow. It shrinks again by
// itself, but only the caller can let go of the words that point into it.
func (r *Reader) Oversized() bool { return cap(r.buf) > keptBufferBytes || r.hasManyWords() }

func (r *Reader) hasManyWords() bool {
	return cap(r.args) > leanWords && (cap(r.args) > keptWords || r.Memory.Tight())
}

// Partial reports whether there are bytes that Next has not returned.
func (r *Reader) Partial() bool { return r.start < len(r.buf) }

// Done says that the commands returned so far are no longer in use.
func (r *Reader) Done() { r.args = r.args[:0] }

// Next returns the words of the next command, or none if more input is needed.
// They are good until Done or Space, and must not be changed.
// It may wait for the memory of a command with many words. Any error but one from
// that wait is a [ProtocolError].
func (r *Reader) Next(limits *Limits) ([][]byte, error) {
	if first := len(r.args); r.frame.checked == 0 {
		count, length := splitShort(r.buf[r.start:], r.args[first:cap(r.args)])
		if count > 0 && count <= limits.Args && length <= limits.CommandBytes {
			r.args, r.start = r.args[:first+count], r.start+length
			return r.args[first:], nil
		}
	}
	return r.nextOfAnyForm(limits)
}

func (r *Reader) nextOfAnyForm(limits *Limits) ([][]byte, error) {
	for r.Partial() {
		rest := r.buf[r.start:]
		length, count, err := r.frame.measure(rest, limits)
		if length == 0 {
			return nil, err
		}
		r.start += length

		frame := rest[:length]
		if frame[0] != '*' {
			if frame, err = cleanInline(frame); err != nil {
				return nil, err
			}
		} else if count == 0 {
			continue
		}
		first := len(r.args)
		if err := r.claimWords(first + count); err != nil {
			return nil, err
		}
		r.args = slices.Grow(r.args, count)
		_, args, _, _, err := redcon.ReadNextCommand(frame, r.args[first:])
		if err != nil {
			return nil, ProtocolError(strings.TrimPrefix(err.Error(), "Protocol error: "))
		}
		r.args = r.args[:first+count]
		if len(args) > 0 { // else a blank line
			return args, nil
		}
	}
	return nil, nil
}

// claimWords waits for the memory of this many words, until the next Space. Short
// words take ten times their length in the stream.
func (r *Reader) claimWords(words int) error {
	if words <= keptWords {
		return nil
	}
	return r.Memory.Await(max(r.Memory.Bytes(), min(cap(r.buf)+words*wordBytes, r.Memory.Most())))
}
