// Package acl knows who may use a server, and what each of them may do. It reads
// Redis's ACL files. Every front end asks it, so that one set of users guards them all.
package acl

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"rlserver/internal/reload"
)

// DefaultUser is whom a client is taken for if it gives no name.
const DefaultUser = "default"

// ErrWrongPassword does not say whether the user exists. It is worded as Redis words it.
var ErrWrongPassword = errors.New("WRONGPASS invalid username-password pair or user is disabled.") //nolint:revive,staticcheck // clients match on it

// Users are the users of one server. It is safe for concurrent use.
type Users struct {
	byName atomic.Pointer[map[string]*User]
	// longestName is the length of the longest name in byName.
	longestName atomic.Int64
	log         *accessLog
	file        *reload.Watcher // nil if there is none

	mu        sync.Mutex // held to replace byName
	inFile    map[string]*User
	passwords []string // the default user's, unless it is in the file
	onChange  []func()

	keepsGuard atomic.Bool
}

// WithPassword returns Users of whom the only one is the default user, who may do
// anything. An empty password means that none is needed.
func WithPassword(password string, logger *slog.Logger) *Users {
	u := &Users{log: newAccessLog(logger)}
	u.byName.Store(new(map[string]*User))
	if password == "" {
		u.SetPasswords(nil)
	} else {
		u.SetPasswords([]string{password})
	}
	return u
}

// Anonymous returns the user of a client that has not logged in, or nil if it has to.
func (u *Users) Anonymous() *User {
	if user := u.Find(DefaultUser); user.enabled && user.noPassword {
		return user
	}
	return nil
}

// Find returns the user with this name, or nil. There is always a default user.
func (u *Users) Find(name string) *User { return (*u.byName.Load())[name] }

// All returns every user, in the order of their names.
func (u *Users) All() []*User {
	return slices.SortedFunc(maps.Values(*u.byName.Load()), func(a, b *User) int { return strings.Compare(a.name, b.name) })
}

// Login returns the user whose name and password these are, or logs that client
// failed and returns ErrWrongPassword. An empty name is the default user's.
func (u *Users) Login(name, password, client string) (*User, error) {
	name = cmp.Or(name, DefaultUser)
	user := u.Find(name)
	if user.accepts(password) {
		return user, nil
	}
	u.log.failedLogin(name, user != nil, client)
	return nil, ErrWrongPassword
}

// LoginToken is Login for a bearer token, which is "name:password", or the default
// user's password, even if that has a colon.
func (u *Users) LoginToken(token, client string) (*User, error) {
	name, password, hasName := u.SplitToken(token)
	if !hasName {
		return u.Login(DefaultUser, token, client)
	}
	named, fallback := u.Find(name), u.Find(DefaultUser)
	switch {
	case named.accepts(password):
		return named, nil
	case named != nil && fallback.noPassword: // a user's wrong password must not pass for none
	case fallback.accepts(token):
		return fallback, nil
	case named == nil: // what came before the colon may be part of a password, so it is not logged
		name = DefaultUser
	}
	u.log.failedLogin(name, true, client)
	return nil, ErrWrongPassword
}

// SplitToken splits "name:password", in which both parts may have colons. Of several users
// whose names fit, it takes the one whose password follows, or else the longest name.
func (u *Users) SplitToken(token string) (name, password string, hasName bool) {
	name, password, hasName = strings.Cut(token, ":")
	longest := int(u.longestName.Load()) // bounds the look-ups for a token full of colons
	for end := len(name) + 1; end < len(token) && end <= longest; end++ {
		if token[end] != ':' || u.Find(token[:end]) == nil {
			continue
		}
		if shorter := u.Find(name); shorter.accepts(password) && shorter.NeedsPassword() {
			break
		}
		name, password = token[:end], token[end+1:]
	}
	return name, password, hasName
}
