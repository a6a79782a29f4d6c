package server

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// newReloading returns a server, and a function that changes its rules and waits for the reload.
func newReloading(t *testing.T, text string) (f *fixture, reload func(text string)) {
	t.Helper()
	path, signals := filepath.Join(t.TempDir(), "rules.toml"), make(chan os.Signal)
	file := openRulesAt(t, path, text)
	go file.Watch(t.Context(), signals, slog.New(slog.DiscardHandler))
	return newFixture(t, setup{Rules: file}), func(text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		signals <- syscall.SIGHUP
		signals <- syscall.SIGHUP // which is taken once the first has been dealt with
	}
}

func TestAPlanThatLeavesTheFileGivesWayToTheRule(t *testing.T) {
	const rule = "[rules]\nk = '2/minute'\n"
	f, reload := newReloading(t, rule+"[plans]\npro = '9/minute'")
	c := f.dial()
	require.Equal(t, "+OK", c.Do("RL.ASSIGN k pro"))
	reload(rule)
	assert.Regexp(t, `^\[1 2 1 `, c.Do("RL.CHECK k"))
	assert.Regexp(t, `^\[1 2 0 `, c.Do("RL.CHECK k"))
	assert.Equal(t, 1, strings.Count(f.log.String(), "plan=pro"))
	reload(rule + "[plans]\npro = '9/minute'")
	assert.Regexp(t, `^\[1 9 6 `, c.Do("RL.CHECK k"))
}

func TestSharedCountsAreExactEveryWayWhileRulesAreReloaded(t *testing.T) {
	const versions, most = 40, 1_000_000
	// Each version matches the same keys by another pattern, so its shared count has another lock.
	prefix := strings.Repeat("k", versions)
	pattern := func(version int) string { return prefix[:version] + "*" }
	text := func(version int) string {
		return fmt.Sprintf("[rules]\n'%s' = 'fixed %d 1h shared'", pattern(version), most)
	}
	f, reload := newReloading(t, text(0))

	var admitted atomic.Int64
	var stopped atomic.Bool
	var running sync.WaitGroup
	progress := make(chan struct{})
	for _, send := range []way{plainly, plainly, otherWays["MULTI"], otherWays["MULTI"], otherWays["script"], otherWays["script"]} {
		c := f.dial()
		running.Go(func() { spendShared(t, c, send, prefix, &admitted, &stopped, progress) })
	}
	for version := 1; version < versions; version++ {
		reload(text(version))
		for range 20 {
			<-progress
		}
	}
	stopped.Store(true)
	running.Wait()

	c, charged := f.dial(), 0
	for version := range versions {
		var allowed, limit, remaining int
		_, err := fmt.Sscanf(c.Do(fmt.Sprintf("RL.FIXED __shared__:%s %d 1h PEEK", pattern(version), most)), "[%d %d %d", &allowed, &limit, &remaining)
		require.NoError(t, err)
		charged += most - remaining
	}
	assert.EqualValues(t, admitted.Load(), charged)
}

func spendShared(t *testing.T, c *resptest.Client, send way, prefix string, admitted *atomic.Int64, stopped *atomic.Bool, progress chan<- struct{}) {
	t.Helper()
	for i := 0; !stopped.Load(); i++ {
		if assert.Regexp(t, `^\[1 `, send(c, "RL.CHECK", fmt.Sprint(prefix, i))) {
			admitted.Add(1)
		}
		select {
		case progress <- struct{}{}:
		default:
		}
	}
}
