package interop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"rlserver/internal/history"
)

const (
	callsPerAccount = 80
	// After maxUncertain calls with no outcome a key is only read, which keeps its check quick.
	maxUncertain = 4
)

var (
	peekAtCount = history.Call{Action: history.Decide, N: 1, Peek: true}
	// peeks read all of a key.
	peeks = []history.Call{peekAtCount, {Action: history.Acquire, Peek: true}, {Action: history.Queue, Peek: true}}
)

// A sharedAccount is a key that all callers use, through all doors.
type sharedAccount struct {
	history.Account
	key    soakKey
	users  sync.WaitGroup
	calls  int // guarded by the pool
	tokens atomic.Int32
}

// An accountPool has the keys that are in use. One that has had its calls is
// replaced, checked and deleted, so neither the test nor the servers need grow.
type accountPool struct {
	soak   *soak
	audits sync.WaitGroup

	mu     sync.Mutex
	open   [64]*sharedAccount
	opened int
}

// take returns an account, on which the caller must call users.Done. Callers race for
// the first few. The last are seldom used, and so last through several faults.
func (p *accountPool) take(rng *rand.Rand) *sharedAccount {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := &p.open[int(math.Pow(rng.Float64(), 4)*float64(len(p.open)))]
	if *slot == nil {
		p.opened++
		*slot = &sharedAccount{key: soakKey{countKinds[p.opened%len(countKinds)], fmt.Sprint(p.opened)}}
	}
	a := *slot
	a.users.Add(1)
	if a.calls++; a.calls == callsPerAccount {
		*slot = nil
		p.audits.Go(func() { p.soak.audit(a) })
	}
	return a
}

// takeAll is take for every account that is open.
func (p *accountPool) takeAll() (all []*sharedAccount) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.open {
		if a != nil {
			a.users.Add(1)
			all = append(all, a)
		}
	}
	return all
}

func (p *accountPool) closeAll() {
	for _, a := range p.takeAll() {
		a.users.Done()
		p.soak.audit(a)
	}
	p.audits.Wait()
}

// audit reads a key once more, checks its history, and deletes it.
func (s *soak) audit(a *sharedAccount) {
	a.users.Wait()
	c := s.newCaller(0)
	defer c.close()
	for _, peek := range peeks {
		c.insist(func() bool {
			_, answered := c.call(soakDoors[0], a, peek)
			return answered
		})
	}
	assert.NoError(s.t, a.Check(), "%s", a.key)
	s.tally.add("checked", "histories of shared keys", 1)
	c.discard(a.key.String())
}

// useAccount makes a call on a shared key, or a few that belong together.
func (c *caller) useAccount() {
	a := c.soak.pool.take(c.rng)
	defer a.users.Done()
	call := history.Call{Action: history.Decide, N: 1 + c.rng.IntN(3)}
	switch roll := c.rng.IntN(100); {
	case a.Uncertain() >= maxUncertain:
		c.call(c.anyFullDoor(), a, peekAtCount)
		return
	case roll < 3:
		c.intrude(a)
		return
	case roll < 13:
		c.reserveAndSettle(a, call)
		return
	case roll < 60:
		c.call(soakDoors[c.rng.IntN(len(soakDoors))], a, call)
		return
	case roll < 62:
		call.Force = true
	case roll < 66:
		call = history.Call{Action: history.Assign, N: planLimit * c.rng.IntN(2)}
	case roll < 70:
		call = history.Call{Action: history.Override, N: c.rng.IntN(2) * (10 + c.rng.IntN(40))}
	case roll < 71:
		call = history.Call{Action: history.Ban}
	case roll < 77:
		call = history.Call{Action: history.Unban}
	case roll < 87:
		call = history.Call{Action: history.Acquire, N: c.rng.IntN(history.Leases + 2)}
	case roll < 92:
		call = history.Call{Action: history.Release, N: c.rng.IntN(history.Leases + 2)}
	default:
		call = history.Call{Action: history.Queue}
	}
	c.call(c.anyFullDoor(), a, call)
}

// anyFullDoor returns a door that can make every call.
func (c *caller) anyFullDoor() soakDoor {
	for {
		if d := soakDoors[c.rng.IntN(len(soakDoors))]; d.narrow == nil {
			return d
		}
	}
}

// reserveAndSettle sends a token twice, as a client does that has lost a reply.
func (c *caller) reserveAndSettle(a *sharedAccount, call history.Call) {
	if call.Token = int(a.tokens.Add(1)); call.Token > history.Tokens {
		return
	}
	c.call(c.anyFullDoor(), a, call)
	if outcome, _ := c.call(c.anyFullDoor(), a, call); outcome.OK {
		c.call(c.anyFullDoor(), a, history.Call{Action: history.Settle, Token: call.Token, N: c.rng.IntN(5)})
	}
}

