package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"rlserver/engine"
	"rlserver/internal/service"
)

// tableRows is the most keys or rules that the page lists.
const tableRows = 10

// A snapshot is the page's data. Counts only rise; the page works out the rates.
type snapshot struct {
	Version string `json:"version"`
	// State is loading, ready or unready.
	State         string    `json:"state"`
	UptimeSeconds float64   `json:"uptimeSeconds"`
	Problems      []problem `json:"problems,omitempty"`

	// Each of these is drawn by the function of its name in assets/sections.js, into
	// the element of that id in index.html, which is hidden while the field is nil.
	Decisions   *outcomes           `json:"decisions,omitempty"`
	Memory      *memorySection      `json:"memory,omitempty"`
	Persistence *persistenceSection `json:"persistence,omitempty"`
	Clients     *clientsSection     `json:"clients,omitempty"`
	Refused     *keysSection        `json:"refused,omitempty"`
	Shadow      *keysSection        `json:"shadow,omitempty"`
	Rules       *rulesSection       `json:"rules,omitempty"`
	Cluster     *clusterSection     `json:"cluster,omitempty"`
}

func takeSnapshot(source Source) snapshot {
	s := source.Status()
	if isLoading(&s) {
		return snapshot{Version: s.Version, State: "loading"}
	}
	snap := snapshot{
		Version: s.Version, State: "ready", UptimeSeconds: s.Uptime.Seconds(), Problems: problemsOf(&s),
		Decisions:   decisionsOf(&s),
		Memory:      &memorySection{s.Keys.Keys(), s.Keys.Bytes, s.MaxMemory, s.OutOfMemory},
		Persistence: persistenceOf(&s),
		Clients:     clientsOf(&s),
		Refused:     mostRefused(source, false),
		Rules:       rulesOf(&s),
		Cluster:     clusterOf(s.Cluster),
	}
	if s.NotReady != nil {
		snap.State = "unready"
	}
	if snap.Decisions.WouldRefuse > 0 {
		snap.Shadow = mostRefused(source, true)
	}
	return snap
}

// A problem is something that an operator should act on.
type problem struct {
	Title string `json:"title"`
	Cause string `json:"cause"`
}

func problemsOf(s *service.Status) (problems []problem) {
	add := func(title string, cause error) {
		if cause != nil {
			problems = append(problems, problem{title, visible(cause.Error())})
		}
	}
	add("Commands on keys are failing.", s.NotReady)
	if s.Disk != nil {
		add("Changes are not reaching the disk.", s.Disk.Err)
		add("The last backup failed.", s.Disk.SaveErr)
	}
	add("The clock is in doubt.", clockDoubt(s.ClockDoubt))
	add("The cluster is short of a node.", nodesDown(s.Cluster))
	add("The rules file is bad, so the last good rules stay in force.", s.RulesErr)
	add("The nodes' rules files differ.", rulesDiffer(s.Cluster))
	return problems
}

func clockDoubt(ahead time.Duration) error {
	if ahead == 0 {
		return nil
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	return fmt.Errorf("this machine's clock is %v %s the date that the server goes by; a leader or single server believes it once it has stayed so for %.0f minutes",
		ahead.Abs(), side, engine.DoubtFor.Minutes())
}

type outcomes struct {
	Admitted    int64 `json:"admitted"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"wouldRefuse"`
}

func decisionsOf(s *service.Status) *outcomes {
	var all engine.Outcomes
	for _, ofAlgorithm := range &s.Keys.Decisions {
		all.Add(ofAlgorithm)
	}
	return new(outcomes(all))
}

type memorySection struct {
	Keys         int   `json:"keys"`
	UsedBytes    int   `json:"usedBytes"`
	MaxBytes     int64 `json:"maxBytes"`
	RefusedCalls int64 `json:"refusedCalls"`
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

func persistenceOf(s *service.Status) *persistenceSection {
	disk := s.Disk
	if s.Cluster != nil {
		return &persistenceSection{Mode: "cluster"}
	}
	if disk == nil {
		return &persistenceSection{Mode: "off"}
	}
	section := &persistenceSection{
		Mode: "interval", Failing: disk.Err != nil, LagSeconds: disk.Lag.Seconds(), WrittenBytes: disk.WrittenBytes, BackingUp: disk.Saving,
	}
	if disk.Always {
		section.Mode = "always"
	}
	// With no backup, SavedAt is the end of the load, which comes before the uptime starts.
	if age := time.Since(disk.SavedAt); age < s.Uptime {
		section.BackupAgeSeconds = new(age.Seconds())
	}
	return section
}

type clientsSection struct {
	Connected int   `json:"connected"`
	Max       int   `json:"max"`
	Rejected  int64 `json:"rejected"`
	Commands  int64 `json:"commands"`
	Errors    int64 `json:"errors"`
}

func clientsOf(s *service.Status) *clientsSection {
	section := &clientsSection{Connected: s.Clients, Max: s.MaxClients, Rejected: s.Rejected, Commands: s.Commands}
	for _, n := range &s.Errors {
		section.Errors += n
	}
	return section
}

type keysSection struct {
	Minutes int      `json:"minutes"`
	Keys    []keyRow `json:"keys,omitempty"`
}

type keyRow struct {
	Key   string `json:"key"`
	Count int64  `json:"count"`
}

func mostRefused(source Source, shadow bool) *keysSection {
	section := &keysSection{Minutes: engine.TopMinutes}
	for _, top := range source.MostRefused(tableRows, shadow) {
		section.Keys = append(section.Keys, keyRow{visible(top.Key), top.Count})
	}
	return section
}

type rulesSection struct {
	Count   int       `json:"count"`
	Busiest []ruleRow `json:"busiest,omitempty"`
	// Unused counts the rules that have decided nothing here. FirstUnused has the patterns of a few.
	Unused      int      `json:"unused"`
	FirstUnused []string `json:"firstUnused,omitempty"`
}

type ruleRow struct {
	Pattern string   `json:"pattern"`
	Limits  []string `json:"limits"`
	outcomes
}

func rulesOf(s *service.Status) *rulesSection {
	if s.Rules == nil {
		return nil
	}
	used := usedRules(s.Rules)
	slices.SortStableFunc(used, func(a, b usedRule) int { return cmp.Compare(b.total(), a.total()) })
	section := &rulesSection{Count: len(s.Rules), Unused: len(s.Rules) - len(used)}
	for _, rule := range s.Rules {
		if len(section.FirstUnused) < tableRows && rule.Outcomes() == (engine.Outcomes{}) {
			section.FirstUnused = append(section.FirstUnused, visible(rule.Pattern))
		}
	}
	for _, rule := range used[:min(tableRows, len(used))] {
		section.Busiest = append(section.Busiest, ruleRow{visible(rule.Pattern), rule.Lines(), outcomes(rule.decided)})
	}
	return section
}
