package cluster

import (
	"encoding/json"
	"slices"

	"github.com/hashicorp/raft"

	"rlserver/cluster/internal/logstore"
	"rlserver/internal/datadir"
)

// Format is the version of what a node stores. Package peer has the version of what nodes send each other.
const Format = 2

var (
	kind        = datadir.Kind{Database: datadir.OfNode, Format: Format, MemTableBytes: 8 << 20, SyncsOften: true}
	identityKey = []byte("identity")
)

// A store is a node's database: the logs of all its groups, and a few records of its own.
type store struct {
	*logstore.Store
	dir *datadir.Dir
}

func openStore(dir *datadir.Dir) (*store, error) {
	logs, err := logstore.Open(dir)
	return &store{logs, dir}, err
}

// set stores a record durably, as JSON.
func (s *store) set(key []byte, record any) {
	value, _ := json.Marshal(record) // records are plain structs
	s.Put(key, value)
}

func (s *store) get(key []byte, record any) (found bool, err error) {
	value, err := s.Get(key)
	if value != nil {
		err = json.Unmarshal(value, record)
	}
	if err != nil {
		return false, s.dir.Damaged(err)
	}
	return value != nil, nil
}

// A replicaLog is the raft.LogStore of a running replica. It upholds invariant 3 of
// package transport: a leader that is a quorum by itself gets no follower's reply
// for the transport to hold back, so it must wait for its own sync.
type replicaLog struct {
	*logstore.Log
	soleVoter func() bool
}

func (l replicaLog) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

func (l replicaLog) StoreLogs(logs []*raft.Log) error {
	err := l.Log.StoreLogs(logs)
	if l.soleVoter() || slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type == raft.LogConfiguration }) {
		l.Sync()
	}
	return err
}

// A replicaSnapshots upholds invariant 5 of package transport. A follower may apply
// entries that are durable only on the other nodes, and a snapshot of them that
// outlived its log in a crash would leave a gap.
type replicaSnapshots struct {
	raft.SnapshotStore
	log *logstore.Log
}

func (s replicaSnapshots) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, trans raft.Transport) (raft.SnapshotSink, error) {
	s.log.SyncThrough(index)
	return s.SnapshotStore.Create(version, index, term, configuration, configurationIndex, trans)
}
