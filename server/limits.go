package server

import "rlserver/internal/resp"

// connLimits bounds the memory that one connection can take.
type connLimits struct {
	resp.Limits
	// unreadBytes of replies may wait for a client. Beyond that its commands
	// are not read until it catches up.
	unreadBytes int
}

var (
	authenticatedLimits = connLimits{
		Limits:      resp.Limits{Args: 128 << 10, ArgBytes: 4 << 20, CommandBytes: 16 << 20, InlineBytes: 4 << 10},
		unreadBytes: resp.MaxBytes,
	}
	// A client without the password has room for HELLO with all its options, and little more.
	unauthenticatedLimits = connLimits{
		Limits:      resp.Limits{Args: 16, ArgBytes: 8 << 10, CommandBytes: 16 << 10, InlineBytes: 1 << 10},
		unreadBytes: 16 << 10,
	}
)
