package service

import (
	"errors"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/limiter"
	"rlserver/rules"
)

// A KeyStatus is what one key holds, and what RL.CHECK would make of it.
type KeyStatus struct {
	limit.Report
	// Next is the verdict that a call of cost 1 would get, and Outcomes are of each
	// limit in it. Next is nil if no rule, plan or override applies to the key.
	Next     *limit.Decision
	Outcomes []limiter.Outcome
}

// LookUp asks the leader of a key about it. It charges nothing and creates nothing.
func (s *Service) LookUp(db int, name []byte) (KeyStatus, error) {
	inspect := limiter.Inspect{Key: engine.KeyOf(name)}
	if err := s.Limiter.DoIn(db, &inspect); err != nil {
		return KeyStatus{}, err
	}
	peek := limiter.Check{
		Keys: []limiter.Subject{{Key: inspect.Key}},
		Call: limit.Call{Request: limit.Request{Cost: 1, Peek: true}, Verbose: true},
	}
	switch err := s.Limiter.DoIn(db, &peek); {
	case errors.Is(err, rules.ErrNoRule), errors.Is(err, limiter.ErrNoRules):
		return KeyStatus{Report: inspect.Report}, nil
	case err != nil:
		return KeyStatus{}, err
	}
	return KeyStatus{inspect.Report, &peek.Verdict, peek.Limits}, nil
}
