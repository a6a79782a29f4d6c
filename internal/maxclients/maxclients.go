// Package maxclients makes a go-redis client report that a server has too many clients.
//
// Such a server sends one error and hangs up. go-redis reads it as the reply to HELLO,
// concludes that the server is too old for that command, and carries on. All that its
// caller would see is a broken pipe, which does not show that no command has run.
package maxclients

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// ErrReached is the error of a command that was not sent, because the server turned its
// connection away. It is not a [redis.Error], so go-redis ends the handshake on it.
var ErrReached = errors.New("max number of clients reached")

// Hook is the [redis.Hook] that returns ErrReached.
type Hook struct{}

// ProcessHook checks the reply to HELLO.
func (Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if redis.IsMaxClientsError(err) && cmd.Name() == "hello" {
			return ErrReached
		}
		return err
	}
}

// DialHook changes nothing.
func (Hook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessPipelineHook changes nothing.
func (Hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
