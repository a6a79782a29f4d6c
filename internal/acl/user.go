package acl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"sync/atomic"
)

type digest = [sha256.Size]byte

// A User is a name, its passwords and what it may do, as one version of the ACL
// file had them. It never changes; Current returns what a reload has made of it.
type User struct {
	commands       []bool // by Command.id
	keyIndex       index  // of keys
	keys, channels patterns
	unrestricted   bool

	name       string
	enabled    bool
	noPassword bool
	passwords  []digest

	// These are kept only to describe the user.
	commandRules []string // the first is +@all or -@all
	skipSanitize bool
	grants       string

	account *account // nil for a user that came from another node
}

// An account is what all the versions of a user have in common.
type account struct {
	current atomic.Pointer[User] // nil once the user has been removed
	log     *accessLog
}

// Name returns the name that the user logs in with.
func (u *User) Name() string { return u.name }

// Current returns the user as it is now, or nil if it has been removed.
func (u *User) Current() *User { return u.account.current.Load() }

// NeedsPassword reports whether logging in as u proves that the client knows a secret.
func (u *User) NeedsPassword() bool { return !u.noPassword }

// HasPassword reports whether the user has been given any password.
func (u *User) HasPassword() bool { return len(u.passwords) > 0 }

// accepts compares digests, so that the time it takes gives away neither the
// password nor its length. A nil User accepts nothing.
func (u *User) accepts(password string) bool {
	given := sha256.Sum256([]byte(password))
	if u == nil {
		return false
	}
	right := 0
	for i := range u.passwords {
		right |= subtle.ConstantTimeCompare(given[:], u.passwords[i][:])
	}
	return u.enabled && (right == 1 || u.noPassword)
}

// isOpen reports whether anyone can log in as u, and then do more than a health check does.
func (u *User) isOpen() bool {
	return u.enabled && u.noPassword && slices.ContainsFunc(catalog, func(cmd *Command) bool {
		return u.commands[cmd.id] && (!slices.Contains(cmd.categories, "@connection") || slices.Contains(cmd.categories, "@admin"))
	})
}

type contextKey struct{}

// NewContext returns a context that says whose request it belongs to.
func NewContext(ctx context.Context, user *User) context.Context {
	return context.WithValue(ctx, contextKey{}, user)
}

// FromContext returns the user that NewContext was given, or nil.
func FromContext(ctx context.Context) *User {
	user, _ := ctx.Value(contextKey{}).(*User)
	return user
}
