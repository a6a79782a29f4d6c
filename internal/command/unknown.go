package command

import (
	"errors"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"sync"

	"rlserver/internal/ascii"
)

// MaxUnknownNames bounds what clients can add to the log and to INFO.
const MaxUnknownNames = 128

// unknownCommands tells the operator of commands that the server lacks. Most
// limiter libraries take an error for leave to admit, and say nothing.
type unknownCommands struct {
	logger *slog.Logger
	mu     sync.Mutex
	total  int64
	byName map[string]int64
}

var commandName = regexp.MustCompile(`^[a-z][\w.|-]{0,47}$`)

// probes are what clients and tools send to find out what kind of server this is.
// Redis does not know them either, or refuses them by default, as it does the OBJECT FREQ
// of redis-cli --hotkeys.
var probes = []string{"sentinel", "commandlog", "client|maint_notifications", "client|capa", "object"}

// note counts a call that resolve did not find, and logs it if it is the first.
func (u *unknownCommands) note(commands *commandTable, args [][]byte) {
	const enough = 64
	name := ascii.AppendLower(nil, args[0][:min(len(args[0]), enough)])
	if commands.find(args[0]) != nil {
		name = ascii.AppendLower(append(name, '|'), args[1][:min(len(args[1]), enough)])
	}
	if slices.Contains(probes, string(name)) {
		return
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	u.total++
	if !commandName.Match(name) || len(u.byName) >= MaxUnknownNames && u.byName[string(name)] == 0 {
		name = []byte("others")
	}
	if u.byName[string(name)]++; u.byName[string(name)] == 1 {
		u.logger.Warn("a client sent a command that rlserver does not have; if its limiter fails open, it is not limiting",
			"command", string(name))
	}
}

// warnOfCrossSlot tells the operator if err is CROSSSLOT. A client that takes a cluster for one
// server gets that for every call, so it is as bad as a command that the server lacks.
func (s *Service) warnOfCrossSlot(cmd *command, err error) {
	if errors.Is(err, errCrossSlot) || errors.Is(err, errSharedCrossSlot) {
		s.warnings.Warn("a client named keys in several slots at once; if its limiter fails open, it is not limiting", "command", cmd.String())
	}
}

func (u *unknownCommands) counts() (total int64, byName map[string]int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.total, maps.Clone(u.byName)
}
