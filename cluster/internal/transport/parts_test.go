package transport

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An outliningReplica has entries of half a part each, and gives up on a call at its first failure.
type outliningReplica struct{ *testReplica }

func (outliningReplica) Whole(entry *raft.Log) (*raft.Log, error) {
	return &raft.Log{Index: entry.Index, Term: entry.Term, Data: make([]byte, partBytes/2)}, nil
}

func (outliningReplica) TransferStuck() bool { return true }

func TestAFollowerThatIsBehindGetsItsEntriesInParts(t *testing.T) {
	nodes := newNodes(t, "a", "b")
	leader, follower := nodes[0].Open(0, "a", outliningReplica{&testReplica{Log: nodes[0].store.Log(0)}}), nodes[1].open(0)
	request := raft.AppendEntriesRequest{Term: 20, PrevLogEntry: 4, PrevLogTerm: 4, LeaderCommitIndex: 100}
	for index := uint64(5); index <= 9; index++ {
		request.Entries = append(request.Entries, &raft.Log{Index: index, Term: index})
	}
	var response raft.AppendEntriesResponse
	done := make(chan error, 1)
	call := func() { done <- leader.AppendEntries("b", "", &request, &response) }
	expect := func(after, entries uint64) raft.RPC {
		t.Helper()
		for {
			rpc := receive(t, follower)
			part := rpc.Command.(*raft.AppendEntriesRequest)
			if len(part.Entries) == 0 { // a heartbeat
				accept(rpc)
				continue
			}
			require.Len(t, part.Entries, int(entries))
			assert.Equal(t, []uint64{after, after, after + entries}, []uint64{part.PrevLogEntry, part.PrevLogTerm, part.LeaderCommitIndex})
			assert.Len(t, part.Entries[0].Data, partBytes/2)
			return rpc
		}
	}

	go call()
	accept(expect(4, 2))
	rpc := expect(6, 2)
	rpc.Respond(&raft.AppendEntriesResponse{Term: 20, LastLog: 3}, nil)
	require.NoError(t, <-done)
	assert.False(t, response.Success, "one part was refused")

	go call()
	accept(expect(4, 2))
	rpc = expect(6, 2)
	rpc.Respond(nil, errors.New("it is busy"))
	require.Error(t, <-done)

	go call()
	accept(expect(4, 2))
	accept(expect(6, 2))
	accept(expect(8, 1))
	require.NoError(t, <-done)
	assert.True(t, response.Success)
}
