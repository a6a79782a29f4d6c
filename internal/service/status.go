package service

import (
	"errors"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/command"
	"rlserver/persist"
	"rlserver/rules"
)

// Status is what a server can tell an operator. INFO, the metrics and the status
// page all show this.
type Status struct {
	Version string
	Uptime  time.Duration
	// NotReady is why commands on keys would fail now, or nil.
	NotReady error
	// ClockDoubt is how far the wall clock is ahead of the date that is believed,
	// or zero. In a cluster it is that of the shard that differs most.
	ClockDoubt time.Duration

	Keys engine.Stats
	// ShardKeys is how many of the keys are in each shard. A single server has one.
	ShardKeys []int
	// MaxMemory is the most that keys may take, or zero with no cap.
	// OutOfMemory counts the calls that it refused.
	MaxMemory, OutOfMemory int64
	// MemoryFull is set while there may be no room for a new key.
	MemoryFull bool
	// ProcessMemory is the cap on the whole process, of which MaxMemory is a share.
	ProcessMemory int64

	Clients, MaxClients int
	// Accepted and Rejected count connections.
	Accepted, Rejected int64
	// ClientBytes is the memory that clients have in flight, and WaitingForMemory
	// is how many of them wait for more.
	ClientBytes      int64
	WaitingForMemory int
	command.Stats
	// Denied counts failed logins, and calls that their users may not make.
	Denied  acl.Refusals
	Latency Latency

	// Disk is nil if there is none, as is Cluster. In a cluster, all else is about
	// this node: the keys that it has copies of, and the decisions that it made.
	Cluster *slotmap.View
	Disk    *persist.Status
	Backup  persist.BackupStatus
	// Rules are those in force, and nil with no file. RulesErr is what is wrong with
	// this node's file as it is now.
	Rules    []*rules.Rule
	RulesErr error
	// FileErrs has an entry for each kind of file that is reloaded: why its last load failed, or nil.
	FileErrs map[string]error
	// CertificateExpiry is zero without TLS.
	CertificateExpiry time.Time
}

// Status locks one stripe at a time, each for a moment.
func (s *Service) Status() Status { return s.status(s.txs()) }

// txs returns a Tx on each engine that this process has.
func (s *Service) txs() []*engine.Tx {
	if s.config.Cluster == nil {
		return []*engine.Tx{s.engine.NewTx()}
	}
	var txs []*engine.Tx
	for _, shard := range s.config.Cluster.Shards() {
		txs = append(txs, shard.Engine().NewTx())
	}
	return txs
}

func (s *Service) status(txs []*engine.Tx) Status {
	memory := s.engine.Memory()
	status := Status{
		Version: s.config.Version, Uptime: time.Since(s.started),
		MaxMemory: memory.Limit(), OutOfMemory: memory.Refused(),
		MemoryFull: memory.Full(), ProcessMemory: s.config.MaxMemory,
		Backup: s.backupStatus(), FileErrs: s.config.Files.Errs(),
		MaxClients: s.config.MaxClients, Latency: s.latencies.load(),
		ClockDoubt:  s.engine.ClockDoubt(),
		ClientBytes: s.Memory.Used(), WaitingForMemory: s.Memory.Waiting(),
		Stats: s.Commands.Stats(), NotReady: s.Ready(), Rules: s.rules(),
	}
	status.Denied = s.Users.Refusals()
	s.clients.addTo(&status)
	s.Limiter.AddStats(&status.Keys)
	for _, tx := range txs {
		before := status.Keys.Keys()
		tx.AddStats(&status.Keys)
		status.ShardKeys = append(status.ShardKeys, status.Keys.Keys()-before)
		if doubt := tx.Engine().ClockDoubt(); doubt.Abs() > status.ClockDoubt.Abs() {
			status.ClockDoubt = doubt
		}
	}
	if s.config.Cluster != nil {
		status.Cluster = new(s.config.Cluster.View())
	}
	if s.config.Disk != nil {
		status.Disk = new(s.config.Disk.Status())
	}
	if s.config.Rules != nil {
		status.RulesErr = s.config.Rules.Err()
	}
	if s.config.CertificateExpiry != nil {
		status.CertificateExpiry = s.config.CertificateExpiry()
	}
	return status
}

var errStopping = errors.New("the server is stopping")

// Ready returns why commands on keys would fail now, or nil. It waits for nothing.
func (s *Service) Ready() error {
	if s.stopping.Load() {
		return errStopping
	}
	return s.ready()
}

func (s *Service) rules() []*rules.Rule {
	if inForce := s.Limiter.Rules(); inForce != nil {
		return inForce.All()
	}
	return nil
}