// intrude is left out of the history, so a charge that it made would show there.
func (c *caller) intrude(a *sharedAccount) {
	door, call := soakDoors[c.rng.IntN(len(soakDoors))], history.Call{Action: history.Decide, N: 1}
	outsider := c.soak.newSession(c.anyNode(), "outsider", soakPassword(c.soak.passwordVersion.Load()))
	defer outsider.close()
	_, err := door.send(outsider, a.key, call)
	if errors.Is(err, errDenied) {
		c.soak.tally.add("checked", "outsiders denied", 1)
	} else if !errors.Is(err, errUncertain) && !errors.Is(err, errNotRun) {
		c.soak.t.Errorf("%s did not deny %s to an outsider: %v", door.name, a.key, err)
	}
}

// call makes a call through any node, and adds it to the key's history.
func (c *caller) call(door soakDoor, a *sharedAccount, call history.Call) (_ history.Outcome, answered bool) {
	if door.narrow != nil {
		call = door.narrow(call)
	}
	s := c.soak
	rules, flood, password, sent := s.changingRules.Load(), s.flooding.Load(), s.passwordVersion.Load(), time.Now()
	session := c.session(c.anyNode(), "app", soakPassword(password))
	outcome, err := door.send(session, a.key, call)
	via := door.name + " at " + session.addr

	call.RuleLimits = ruleLimits
	ruleKnown := !s.changingRules.since(rules)
	switch {
	case errors.Is(err, errDenied) && s.passwordVersion.Load() != password:
		return history.Outcome{}, false
	case errors.Is(err, errUncertain) && !call.Peek:
		a.Add(via, sent, call, history.Outcome{Uncertain: true})
	case err == nil && call.OwnLimit != 0 && !outcome.OK && s.flooding.since(flood):
		// Envoy's protocol has no other way to say that memory is full.
		s.tally.add("answers by door", door.name, 1)
		return outcome, true
	}
	if !c.succeeded(via, flood, err) {
		return history.Outcome{}, false
	}
	if ruleKnown {
		call.RuleLimits = [2]int{ruleLimits[rules/2%2], ruleLimits[rules/2%2]}
	}
	if ruleKnown || !outcome.VerdictOnly || call.OwnLimit != 0 { // else nothing says which limit it met
		a.Add(via, sent, call, outcome)
	}
	s.tally.add("answers by door", door.name, 1)
	s.tally.add("answers by action", string(call.Action), 1)
	if call.Action == history.Decide {
		s.tally.add("verdicts", map[bool]string{true: "allowed", false: "refused"}[outcome.OK], 1)
	}
	return outcome, true
}

// export imports an export into a new server. What a key holds there joins its history as a
// read made during the export, so it must have all that was acknowledged before.
func (c *caller) export() {
	s, accounts := c.soak, c.soak.pool.takeAll()
	defer func() {
		for _, a := range accounts {
			a.users.Done()
		}
	}()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*soakPatience)
	defer cancel()
	var file, complaint strings.Builder
	export := exec.CommandContext(ctx, s.program, "export", "redis://:"+operatorPassword+"@"+c.anyNode().addr())
	export.Stdout, export.Stderr = &file, &complaint
	began := time.Now()
	exportErr := export.Run()
	ended := time.Now()

	fresh, stop := c.startImporter(ctx)
	defer stop()
	load := exec.CommandContext(ctx, s.program, "import", "redis://"+fresh.addr)
	load.Stdin = strings.NewReader(file.String())
	output, importErr := load.CombinedOutput()
	if exportErr != nil {
		s.tally.add("exports", "failed, and said so", 1)
		assert.Equal(s.t, 1, export.ProcessState.ExitCode(), "%v: %s", exportErr, &complaint)
		assert.NotEmpty(s.t, complaint.String())
		assert.Error(s.t, importErr, "a failed export was imported: %s", &complaint)
		return
	}
	if !assert.NoError(s.t, importErr, "%s", output) {
		return
	}
	for _, a := range accounts {
		for _, peek := range peeks {
			peek.RuleLimits = ruleLimits
			c.insist(func() bool {
				outcome, err := fresh.viaRESP(a.key, peek)
				if err == nil {
					a.AddBetween("export", began, ended, peek, outcome)
				}
				return err == nil
			})
		}
	}
	s.tally.add("exports", "whole", 1)
}

func (c *caller) startImporter(ctx context.Context) (_ *session, stop func()) {
	const port = "6379" // the soak has a network to itself
	server := exec.CommandContext(ctx, c.soak.program, "--port", port, "--rules", c.soak.path("rules.toml"))
	server.Env = append(os.Environ(), clockVariable+"="+c.soak.path(importerClock))
	fresh := &session{addr: loopback + ":" + port}
	if !assert.NoError(c.soak.t, server.Start()) {
		return fresh, func() {}
	}
	c.insist(func() bool {
		_, err := fresh.do("PING")
		return err == nil
	})
	return fresh, func() {
		fresh.close()
		_ = server.Process.Kill() // it may have exited
		_ = server.Wait()
	}
}
