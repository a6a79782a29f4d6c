package forward

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/budget"
	"rlserver/internal/keyspace"
	"rlserver/internal/wire"
)

// A scriptedConn delivers some bytes and then ends. It discards what is written.
type scriptedConn struct {
	net.Conn
	in io.Reader
}

func (c scriptedConn) Read(p []byte) (int, error) { return c.in.Read(p) }
func (scriptedConn) Write(p []byte) (int, error)  { return len(p), nil }
func (scriptedConn) Close() error                 { return nil }
func (scriptedConn) RemoteAddr() net.Addr         { return nil }

func frameOf(kind frameType, id uint64, body []byte) []byte {
	frame := append(startFrame(nil), body...)
	header{len(body), kind, id}.put(frame)
	return frame
}

// deliver returns a connection that delivers a stream, with no length in it over 16 MiB.
// A peer is authenticated, so a reader makes room for whatever length it gives.
func deliver(stream []byte) scriptedConn {
	stream = bytes.Clone(stream)
	for rest := stream; len(rest) >= headerBytes; {
		rest[3] = 0
		h, _ := newFrameConn(scriptedConn{in: bytes.NewReader(rest[:headerBytes])}).readHeader()
		if h.kind > responseFrame {
			h.length = 0
		}
		rest = rest[min(len(rest), headerBytes+h.length):]
	}
	return scriptedConn{in: bytes.NewReader(stream)}
}

func TestAFrameOverTheLimitIsRefusedUnread(t *testing.T) {
	frame := startFrame(nil)
	header{maxFrameBytes + 1, requestFrame, 1}.put(frame)
	_, err := newFrameConn(scriptedConn{in: bytes.NewReader(frame)}).readHeader()
	assert.ErrorIs(t, err, wire.ErrMalformed)
}

// Whatever a leader is sent, it ends with the connection, and gives back all its memory.
func FuzzRequests(f *testing.F) {
	cluster := newFixture(f, 1)
	leader, _ := cluster.ends()
	for _, padding := range []int{0, 2 * largeBytes} {
		request := appendSized([]byte{0, byte(keyspace.Commands)}, cluster.newJob("a", padding).AppendRequest)
		f.Add(bytes.Join([][]byte{frameOf(requestFrame, 1, request), frameOf(pingFrame, 0, nil), frameOf(acceptFrame, 1, nil)}, nil))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		k := New(leader.node, nil, budget.NewPool(nil))
		k.handlers = leader.handlers
		k.ServeForwarded(deliver(stream))
		require.Zero(t, k.memory.Used())
	})
}

// Whatever a link is sent, each job that it had under way gets one outcome.
func FuzzResponses(f *testing.F) {
	response := wire.AppendBytes([]byte{byte(committed)}, "a")
	offer := startFrame(nil)
	header{len(response), offerFrame, 1}.put(offer)
	f.Add(frameOf(responseFrame, 1, response))
	f.Add(bytes.Join([][]byte{frameOf(pingFrame, 0, nil), offer, frameOf(responseFrame, 1, response)}, nil))
	f.Fuzz(func(t *testing.T, stream []byte) {
		l := &link{keyspace: New(nil, nil, nil), conn: newFrameConn(deliver(stream)), cancel: func() {}}
		r, j := newRequest(l), new(testJob)
		r.id, r.tasks, l.pending = 1, []*keyspace.Task{{Job: j}}, map[uint64]*request{1: r}
		require.Error(t, l.read())
		l.fail()

		memory := budget.NewPool(nil).NewAccount(func() {}).NewClaim()
		r.await(&memory)
		require.Len(t, r.outcomes, 1)
		require.Empty(t, r.events)
		require.Equal(t, r.outcomes[0] == committed, j.reply != nil)
	})
}
