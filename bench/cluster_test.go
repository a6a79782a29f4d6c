//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAClusterIsReadyOnceItsLeadersAreSpread(t *testing.T) {
	ready := func(leader, lag string) bool {
		return balanced(parseShards("# Cluster\r\nshard0:slots=0-8191,leader=a:1,term=2,copies=a:1|b:1,lag=0\r\n"+
			"shard1:slots=8192-16383,leader="+leader+",term=3,copies=a:1|b:1,lag="+lag+"\r\n"), []string{"a:1", "b:1"})
	}
	assert.True(t, ready("b:1", "0"))
	assert.False(t, ready("a:1", "0"), "one node leads both")
	assert.False(t, ready("none", "0"), "a shard has no leader")
	assert.False(t, ready("b:1", "7"), "a replica is behind")
}
