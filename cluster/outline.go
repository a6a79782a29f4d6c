package cluster

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// Raft bounds what it reads from a log by the number of entries, whatever their size. For
// each shard it reads 32 for a follower that is behind, and queues thousands for the
// machine, which may be the whole log. So in place of a large entry it gets an outline: the
// entry without its data. The transport and the machine read the data when they need it.
const maxInlineBytes = 1 << 10

// An outlinedLog is a log as Raft sees it.
type outlinedLog struct{ replicaLog }

func (l outlinedLog) GetLog(index uint64, log *raft.Log) error {
	err := l.replicaLog.GetLog(index, log)
	if log.Type == raft.LogCommand && len(log.Data) > maxInlineBytes {
		log.Data = nil
	}
	return err
}

// wholeEntry returns the entry of an outline, and any other entry as it is. It fails if
// the entry has since been deleted or replaced.
func wholeEntry(logs raft.LogStore, log *raft.Log) (*raft.Log, error) {
	if log.Type != raft.LogCommand || log.Data != nil {
		return log, nil
	}
	whole := new(raft.Log)
	if err := logs.GetLog(log.Index, whole); err != nil {
		return nil, fmt.Errorf("entry %d: %w", log.Index, err)
	}
	if whole.Term != log.Term {
		return nil, fmt.Errorf("entry %d has been replaced by another leader's", log.Index)
	}
	return whole, nil
}
