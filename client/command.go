package client

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"rlserver/engine/limit"
)

// readOnlyCommand takes a key and changes nothing. It is in the ACL category
// @ratelimit, so the client needs no other to send it.
const readOnlyCommand = "RL.INFO"

// A command is sent at most once, and only while its caller waits. The command
// itself enforces both, because the application may have configured the connection.
type command struct {
	*redis.Cmd
	abandoned atomic.Bool
}

// newCommand returns the command with these words, of which the second is a key.
func newCommand(ctx context.Context, args ...any) *command {
	return &command{Cmd: redis.NewCmd(ctx, args...)}
}

// NoRetry tells go-redis not to send the command again. When a reply is lost,
// there is no knowing whether the call was charged.
func (*command) NoRetry() bool { return true }

// Args is what go-redis writes once it has a connection, which may be long after
// the caller has given up. A command cannot be taken out of a pipeline, so an
// abandoned one is sent as a readOnlyCommand, which goes to the same slot.
func (c *command) Args() []any {
	args := c.Cmd.Args()
	if c.abandoned.Load() && len(args) > 1 {
		return []any{readOnlyCommand, args[1]}
	}
	return args
}

// A commandForm is the words that all calls on a limiter share, kept in the form
// that go-redis takes so that no call has to allocate them.
type commandForm struct {
	name  any
	limit []any
}

func newCommandForm(l *limit.Limit) commandForm {
	form := commandForm{name: "RL." + strings.ToUpper(l.Algorithm.String())}
	for _, word := range l.Words()[1:] {
		form.limit = append(form.limit, word)
	}
	return form
}
