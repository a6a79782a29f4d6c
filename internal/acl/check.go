package acl

import (
	"fmt"
	"slices"
	"strings"

	"rlserver/engine"
	"rlserver/internal/ascii"
)

// A Reason is what kind of thing a user was denied.
type Reason string

// The reasons.
const (
	DeniedCommand Reason = "command"
	DeniedKey     Reason = "key"
	DeniedChannel Reason = "channel"
)

// A Denial says what a user may not do.
type Denial struct {
	Reason Reason
	// Object is the name of the command, key or channel.
	Object string

	user *User
	cmd  *Command
}

// Error returns the text that Redis has, with its code.
func (d *Denial) Error() string { return "NOPERM " + d.Text() }

// Text returns Error without the code.
func (d *Denial) Text() string {
	if d.Reason == DeniedCommand {
		return d.Detail()
	}
	return "No permissions to access a " + string(d.Reason)
}

// Detail is Text with the names of the user and of the key or channel.
func (d *Denial) Detail() string {
	verb := "access"
	if d.Reason == DeniedCommand {
		verb = "run"
	}
	return fmt.Sprintf("User %s has no permissions to %s the %s %s", d.user.name, verb, ascii.Quote([]byte(d.Object)), d.Reason)
}

func (u *User) deny(cmd *Command, reason Reason, object []byte) *Denial {
	return &Denial{Reason: reason, Object: string(object[:min(len(object), engine.MaxKeyBytes)]), user: u, cmd: cmd}
}

// Unrestricted reports whether Check would never deny the user anything.
func (u *User) Unrestricted() bool { return u.unrestricted }

// Check returns why the user may not make a call, or nil if it may. args are all the
// call's words, as many as the command takes, and keys are those among them that are keys.
// A call that is permitted allocates nothing.
func (u *User) Check(cmd *Command, args [][]byte, keys []engine.Key) *Denial {
	if !u.commands[cmd.id] {
		return u.deny(cmd, DeniedCommand, []byte(cmd.name))
	}
	needed := cmd.firstKey
	for i := range keys {
		if !u.keyIndex.allow(keys[i].Name(), needed) {
			return u.deny(cmd, DeniedKey, keys[i].Name())
		}
		needed = cmd.otherKeys
	}
	if cmd.extra != nil {
		return u.checkExtra(cmd, args)
	}
	return nil
}

// ClearlyMay is a shortcut for Check on a call that has one key, as most decisions do.
// If it returns false, Check has to be asked.
func (u *User) ClearlyMay(cmd *Command, key []byte) bool {
	return u.commands[cmd.id] && cmd.extra == nil && u.keyIndex.few.allowByWords(key, cmd.firstKey)
}

func (u *User) checkExtra(cmd *Command, args [][]byte) *Denial {
	var channels [][]byte
	switch extra := cmd.extra; {
	case extra.everyKey != 0 && !u.keys.allowAll(extra.everyKey):
		return u.deny(cmd, DeniedKey, []byte("*"))
	case extra.withGet != 0 && slices.ContainsFunc(args[3:], isGet) && !u.keyIndex.allow(args[1], cmd.firstKey|extra.withGet):
		return u.deny(cmd, DeniedKey, args[1])
	case extra.channel:
		channels = args[1:2]
	case extra.channels:
		channels = args[1:]
	}
	for _, channel := range channels {
		if !u.MayUseChannel(channel) {
			return u.deny(cmd, DeniedChannel, channel)
		}
	}
	return nil
}

func isGet(option []byte) bool { return ascii.Is(option, "GET") }

var rlCheck, rlInfo, rlTop, rlRules = Lookup("rl.check"), Lookup("rl.info"), Lookup("rl.top"), Lookup("rl.rules")

// MayDecide returns a *Denial, and logs it, unless the user may run RL.CHECK on key.
// It is for a front end that asks the limiter itself.
func (u *User) MayDecide(key []byte) error {
	if denial := u.checkKey(rlCheck, key); denial != nil {
		u.account.log.denied(denial)
		return denial
	}
	return nil
}

// MayInspect returns a *Denial unless the user may run RL.INFO on key.
func (u *User) MayInspect(key []byte) error {
	if denial := u.checkKey(rlInfo, key); denial != nil {
		return denial
	}
	return nil
}

// checkKey is Check for a command that has one key and needs nothing else.
func (u *User) checkKey(cmd *Command, key []byte) *Denial {
	if !u.keyIndex.allow(key, cmd.firstKey) && u.commands[cmd.id] {
		return u.deny(cmd, DeniedKey, key)
	}
	return u.Check(cmd, nil, nil)
}

// MayRank reports whether the user may run RL.TOP.
func (u *User) MayRank() bool { return u.commands[rlTop.id] }

// MayListRules reports whether the user may run RL.RULES.
func (u *User) MayListRules() bool { return u.commands[rlRules.id] }

// SeesRule reports whether the rule with this pattern is only about keys that the user
// Sees. Any other rule may name another team's customer, or count its calls.
//
// The rule's pattern is tried as if it were a key, and then again with two other bytes
// for each star. So ~shop:* covers the rule shop:*, and ~shop:? does not.
func (u *User) SeesRule(pattern string) bool {
	return u.SeesAllKeys() || u.Sees([]byte(pattern)) && u.Sees([]byte(strings.ReplaceAll(pattern, "*", "\x00\x00")))
}

// Sees reports whether key may be shown to the user, which is whether it may read it.
func (u *User) Sees(key []byte) bool { return u.keyIndex.allow(key, read) }

// SeesAllKeys reports whether Sees is true of every key.
func (u *User) SeesAllKeys() bool { return u.keys.allowAll(read) }

// KeyPatterns returns the globs of the keys that the user Sees. The caller must not change them.
func (u *User) KeyPatterns() (globs [][]byte) {
	for _, p := range u.keys {
		if p.access&read != 0 {
			globs = append(globs, p.text)
		}
	}
	return globs
}

// MayUseChannel reports whether the user may subscribe and publish to a channel.
func (u *User) MayUseChannel(channel []byte) bool { return u.channels.allow(channel, 0) }
