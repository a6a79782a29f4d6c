package transport

import (
	"bytes"
	"io"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sampleMessages() []message {
	a, b := &route{7, []byte("a"), []byte("b")}, &route{255, []byte("a"), []byte("c")}
	return []message{
		{kind: kindAppend, flags: flagMore, route: a, id: 1, term: 2, index: 3, logTerm: 1, commit: 2, entries: []*raft.Log{
			{Index: 4, Term: 2, Data: []byte("data")}, {Index: 5, Term: 2, Type: raft.LogBarrier},
		}},
		{kind: kindSnapshot, route: b, term: 1 << 63, size: 9, data: []byte("configuration")},
		{kind: kindHeartbeat, route: a, term: 2},
		{kind: kindReply, flags: flagSuccess, id: 1},
		{kind: kindError, data: []byte("why")},
	}
}

func encodeAll(tb testing.TB, messages []message) []byte {
	tb.Helper()
	var stream bytes.Buffer
	out := newEncoder(&stream)
	for i := range messages {
		out.encode(&messages[i])
	}
	require.NoError(tb, out.flush())
	return stream.Bytes()
}

func decodeAll(stream []byte) (messages []message, err error) {
	for in := newDecoder(bytes.NewReader(stream)); ; {
		m, err := in.decode()
		if err != nil {
			return messages, err
		}
		messages = append(messages, m)
	}
}

func TestMessagesSurviveEncoding(t *testing.T) {
	want := append(sampleMessages(), message{kind: kindError, data: bytes.Repeat([]byte("long"), 2<<20)})
	got, err := decodeAll(encodeAll(t, want))
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, want, got)
}

func TestAMessageThatIsCutShortIsNotDelivered(t *testing.T) {
	stream := encodeAll(t, sampleMessages()[:1])
	for length := range stream {
		got, _ := decodeAll(stream[:length])
		require.Empty(t, got, "%d bytes", length)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(encodeAll(f, sampleMessages()))
	f.Add([]byte("\x08\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		messages, _ := decodeAll(stream)
		for _, m := range messages {
			if m.kind.isRequest() {
				require.NotNil(t, m.command())
			}
		}
		again, err := decodeAll(encodeAll(t, messages))
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, messages, again)
	})
}
