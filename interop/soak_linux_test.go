package interop

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
)

var (
	soakTime    = flag.Duration("soak", 16*time.Second, "how long TestSoak runs")
	soakSeed    = flag.Uint64("soak.seed", 1, "chooses TestSoak's faults and calls")
	soakProgram = flag.String("soak.program", "", "an rlserver whose clock TestSoak can step; by default it builds one")
)

// Clients use every door and feature at once, on keys that they share, while a schedule
// does harm. Each reply is held to a model. In the second half no process is restarted,
// so that a leak has time to show.
func TestSoak(t *testing.T) {
	program := *soakProgram
	if program == "" {
		program = buildWithSteppedClock(t)
	}
	flags := []string{"-test.timeout=" + (*soakTime + 5*time.Minute).String(), "-soak=" + soakTime.String(), fmt.Sprint("-soak.seed=", *soakSeed), "-soak.program=" + program}
	var shapes sync.WaitGroup
	for name, shards := range map[string]int{"server": 0, "cluster": 3} {
		shapes.Go(func() { // unlike t.Parallel, side by side on any number of cores
			t.Run(name, func(t *testing.T) {
				inOwnNetwork(t, func(machines []machine) { newSoak(t, program, shards, machines).run() }, flags...)
			})
		})
	}
	shapes.Wait()
}

// A soak is a server or a cluster, its clients, and what is being done to it.
type soak struct {
	schedule
	files     string              // the directory of the rules, the users, the secret and the clocks
	doorAddrs map[*node]doorAddrs // never changed once clients run
	pool      accountPool
	tally     tally
	gauges    *gaugeWatch

	// Clients judge each reply by these.
	changingRules, flooding period
	passwordVersion         atomic.Int64

	secretVersion int
	floodedAt     time.Time
}

// A period is something that begins and ends, again and again. Its number is odd meanwhile.
type period struct{ atomic.Int64 }

// since reports whether it has been on at any time since it had that number.
func (p *period) since(number int64) bool { return number%2 == 1 || p.Load() != number }

func (s *soak) run() {
	logging.Disable() // go-redis would print each failure to dial
	began := time.Now()
	ctx, stop := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	defer func() {
		stop()
		clients.Wait()
		s.pool.audits.Wait()
		s.t.Logf("seed %d, %v:\n%s", *soakSeed, time.Since(began).Round(time.Second), &s.tally)
	}()
	for i, work := range s.workloads() {
		clients.Go(func() { s.newCaller(uint64(i)).repeat(ctx, work) })
	}
	s.gauges = s.watchGauges(ctx, &clients)

	s.harmWithRestarts(began.Add(*soakTime / 2))
	s.stepClocksForGood()
	s.gauges.startComparing()
	s.harmWithoutRestarts(time.Now().Add(max(*soakTime/4, *soakTime-time.Since(began))))
	s.gauges.sampleAtRest(samplesAtEnds)
	s.await("an export is whole", func() bool { return s.t.Failed() || s.tally.get("exports", "whole") > 0 })

	stop()
	clients.Wait()
	s.pool.closeAll()
	s.gauges.assertFlat()
	for _, n := range s.nodes {
		s.tally.add("clock steps believed", n.ip, strings.Count(n.Log(), "is now believed"))
		n.stop()
	}
	for _, figure := range [][2]string{{"verdicts", "allowed"}, {"verdicts", "refused"}, {"failures", errFull.Error()}} {
		assert.Positive(s.t, s.tally.get(figure[0], figure[1]), "%s", figure)
	}
}

// AwaitDecision waits until some door has answered a call that was sent from now on.
func (s *soak) AwaitDecision(testing.TB) {
	c := s.newCaller(0)
	defer c.close()
	s.await("a call is decided", func() bool {
		_, err := c.asOperator("RL.SLIDING", "probe", "1", "1s", "PEEK")
		return err == nil
	})
}

// awaitEveryDoor shows that no door is left broken by a fault.
func (s *soak) awaitEveryDoor() {
	before := make(map[string]int)
	for _, d := range soakDoors {
		before[d.name] = s.tally.get("answers by door", d.name)
	}
	for name, count := range before {
		s.await("calls are answered through "+name, func() bool { return s.t.Failed() || s.tally.get("answers by door", name) > count })
	}
}

func soakRand(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*soakSeed, stream)) }

// A tally has the figures of a soak, by group and name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	groups map[string]map[string]int
}

func (t *tally) add(group, name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.groups[group] == nil {
		t.groups[group] = make(map[string]int)
	}
	t.groups[group][name] += n
}

func (t *tally) get(group, name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.groups[group][name]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for _, group := range slices.Sorted(maps.Keys(t.groups)) {
		var figures []string
		for _, name := range slices.Sorted(maps.Keys(t.groups[group])) {
			figures = append(figures, fmt.Sprint(name, " ", t.groups[group][name]))
		}
		lines = append(lines, group+": "+strings.Join(figures, "; "))
	}
	return strings.Join(lines, "\n")
}
