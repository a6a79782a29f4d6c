package service

import (
	"slices"
	"time"

	"rlserver/internal/command"
)

// A monitor is what the status page needs beyond a Status.
type monitor struct {
	history history
}

// startMonitor keeps the history until Stop. It needs s.Commands and s.Limiter.
func (s *Service) startMonitor() {
	s.keepSampling()
}

func (s *Service) keepSampling() {
	if !s.stopping.Load() {
		time.AfterFunc(sampleEvery, s.keepSampling)
	}
}

// events returns the count of each event. It takes no lock on any key.
func (s *Service) events() map[event]int64 {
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
	return events
}
