//go:build linux

package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnErrorReplyEndsTheRunUnlessErrorsAreCounted(t *testing.T) {
	replies := []byte(":1\r\n-CLUSTERDOWN first\r\n-UNCERTAIN second\r\n:1\r\n-ERR unfini")
	l := &Load{Plan: Plan{Request: NewRequest("PING"), Check: func(int, []int64) error { return nil }}}
	_, err := l.checkReplies(&client{due: make([]int, 5)}, replies)
	require.ErrorContains(t, err, "CLUSTERDOWN")

	l.CountErrors, l.Result = true, Result{}
	rest, err := l.checkReplies(&client{due: make([]int, 5)}, replies)
	require.NoError(t, err)
	assert.Equal(t, "-ERR unfini", string(rest))
	assert.EqualValues(t, 2, l.Requests)
	assert.EqualValues(t, 2, l.Errors)
	assert.Equal(t, "-CLUSTERDOWN first", l.FirstError)
}
