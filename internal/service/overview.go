package service

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"rlserver/cluster/slotmap"
	"rlserver/rules"
)

// freshFor is how long an Overview is given out again. It is less than the second
// that a page waits, so that a page that is alone gets a new one each time.
const freshFor = 800 * time.Millisecond

// An Overview is the whole cluster, or the single server, at one moment. It is
// shared between callers, and must not be changed.
type Overview struct {
	At time.Time
	// Local is this process's own status, and Rules are those in force here, if any.
	Local Status
	Rules *rules.Rules
	Nodes []Node
	// Rate is for all the nodes since the last Overview. It is nil if there was none
	// lately, or if a node that may have made decisions has no Rate.
	Rate *Traffic
}

// A Node is one process in an Overview. A single server has no ID and no address.
type Node struct {
	slotmap.NodeView
	// Status is nil if the node did not answer.
	Status *NodeStatus
	// Rate is nil unless the same process also answered for the last Overview.
	Rate *Traffic
}

// Overview asks every node that is up how it is doing, and does not wait long for any.
// It names only keys that match one of the patterns. Callers with the same patterns
// share the answers, so the nodes are asked about once a second however many there are.
func (s *Service) Overview(keyPatterns [][]byte) *Overview {
	return s.monitor.overviews.get(fmt.Sprintf("%q", keyPatterns), time.Now, func() *Overview { return s.gather(keyPatterns) })
}

func (s *Service) gather(keyPatterns [][]byte) *Overview {
	o := &Overview{Local: s.Status(), Rules: s.Limiter.Rules()}
	local, view := s.nodeStatus(&o.Local, keyPatterns), o.Local.Cluster
	if view == nil {
		o.Nodes = []Node{{NodeView: slotmap.NodeView{Up: true}, Status: local}}
		return o
	}
	answers := s.config.Cluster.PeerStatuses(keyPatterns)
	for _, member := range view.Nodes {
		node := Node{NodeView: member}
		var answer NodeStatus
		if member.ID == view.Self {
			node.Status = local
		} else if json.Unmarshal(answers[member.ID], &answer) == nil { // it fails if there is no answer
			node.Status = &answer
		}
		o.Nodes = append(o.Nodes, node)
	}
	return o
}

// overviews keeps the latest Overview for each audience: the callers that may see the same keys.
type overviews struct {
	mu         sync.Mutex
	byAudience map[string]*audience
}

type audience struct {
	askedAt time.Time // guarded by overviews.mu

	gathering sync.Mutex
	latest    *Overview
}

// get returns an audience's latest Overview, after gathering another if that is stale.
func (c *overviews) get(name string, now func() time.Time, gather func() *Overview) *Overview {
	a := c.audience(name, now())
	a.gathering.Lock()
	defer a.gathering.Unlock()
	at := now()
	if a.latest != nil && at.Sub(a.latest.At) < freshFor {
		return a.latest
	}
	next := gather()
	next.At = at
	if a.latest != nil {
		next.measure(a.latest)
	}
	a.latest = next
	return next
}

// audience also forgets those that have left.
func (c *overviews) audience(name string, now time.Time) *audience {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byAudience == nil {
		c.byAudience = make(map[string]*audience)
	}
	maps.DeleteFunc(c.byAudience, func(_ string, a *audience) bool { return now.Sub(a.askedAt) > longestStep })
	if c.byAudience[name] == nil {
		c.byAudience[name] = new(audience)
	}
	c.byAudience[name].askedAt = now
	return c.byAudience[name]
}
