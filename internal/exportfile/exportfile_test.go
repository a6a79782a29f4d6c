package exportfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"
)

var chunks = []string{"first", "again", strings.Repeat("third\r\n", 40)}

func write(tb testing.TB, keys int64, chunks ...string) []byte {
	tb.Helper()
	var stream bytes.Buffer
	w := NewWriter(&stream, keys)
	for _, chunk := range chunks {
		require.NoError(tb, w.Write([]byte(chunk)))
	}
	require.NoError(tb, w.End())
	return stream.Bytes()
}

// read returns the chunks that come before the end or an error.
func read(stream []byte) (keys int64, chunks []string, err error) {
	r, err := NewReader(iotest.HalfReader(bytes.NewReader(stream)))
	for err == nil {
		var chunk []byte
		if chunk, err = r.Next(); err == nil {
			chunks = append(chunks, string(chunk))
		}
	}
	if errors.Is(err, io.EOF) {
		return r.Keys, chunks, nil
	}
	return 0, chunks, err
}

func TestReadsWhatWasWritten(t *testing.T) {
	keys, got, err := read(write(t, 7, chunks...))
	require.NoError(t, err)
	assert.Equal(t, int64(7), keys)
	assert.Equal(t, chunks, got)
}

func TestEveryTruncationIsRefused(t *testing.T) {
	stream := write(t, 7, chunks...)
	for length := range stream {
		assert.ErrorIs(t, Check(bytes.NewReader(stream[:length])), ErrCut, length)
	}
}

func TestEveryFlippedBitIsRefusedBeforeItsChunkIsReturned(t *testing.T) {
	stream := write(t, 7, chunks...)
	for bit := range 8 * len(stream) {
		damaged := slices.Clone(stream)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, got, err := read(damaged)
		require.Error(t, err, bit)
		require.True(t, slices.Equal(chunks[:len(got)], got), bit)
	}
}

func TestChunksCannotBeDroppedSwappedOrAdded(t *testing.T) {
	const header, frame = 48, 24 + len("first")
	s := write(t, 7, chunks...)
	first, second, rest := s[header:header+frame], s[header+frame:header+2*frame], s[header+2*frame:]
	require.Equal(t, s, slices.Concat(s[:header], first, second, rest))
	for name, stream := range map[string][]byte{
		"dropped":    slices.Concat(s[:header], first, rest),
		"swapped":    slices.Concat(s[:header], second, first, rest),
		"repeated":   slices.Concat(s[:header], first, first, second, rest),
		"two joined": slices.Concat(s, s),
	} {
		assert.ErrorIs(t, Check(bytes.NewReader(stream)), ErrDamaged, name)
	}
}

func TestOtherFilesAreNamedAsSuch(t *testing.T) {
	assert.ErrorIs(t, Check(strings.NewReader("REDIS0011")), ErrNotAnExport)
	newer := binary.BigEndian.AppendUint64([]byte(magic), Version+1)
	assert.ErrorIs(t, Check(bytes.NewReader(binary.BigEndian.AppendUint64(newer, xxh3.Hash(newer)))), ErrNewer)
}

func TestErrorsOfTheMediumAreReported(t *testing.T) {
	stream := write(t, 7, chunks...)
	assert.ErrorIs(t, Check(io.MultiReader(bytes.NewReader(stream), iotest.ErrReader(os.ErrClosed))), os.ErrClosed)
	assert.ErrorIs(t, Check(iotest.ErrReader(os.ErrClosed)), os.ErrClosed)

	pipeOut, pipeIn := io.Pipe()
	require.NoError(t, pipeOut.Close())
	assert.ErrorIs(t, NewWriter(pipeIn, 0).End(), io.ErrClosedPipe)
}

// Whatever is accepted is exactly what a Writer makes of its chunks.
func FuzzReader(f *testing.F) {
	f.Add(write(f, 7, chunks...))
	f.Add(write(f, 0))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if keys, chunks, err := read(stream); err == nil {
			assert.Equal(t, stream, write(t, keys, chunks...))
		}
	})
}
