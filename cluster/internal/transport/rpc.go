package transport

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

var errBusy = errors.New("the member has too many requests waiting")

// submit queues a request for Raft's main loop, and does not wait.
func (e *Endpoint) submit(request *message, snapshot io.Reader) (<-chan raft.RPCResponse, error) {
	command, responses := request.command(), make(chan raft.RPCResponse, 1)
	if entries, ok := command.(*raft.AppendEntriesRequest); ok {
		skipApplied(entries, e.replica.AppliedIndex())
	}
	select {
	case e.rpcs <- raft.RPC{Command: command, Reader: snapshot, RespChan: responses}:
		return responses, nil
	default:
		return nil, errBusy
	}
}

// handle returns Raft's reply to a request.
func (e *Endpoint) handle(request *message, snapshot io.Reader) message {
	responses, err := e.submit(request, snapshot)
	if err != nil {
		return errorReply(err)
	}
	select {
	case response := <-responses:
		return replyOf(response)
	case <-e.ctx.Done():
		return errorReply(raft.ErrTransportShutdown)
	}
}

// command returns a request as Raft takes it.
func (m *message) command() any {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: m.route.from, Addr: m.route.from}
	switch m.kind {
	case kindPreVote:
		return &raft.RequestPreVoteRequest{RPCHeader: header, Term: m.term, LastLogIndex: m.index, LastLogTerm: m.logTerm}
	case kindVote:
		return &raft.RequestVoteRequest{
			RPCHeader: header, Term: m.term, LastLogIndex: m.index, LastLogTerm: m.logTerm, LeadershipTransfer: m.flags&flagTransfer != 0,
		}
	case kindTimeoutNow:
		return &raft.TimeoutNowRequest{RPCHeader: header}
	case kindSnapshot:
		return &raft.InstallSnapshotRequest{
			RPCHeader: header, SnapshotVersion: raft.SnapshotVersionMax, Term: m.term, LastLogIndex: m.index, LastLogTerm: m.logTerm,
			Configuration: m.data, ConfigurationIndex: m.commit, Size: int64(m.size),
		}
	default:
		return &raft.AppendEntriesRequest{
			RPCHeader: header, Term: m.term, PrevLogEntry: m.index, PrevLogTerm: m.logTerm, Entries: m.entries, LeaderCommitIndex: m.commit,
		}
	}
}

func replyOf(response raft.RPCResponse) message {
	if response.Error != nil {
		return errorReply(response.Error)
	}
	reply := message{kind: kindReply}
	switch r := response.Response.(type) {
	case *raft.AppendEntriesResponse:
		reply.term, reply.index, reply.flags = r.Term, r.LastLog, flagIf(r.Success, flagSuccess)|flagIf(r.NoRetryBackoff, flagNoBackoff)
	case *raft.RequestPreVoteResponse:
		reply.term, reply.flags = r.Term, flagIf(r.Granted, flagSuccess)
	case *raft.RequestVoteResponse:
		reply.term, reply.flags = r.Term, flagIf(r.Granted, flagSuccess)
	case *raft.InstallSnapshotResponse:
		reply.term, reply.flags = r.Term, flagIf(r.Success, flagSuccess)
	}
	return reply
}

func errorReply(err error) message { return message{kind: kindError, data: []byte(err.Error())} }
