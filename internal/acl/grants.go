package acl

import (
	"errors"
	"strings"
	"sync"
)

// In a cluster, the node that a client is connected to judges all that the client
// does. When part of that has to happen on a leader, as for the commands of a script,
// the node sends the user's grants along. So a leader whose own file is older or
// newer neither lets more through nor refuses a user that it has not heard of.

// Grants returns the user's name and what it may do, with no password.
func (u *User) Grants() string { return u.grants }

// maxCachedBytes holds the grants of all the users in the largest file, so only their
// old versions can fill the cache. It is then emptied.
const maxCachedBytes = 2 * maxFileBytes

// A GrantCache makes users of the grants that nodes send. The zero value is ready,
// and it is safe for concurrent use.
type GrantCache struct {
	mu    sync.RWMutex
	users map[string]*User
	bytes int // of the keys of users
}

// User returns a user with these grants. It is good for Name, Check and Sees, and cannot log in.
func (c *GrantCache) User(grants []byte) (*User, error) {
	c.mu.RLock()
	user := c.users[string(grants)]
	c.mu.RUnlock()
	if user != nil {
		return user, nil
	}
	words := strings.Fields(string(grants))
	if len(words) == 0 {
		return nil, errors.New("the grants name no user")
	}
	user, err := newUser(words[0], words[1:])
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == nil || c.bytes > maxCachedBytes {
		c.users, c.bytes = make(map[string]*User), 0
	}
	c.bytes += len(grants)
	c.users[string(grants)] = user
	return user, nil
}
