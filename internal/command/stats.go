package command

import (
	"slices"
	"strings"
	"sync/atomic"
)

// ErrorCodes are the first words of error replies, as they are counted. The last
// stands for all others, which scripts can make up.
var ErrorCodes = [...]string{
	"ERR", "WRONGTYPE", "OOM", "MISCONF", "NOAUTH", "WRONGPASS", "NOSCRIPT", "NORULE", "EXECABORT",
	"CLUSTERDOWN", "CROSSSLOT", "UNCERTAIN", "OTHER",
}

// Stats is what a Service has counted.
type Stats struct {
	Commands, UnknownCommands int64
	UnknownByName             map[string]int64
	// Errors counts error replies, for each of ErrorCodes.
	Errors [len(ErrorCodes)]int64
	// Scripts is how many are compiled.
	Scripts int
}

type counters struct {
	commands atomic.Int64
	errors   [len(ErrorCodes)]atomic.Int64
}

func (c *counters) countError(text string) {
	code, _, _ := strings.Cut(text, " ")
	i := slices.Index(ErrorCodes[:], code)
	if i < 0 {
		i = len(ErrorCodes) - 1
	}
	c.errors[i].Add(1)
}

// Stats returns the counts so far.
func (s *Service) Stats() Stats {
	stats := Stats{Commands: s.counters.commands.Load(), Scripts: s.scripts.Len()}
	stats.UnknownCommands, stats.UnknownByName = s.unknown.counts()
	for i := range stats.Errors {
		stats.Errors[i] = s.counters.errors[i].Load()
	}
	return stats
}
