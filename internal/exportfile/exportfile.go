// Package exportfile is the format of what rlserver export writes: a header, the
// engine's chunks, and an end. docs/storage.md describes it.
//
// Each checksum covers everything before it. So a Reader returns a chunk only if
// the stream is intact up to there, and io.EOF only if all of it is.
package exportfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"
)

const magic = "rlserver export\n"

// Version is that of the streams which this build writes. It rises with the format
// of the engine's records, as well as with any change here.
const Version = 1

// The ways in which a Reader refuses a stream.
var (
	ErrNotAnExport = errors.New("this is not a file that rlserver export wrote")
	ErrNewer       = errors.New("a newer rlserver wrote this file: import it with that one")
	ErrCut         = errors.New("the file is cut short: its export failed, or it was not copied in whole")
	ErrDamaged     = errors.New("the file is damaged")
)

// A Writer writes a stream. It keeps its first error.
type Writer struct {
	out *bufio.Writer
	sum *xxh3.Hasher
}

// NewWriter starts a stream of about this many keys.
func NewWriter(out io.Writer, keys int64) *Writer {
	w := &Writer{bufio.NewWriter(out), xxh3.New()}
	_ = w.writeChecked(binary.BigEndian.AppendUint64([]byte(magic), Version)) // the next write reports it
	_ = w.writeNumber(uint64(keys))
	return w
}

// Write adds a chunk, which must not be empty.
func (w *Writer) Write(chunk []byte) error {
	_ = w.writeNumber(uint64(len(chunk))) // the next write reports it
	return w.writeChecked(chunk)
}

// End marks the stream as whole. A stream that lacks it is refused.
func (w *Writer) End() error {
	_ = w.writeNumber(0) // Flush reports it
	return w.out.Flush()
}

func (w *Writer) writeNumber(n uint64) error {
	return w.writeChecked(binary.BigEndian.AppendUint64(nil, n))
}

func (w *Writer) writeChecked(b []byte) error {
	_, _ = w.sum.Write(b) // a hash never fails
	_, _ = w.out.Write(b) // the next write reports it
	_, err := w.out.Write(w.sum.Sum(nil))
	return err
}

// A Reader reads a stream.
type Reader struct {
	// Keys is about how many keys the stream has.
	Keys int64

	in     *bufio.Reader
	sum    *xxh3.Hasher
	buf    bytes.Buffer
	offset int64
}

const numberBytes = 8

// NewReader reads the header of a stream.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in), sum: xxh3.New()}
	if start, _ := r.in.Peek(len(magic)); !bytes.HasPrefix([]byte(magic), start) { // the next read reports any error
		return nil, ErrNotAnExport
	}
	header, err := r.readChecked(int64(len(magic) + numberBytes))
	if err != nil {
		return nil, err
	}
	if binary.BigEndian.Uint64(header[len(magic):]) > Version {
		return nil, ErrNewer
	}
	r.Keys, err = r.readNumber()
	return r, err
}

// Next returns the next chunk, which is good until the next call. After the last
// one of a whole stream it returns io.EOF.
func (r *Reader) Next() ([]byte, error) {
	length, err := r.readNumber()
	if err != nil {
		return nil, err
	}
	if length > 0 {
		return r.readChecked(length)
	}
	if _, err := r.in.Peek(1); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w: it goes on after its end, at byte %d", ErrDamaged, r.offset)
}

func (r *Reader) readNumber() (int64, error) {
	b, err := r.readChecked(numberBytes)
	if err != nil {
		return 0, err
	}
	n := binary.BigEndian.Uint64(b)
	if n >= 1<<62 {
		return 0, ErrDamaged
	}
	return int64(n), nil
}

// readChecked takes memory only as bytes arrive, whatever length it is asked for.
func (r *Reader) readChecked(length int64) ([]byte, error) {
	r.buf.Reset()
	n, err := io.CopyN(&r.buf, r.in, length+numberBytes)
	if r.offset += n; errors.Is(err, io.EOF) {
		return nil, ErrCut
	} else if err != nil {
		return nil, err
	}
	b := r.buf.Next(int(length))
	_, _ = r.sum.Write(b) // a hash never fails
	if r.sum.Sum64() != binary.BigEndian.Uint64(r.buf.Bytes()) {
		return nil, fmt.Errorf("%w between bytes %d and %d", ErrDamaged, r.offset-n, r.offset)
	}
	return b, nil
}

// Check reads all of a stream, and returns nil if it is whole.
func Check(in io.Reader) error {
	r, err := NewReader(in)
	for err == nil {
		_, err = r.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
