// Package acl knows who may use a server, and what each of them may do. Every
// front end asks it, so that one set of users guards them all.
package acl

import (
	"crypto/sha256"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"

	"rlserver/internal/logging"
)

// DefaultUser is whom a client is taken for if it gives no name.
const DefaultUser = "default"

// ErrWrongPassword does not say whether the user exists. It is worded as Redis words it.
var ErrWrongPassword = errors.New("WRONGPASS invalid username-password pair or user is disabled.")

// Users are the users of one server. It is safe for concurrent use.
type Users struct {
	warnings *logging.Throttled
	byName   atomic.Pointer[map[string]*User]
}

// WithPassword returns Users of whom the only one is the default user, who may do
// anything. An empty password means that none is needed.
func WithPassword(password string, logger *slog.Logger) *Users {
	user := &User{name: DefaultUser, noPassword: password == ""}
	if password != "" {
		user.passwords = []digest{sha256.Sum256([]byte(password))}
	}
	u := &Users{warnings: logging.NewThrottled(logger)}
	u.byName.Store(&map[string]*User{DefaultUser: user})
	return u
}

// Anonymous returns the user of a client that has not logged in, or nil if it has to.
func (u *Users) Anonymous() *User {
	if user := u.Find(DefaultUser); user != nil && user.noPassword {
		return user
	}
	return nil
}

// Find returns the user with this name, or nil.
func (u *Users) Find(name string) *User { return (*u.byName.Load())[name] }

// Login returns the user whose name and password these are, or logs that client
// failed and returns ErrWrongPassword. An empty name is the default user's.
func (u *Users) Login(name, password, client string) (*User, error) {
	if name == "" {
		name = DefaultUser
	}
	if user := u.Find(name); user.accepts(password) {
		return user, nil
	}
	return nil, u.failed(name, client)
}

// LoginToken is Login for a bearer token, which is the default user's password,
// or "name:password".
func (u *Users) LoginToken(token, client string) (*User, error) {
	if user := u.Find(DefaultUser); user.accepts(token) {
		return user, nil
	}
	name, password, _ := strings.Cut(token, ":")
	if user := u.Find(name); user.accepts(password) {
		return user, nil
	}
	return nil, u.failed(DefaultUser, client)
}

func (u *Users) failed(name, client string) error {
	u.warnings.Warn("a client gave a wrong user or password", "user", name, "client", client)
	return ErrWrongPassword
}
