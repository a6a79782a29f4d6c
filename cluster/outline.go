package cluster

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// Raft bounds what it reads from a log by the number of entries, whatever their size. For
// each shard it reads 32 for a follower that is behind, and queues thousands for the
// machine, which may be the whole log. So in place of a large entry it gets an outline: the
// entry without its data. The transport and the machine read the data when they need it.
const maxInlineBytes = 1 << 10

// An outlinedLog is a log as Raft sees it.
type outlinedLog struct {
	replicaLog
	appliedIndex func() uint64
}

func (l outlinedLog) GetLog(index uint64, log *raft.Log) error {
	err := l.replicaLog.GetLog(index, log)
	if errors.Is(err, raft.ErrLogNotFound) && l.followsInstalledSnapshot(index) {
		// Raft deleted its log for the snapshot, but still counts an old leader's entries past it
		// as its own. It takes no more until it has compared the first of those and found it wrong.
		// No leader has term 0, and an outline with no entry behind it is never sent or applied.
		*log = raft.Log{Index: index, Term: 0, Type: raft.LogCommand}
		return nil
	}
	if log.Type == raft.LogCommand && len(log.Data) > maxInlineBytes {
		log.Data = nil
	}
	return err
}

// followsInstalledSnapshot reports whether the log is empty, and index is the next that belongs in it.
func (l outlinedLog) followsInstalledSnapshot(index uint64) bool {
	last, err := l.LastIndex()
	return err == nil && last == 0 && index == l.appliedIndex()+1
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
