package limiter

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/rules"
)

// A rule's shared counts are on a key of their own, which no call names. So its
// lock and its shard are known only once a key has been matched to the rule.

// sharing caches whether any rule in a file has a shared count. If none has, sharedKey
// need not match keys at all.
type sharing struct {
	rules *rules.Rules
	found bool
}

// sharedKey returns the name of the key that has the shared counts of k's rule, or nil.
func (l *Limiter) sharedKey(inForce *rules.Rules, k engine.Key) []byte {
	if inForce == nil {
		return nil
	}
	known := l.sharing.Load()
	if known == nil || known.rules != inForce {
		known = &sharing{inForce, slices.ContainsFunc(inForce.All(), func(r *rules.Rule) bool { return r.SharedKey != nil })}
		l.sharing.Store(known)
	}
	if known.found {
		if rule := inForce.Match(k.Name()); rule != nil {
			return rule.SharedKey
		}
	}
	return nil
}

// SharedLocks returns the locks that a request on some keys may need beside their own.
func (l *Limiter) SharedLocks(inForce *rules.Rules, keys []engine.Key) (locks engine.Locks) {
	for _, key := range keys {
		if shared := l.sharedKey(inForce, key); shared != nil {
			locks |= engine.KeyOf(shared).Lock()
		}
	}
	return locks
}

// reach returns why the key of a shared count cannot be used here, or nil.
func (in Scope) reach(shared engine.Key) error {
	switch {
	case in.Site != nil && in.Site.Shards > 1 && shardOf(shared.Name(), in.Site.Shards) != in.Site.Shard:
		return ErrOtherShard
	case !in.Tx.Holds(shared.Lock()):
		return LocksError(shared.Lock())
	}
	return nil
}

// sharedToken returns what a key's token is called on a shared count. Two keys may
// use the same token, and neither must pass as a repeat of the other.
func sharedToken(k engine.Key, token string) string {
	if token == "" {
		return ""
	}
	name := strconv.Quote(string(k.Name())) + " " + token
	if len(name) > limit.MaxNameBytes {
		digest := sha256.Sum256([]byte(name))
		return hex.EncodeToString(digest[:])
	}
	return name
}
