package service

import (
	"encoding/json"
	"slices"
	"time"

	"rlserver/internal/command"
)

// A monitor is what the status page needs beyond a Status.
type monitor struct {
	history   history
	overviews overviews
}

// startMonitor keeps the history until Stop, and answers the status pages of peers.
// It needs s.Commands and s.Limiter.
func (s *Service) startMonitor() {
	s.keepSampling()
	if s.config.Cluster == nil {
		return
	}
	s.config.Cluster.AnswerStatus(func(keyPatterns [][]byte) ([]byte, error) {
		return json.Marshal(s.nodeStatus(new(s.Status()), keyPatterns))
	})
}

func (s *Service) keepSampling() {
	if !s.stopping.Load() {
		s.sample(time.Now())
		time.AfterFunc(sampleEvery, s.keepSampling)
	}
}

// sample brings the history up to date. It takes no lock on any key.
func (s *Service) sample(now time.Time) {
	status := Status{Stats: s.Commands.Stats()}
	s.clients.addTo(&status)
	events := map[event]int64{
		{kind: outOfMemory}:    s.engine.Memory().Refused(),
		{kind: clientRejected}: status.Rejected,
		{kind: crossSlot}:      status.Errors[slices.Index(command.ErrorCodes[:], "CROSSSLOT")],
	}
	for name, count := range status.UnknownByName {
		events[event{unknownCommand, name}] = count
	}
	s.monitor.history.sample(now, events, s.rules())
}
