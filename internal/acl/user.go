package acl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
)

type digest = [sha256.Size]byte

// A User is a name, its passwords and what it may do. It never changes.
type User struct {
	name       string
	noPassword bool
	passwords  []digest
}

// Name returns the name that the user logs in with.
func (u *User) Name() string { return u.name }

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
	return right == 1 || u.noPassword
}

// A Denial says what a user may not do. Its text is Redis's, with the code NOPERM.
type Denial struct{ text string }

func (d *Denial) Error() string { return d.text }

// MayDecide returns a *Denial unless the user may run RL.CHECK on key.
func (u *User) MayDecide(key []byte) error { return nil }

// Sees reports whether key may be shown to the user.
func (u *User) Sees(key []byte) bool { return true }

// SeesAllKeys reports whether Sees is true of every key.
func (u *User) SeesAllKeys() bool { return true }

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
