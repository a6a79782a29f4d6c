package service

import (
	"math"
	"slices"
	"time"

	"rlserver/engine"
	"rlserver/internal/acl"
)

const (
	// topKeysPerNode is more than a page lists, since a key whose leader has changed
	// has part of its count on each of two nodes.
	topKeysPerNode = 30

	// A server that is at a limit goes a little below it from moment to moment. It
	// still counts as full for this long after it turned work away.
	fullFor = 5 * time.Second
	// A client that sends what the server cannot run may do so only now and then.
	// It is reported for this long after the last time.
	badCommandFor = time.Minute
)

// A NodeStatus is what one process adds to an Overview. It travels between nodes as
// JSON, so its errors are text, and empty when there is none.
type NodeStatus struct {
	RunID, Version string
	Uptime         time.Duration
	// Counts are since the process started.
	Counts Traffic

	// ShardKeys is as in Status, and Databases has the numbers of those that hold keys.
	ShardKeys, Databases []int
	Memory               MemoryStatus
	Clients              ClientsStatus

	NotReady, DiskErr, BackupErr string
	// FileErrs is by kind of file, and has only those that did not reload.
	FileErrs          map[string]string
	ClockDoubt        time.Duration
	CertificateExpiry time.Time
	// UnknownCommands and CrossSlot are about the last minute.
	UnknownCommands []string
	CrossSlot       bool

	// The rest is about the last engine.TopMinutes. Rules is by pattern, and has
	// every rule that this process has ever decided under.
	Refused, WouldRefuse []TopKey
	Rules                map[string]engine.Outcomes
}

// A MemoryStatus is in bytes. Used and Max are about keys, and Process is the cap
// of which Max is a share.
type MemoryStatus struct {
	Used, Max, Process int64
	Full               bool
	RefusedCalls       int64
}

// A ClientsStatus counts connections. Full is set while new ones are turned away.
type ClientsStatus struct {
	Open, Max int
	Full      bool
	Rejected  int64
}

// A TopKey is an engine.KeyCount that survives JSON, which would corrupt a string that is not UTF-8.
type TopKey struct {
	Key   []byte
	Count int64
}

// nodeStatus describes this process. It names only keys that match one of the patterns.
func (s *Service) nodeStatus(status *Status, keyPatterns [][]byte) *NodeStatus {
	now, history := time.Now(), &s.monitor.history
	s.sample(now)
	within := func(last time.Duration, kind eventKind) []string { return history.since(kind, now.Add(-last)) }
	shown := acl.KeyFilter(keyPatterns)
	node := &NodeStatus{
		RunID: s.runID, Version: status.Version, Uptime: status.Uptime, Counts: countsOf(status), ShardKeys: status.ShardKeys,
		Memory: MemoryStatus{
			Used: int64(status.Keys.Bytes), Max: status.MaxMemory, Process: status.ProcessMemory,
			Full: status.MemoryFull || within(fullFor, outOfMemory) != nil, RefusedCalls: status.OutOfMemory,
		},
		Clients: ClientsStatus{
			Open: status.Clients, Max: status.MaxClients,
			Full: status.Clients >= status.MaxClients || within(fullFor, clientRejected) != nil, Rejected: status.Rejected,
		},
		NotReady: textOf(status.NotReady), DiskErr: textOf(s.diskErr(status)), BackupErr: textOf(status.Backup.SaveErr),
		FileErrs: fileErrsOf(status), ClockDoubt: status.ClockDoubt, CertificateExpiry: status.CertificateExpiry,
		UnknownCommands: within(badCommandFor, unknownCommand), CrossSlot: within(badCommandFor, crossSlot) != nil,
		Refused: s.topKeys(false, shown), WouldRefuse: s.topKeys(true, shown),
		Rules: history.recentOutcomes(status.Rules),
	}
	for number, db := range &status.Keys.Databases {
		if db.Keys > 0 {
			node.Databases = append(node.Databases, number)
		}
	}
	return node
}

func (s *Service) diskErr(status *Status) error {
	switch {
	case status.Disk != nil:
		return status.Disk.Err
	case s.config.Cluster != nil:
		return s.config.Cluster.DiskErr()
	}
	return nil
}

// RulesFile is the kind of the rules file in NodeStatus.FileErrs.
const RulesFile = "rules"

func fileErrsOf(status *Status) map[string]string {
	texts := make(map[string]string)
	for kind, err := range status.FileErrs {
		if err != nil {
			texts[kind] = err.Error()
		}
	}
	if status.RulesErr != nil {
		texts[RulesFile] = status.RulesErr.Error()
	}
	return texts
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// topKeys is RL.TOP, of the decisions that this process made on the keys that are shown.
func (s *Service) topKeys(shadow bool, shown func(key []byte) bool) (top []TopKey) {
	var counts []engine.KeyCount
	for _, tx := range s.txs() {
		all := tx.Top(math.MaxInt, shadow)
		counts = append(counts, slices.DeleteFunc(all, func(c engine.KeyCount) bool { return !shown([]byte(c.Key)) })...)
	}
	for _, c := range engine.MostRefused(counts, topKeysPerNode) {
		top = append(top, TopKey{[]byte(c.Key), c.Count})
	}
	return top
}
