package web

import (
	"iter"
	"slices"
	"time"

	"rlserver/internal/acl"
	"rlserver/internal/service"
)

// A snapshot is the page's data, for one user. In a cluster it is about all the nodes.
type snapshot struct {
	Version string `json:"version"`
	// State is loading, ready, warning, impaired or unready.
	State         string    `json:"state"`
	UptimeSeconds float64   `json:"uptimeSeconds"`
	Problems      []problem `json:"problems,omitempty"`
	// Lacking has the addresses of the nodes whose figures are not in the rest.
	Lacking []string `json:"lacking,omitempty"`
	// OnlyKeysOf is the name of the user, if some keys and rules are not for it to see.
	OnlyKeysOf string `json:"onlyKeysOf,omitempty"`

	// Each of these is drawn by the function of its name in assets/sections.js, into
	// the element of that id in index.html, which is hidden while the field is nil.
	Decisions   *decisionsSection   `json:"decisions,omitempty"`
	Memory      *memorySection      `json:"memory,omitempty"`
	Persistence *persistenceSection `json:"persistence,omitempty"`
	Clients     *clientsSection     `json:"clients,omitempty"`
	Refused     *keysSection        `json:"refused,omitempty"`
	Shadow      *keysSection        `json:"shadow,omitempty"`
	Rules       *rulesSection       `json:"rules,omitempty"`
	Cluster     *clusterSection     `json:"cluster,omitempty"`
}

func snapshotOf(o *service.Overview, user *acl.User) snapshot {
	if isLoading(&o.Local) {
		return snapshot{Version: o.Local.Version, State: "loading"}
	}
	snap := snapshot{
		Version: o.Local.Version, UptimeSeconds: o.Local.Uptime.Seconds(), Problems: problemsOf(o, user),
		Decisions:   decisionsOf(o),
		Memory:      memoryOf(o),
		Persistence: persistenceOf(o),
		Clients:     clientsOf(o),
		Refused:     mostRefused(o, user, func(n *service.NodeStatus) []service.TopKey { return n.Refused }),
		Rules:       rulesOf(o, user),
		Cluster:     clusterOf(o),
	}
	snap.State = stateOf(&o.Local, snap.Problems)
	if snap.Decisions.HasShadow {
		snap.Shadow = mostRefused(o, user, func(n *service.NodeStatus) []service.TopKey { return n.WouldRefuse })
	}
	for _, node := range o.Nodes {
		if node.Status == nil && (node.Up || !node.Removed) {
			snap.Lacking = append(snap.Lacking, visible(node.Addr))
		}
	}
	if !user.SeesAllKeys() {
		snap.OnlyKeysOf = visible(user.Name())
	}
	return snap
}

func stateOf(local *service.Status, problems []problem) string {
	switch {
	case local.NotReady != nil:
		return "unready"
	case slices.ContainsFunc(problems, func(p problem) bool { return p.Impairs }):
		return "impaired"
	case problems != nil:
		return "warning"
	}
	return "ready"
}

// answers yields the address and the status of each node that answered.
func answers(o *service.Overview) iter.Seq2[string, *service.NodeStatus] {
	return func(yield func(string, *service.NodeStatus) bool) {
		for _, node := range o.Nodes {
			if node.Status != nil && !yield(node.Addr, node.Status) {
				return
			}
		}
	}
}

type decisionsSection struct {
	// AtMs is when the nodes were asked. A page may get the same figures twice.
	AtMs int64 `json:"atMs"`
	// PerSecond is nil while it is not known, which a chart shows as a gap.
	PerSecond *traffic `json:"perSecond"`
	HasShadow bool     `json:"hasShadow"`
}

type traffic struct {
	Admitted    float64 `json:"admitted"`
	Refused     float64 `json:"refused"`
	WouldRefuse float64 `json:"wouldRefuse"`
	Commands    float64 `json:"commands"`
	Errors      float64 `json:"errors"`
}

func decisionsOf(o *service.Overview) *decisionsSection {
	section := &decisionsSection{AtMs: o.At.UnixMilli(), PerSecond: (*traffic)(o.Rate)}
	for _, node := range answers(o) {
		section.HasShadow = section.HasShadow || node.Counts.WouldRefuse > 0
	}
	return section
}

// A memorySection has the bytes of the fullest node, since that is the first to
// refuse a key. Its counts are of all the nodes, with each key counted once.
type memorySection struct {
	Node         string `json:"node,omitempty"`
	UsedBytes    int64  `json:"usedBytes"`
	MaxBytes     int64  `json:"maxBytes"`
	ProcessBytes int64  `json:"processBytes"`
	Full         bool   `json:"full"`
	Keys         int    `json:"keys"`
	RefusedCalls int64  `json:"refusedCalls"`
}

func memoryOf(o *service.Overview) *memorySection {
	section := new(memorySection)
	var fullest *service.MemoryStatus
	keysByShard := make(map[int]int)
	for addr, node := range answers(o) {
		if fullest == nil || isFuller(&node.Memory, fullest) {
			fullest, section.Node = &node.Memory, addr
			section.UsedBytes, section.MaxBytes, section.ProcessBytes = fullest.Used, fullest.Max, fullest.Process
		}
		section.Full = section.Full || node.Memory.Full
		section.RefusedCalls += node.Memory.RefusedCalls
		for shard, keys := range node.ShardKeys {
			keysByShard[shard] = max(keysByShard[shard], keys)
		}
	}
	for _, keys := range keysByShard {
		section.Keys += keys
	}
	return section
}

func isFuller(a, b *service.MemoryStatus) bool {
	share := func(m *service.MemoryStatus) float64 {
		if m.Max == 0 {
			return 0
		}
		return float64(m.Used) / float64(m.Max)
	}
	return share(a) > share(b) || share(a) == share(b) && a.Used > b.Used
}

type persistenceSection struct {
	// Mode is off, interval, always or cluster.
	Mode         string  `json:"mode"`
	Failing      bool    `json:"failing"`
	LagSeconds   float64 `json:"lagSeconds"`
	WrittenBytes int64   `json:"writtenBytes"`
	BackingUp    bool    `json:"backingUp"`
	// BackupAgeSeconds is nil if this process has made no backup.
	BackupAgeSeconds *float64 `json:"backupAgeSeconds"`
}

func persistenceOf(o *service.Overview) *persistenceSection {
	section := &persistenceSection{Mode: "off"}
	for _, node := range answers(o) {
		section.Failing = section.Failing || node.DiskErr != ""
	}
	if o.Local.Cluster != nil {
		section.Mode = "cluster"
	}
	disk := o.Local.Disk
	if disk == nil {
		return section
	}
	section.Mode, section.LagSeconds, section.WrittenBytes, section.BackingUp = "interval", disk.Lag.Seconds(), disk.WrittenBytes, disk.Saving
	if disk.Always {
		section.Mode = "always"
	}
	// With no backup, SavedAt is the end of the load, which comes before the uptime starts.
	if age := time.Since(disk.SavedAt); age < o.Local.Uptime {
		section.BackupAgeSeconds = new(age.Seconds())
	}
	return section
}

type clientsSection struct {
	Connected int   `json:"connected"`
	Max       int   `json:"max"`
	Full      bool  `json:"full"`
	Rejected  int64 `json:"rejected"`
}

func clientsOf(o *service.Overview) *clientsSection {
	section := new(clientsSection)
	for _, node := range answers(o) {
		section.Connected += node.Clients.Open
		section.Max += node.Clients.Max
		section.Rejected += node.Clients.Rejected
		section.Full = section.Full || node.Clients.Full
	}
	return section
}
