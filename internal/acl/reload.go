package acl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"rlserver/internal/reload"
)

// ErrNoFile is the error of Reload on a server that has no ACL file.
var ErrNoFile = errors.New("this instance is not configured to use an ACL file: start it with --aclfile")

// SetPasswords replaces the passwords of a default user that is not in the ACL file.
// Any of them will do.
func (u *Users) SetPasswords(passwords []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.passwords = passwords
	u.publish()
}

// Open takes the users from the ACL file at path, which has to be good. It is called
// at most once, before u is shared. The caller runs the watcher.
func (u *Users) Open(path string) (watcher *reload.Watcher, err error) {
	u.file, err = reload.Open(reload.Source[map[string]*User]{
		Kind:  "acl",
		Paths: reload.Files(path),
		Read:  func([]string) (map[string]*User, error) { return u.read(path) },
		Apply: func(users map[string]*User, logger *slog.Logger) {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.inFile = users
			added, changed, removed := u.publish()
			logger.Info("reloaded the users", "file", path, "users", len(users),
				"added", abridged(added), "changed", abridged(changed), "removed", abridged(removed))
		},
	})
	return u.file, err
}

// abridged keeps a list of names short enough for a line of the log.
func abridged(names []string) []string {
	const most = 50
	if len(names) <= most {
		return names
	}
	return append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
}

// HasFile reports whether the users come from an ACL file.
func (u *Users) HasFile() bool { return u.file != nil }

// Reload reads the ACL file now. If it is bad, the users stay as they are.
func (u *Users) Reload() error {
	if u.file == nil {
		return ErrNoFile
	}
	return u.file.Reload(u.log.logger)
}

// OnChange has f called after each reload that changed or removed a user. f must not
// wait, or change the users.
func (u *Users) OnChange(f func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.onChange = append(u.onChange, f)
}

// Guarded reports whether a client has to know a password to do more than a health check.
func (u *Users) Guarded() bool { return !slices.ContainsFunc(u.All(), (*User).isOpen) }

// KeepGuarded returns Guarded, and from now on refuses a file that would make it
// false. It is for a server that strangers can reach.
func (u *Users) KeepGuarded() bool {
	u.keepsGuard.Store(true)
	return u.Guarded()
}

// read returns the users in a file, if they can be put in force.
func (u *Users) read(path string) (map[string]*User, error) {
	users, err := readFile(path)
	if err != nil {
		return nil, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if users[DefaultUser] != nil && len(u.passwords) > 0 {
		return nil, fmt.Errorf("%s has the user default, and so does --requirepass: keep one of them", path)
	}
	for _, user := range users {
		if u.keepsGuard.Load() && user.isOpen() {
			return nil, fmt.Errorf("%s: user %s has nopass, and other machines can reach this server: "+
				"give it a password, or restart with --protected-mode no", path, quote(user.name))
		}
	}
	return users, nil
}

// publish puts u.inFile and u.passwords in force, and names the users that differ.
func (u *Users) publish() (added, changed, removed []string) {
	old, users := *u.byName.Load(), map[string]*User{DefaultUser: u.impliedDefault()}
	maps.Copy(users, u.inFile)
	for _, name := range slices.Sorted(maps.Keys(users)) {
		switch user, was := users[name], old[name]; {
		case was == nil:
			user.account, added = &account{log: u.log}, append(added, name)
		case was.String() == user.String():
			users[name] = was
		default:
			user.account, changed = was.account, append(changed, name)
		}
		users[name].account.current.Store(users[name])
	}
	longest := 0
	for name := range users {
		longest = max(longest, len(name))
	}
	u.longestName.Store(int64(longest))
	u.byName.Store(&users)
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if users[name] == nil {
			old[name].account.current.Store(nil)
			removed = append(removed, name)
		}
	}
	if len(changed)+len(removed) > 0 {
		for _, f := range u.onChange {
			f()
		}
	}
	return added, changed, removed
}

// impliedDefault returns the default user if the file does not have one. In Redis
// that user needs no password and may do anything, which would undo the whole file.
func (u *Users) impliedDefault() *User {
	rules := []string{"on", "nopass", "~*", "&*", "+@all"}
	if len(u.passwords) == 0 && u.inFile != nil {
		rules = nil
	}
	for _, password := range u.passwords {
		rules = append(rules, fmt.Sprintf("#%x", sha256.Sum256([]byte(password))))
	}
	user, err := newUser(DefaultUser, rules)
	if err != nil {
		panic(err) // only for an empty password, which callers leave out
	}
	return user
}
