package command

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"rlserver/internal/acl"
)

// ErrorCodes are the first words of the server's own error replies. The last stands
// for all others, which scripts make up.
var ErrorCodes = [...]string{
	"ERR", "WRONGTYPE", "OOM", "MISCONF", "NOAUTH", "WRONGPASS", "NOPERM", "NOSCRIPT", "NORULE", "EXECABORT",
	"CLUSTERDOWN", "CROSSSLOT", "TRYAGAIN", "UNCERTAIN", otherErrors,
}

const (
	otherErrors = "OTHER"
	// maxScriptCodes bounds what scripts can add to INFO and to the metrics.
	maxScriptCodes = 128
	// maxCodeBytes is where Redis stops looking for the end of a code.
	maxCodeBytes = 30
)

// scriptCode matches the codes that are safe as a field of INFO and as a label.
var scriptCode = regexp.MustCompile(`^[\w.-]+$`)

type errorCounters struct {
	own [len(ErrorCodes)]atomic.Int64

	mu        sync.Mutex
	ofScripts map[string]*int64
}

func (c *errorCounters) count(text string) {
	code, _, found := strings.Cut(text, " ")
	if !found || len(code) > maxCodeBytes {
		code = "ERR" // as Redis has it
	}
	if i := slices.Index(ErrorCodes[:], code); i >= 0 {
		c.own[i].Add(1)
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.own[len(c.own)-1].Add(1)
	if count := c.ofScripts[code]; count != nil {
		*count++
	} else if len(c.ofScripts) < maxScriptCodes && scriptCode.MatchString(code) {
		c.ofScripts[strings.Clone(code)] = new(int64(1))
	}
}

func (c *errorCounters) load() (own [len(ErrorCodes)]int64, ofScripts map[string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range own {
		own[i] = c.own[i].Load()
	}
	ofScripts = make(map[string]int64, len(c.ofScripts))
	for code, count := range c.ofScripts {
		ofScripts[code] = *count
	}
	return own, ofScripts
}

// CountError counts an error reply that a front end gave by itself.
func (s *Service) CountError(text string) { s.counters.errors.count(text) }

// CountFailure counts the error of a call that did not go through a session, under the
// code that a command would have got for it.
func (s *Service) CountFailure(err error) {
	if _, denied := errors.AsType[*acl.Denial](err); denied {
		s.CountError(err.Error()) // it has its code
	} else {
		s.CountError(errorText(err))
	}
}

// ErrorsByCode returns the count of each of ErrorCodes and of ScriptErrors, with no reply counted twice.
func (s *Stats) ErrorsByCode() map[string]int64 {
	counts := make(map[string]int64)
	for i, code := range &ErrorCodes {
		counts[code] = s.Errors[i]
	}
	for _, count := range s.ScriptErrors {
		counts[otherErrors] -= count
	}
	maps.Copy(counts, s.ScriptErrors)
	return counts
}
