package acl

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rlserver/internal/ascii"
)

// newUser returns a user that starts with nothing and is then given each rule in
// turn, as in Redis. No error quotes what may be a password.
func newUser(name string, rules []string) (*User, error) {
	u := &User{name: name}
	u.reset()
	for i, rule := range rules {
		if err := u.apply(rule); err != nil {
			return nil, fmt.Errorf("rule %d of user %s: %w", i+1, quote(name), err)
		}
	}
	u.commands = make([]bool, len(catalog))
	for _, cmd := range catalog {
		u.commands[cmd.id] = cmd.always || allows(u.commandRules, cmd)
	}
	u.keyIndex = newIndex(u.keys)
	u.unrestricted = !slices.Contains(u.commands, false) && u.keys.allowAll(read|write) && u.channels.allowAll(0)
	u.grants = join(name, u.KeyRules(), u.ChannelRules(), u.CommandRules())
	return u, nil
}

func quote(word string) string { return ascii.Quote([]byte(word)) }

func lower(word string) string { return string(ascii.AppendLower(nil, []byte(word))) }

func (u *User) reset() { *u = User{name: u.name, commandRules: []string{"-@all"}} }

// apply takes one rule, which is not empty.
func (u *User) apply(rule string) error {
	switch rest := rule[1:]; rule[0] {
	case '>', '<', '#', '!':
		return u.applyPassword(rule[0], rest)
	case '~', '%':
		return u.applyKeys(rule)
	case '&':
		if u.channels.allowAll(0) && rest != "*" {
			return fmt.Errorf("%s has no effect after &* or allchannels: put resetchannels before it", quote(rule))
		}
		u.channels = u.channels.with(rest, read|write)
		return nil
	case '+', '-':
		return u.applyCommands(lower(rule))
	case '(':
		return errors.New("selectors, the rules in parentheses, are not supported: make a user for each")
	}
	return u.applyKeyword(lower(rule))
}

var synonyms = map[string]string{"allkeys": "~*", "allchannels": "&*", "allcommands": "+@all", "nocommands": "-@all"}

func (u *User) applyKeyword(word string) error {
	if rule, ok := synonyms[word]; ok {
		return u.apply(rule)
	}
	switch word {
	case "on", "off":
		u.enabled = word == "on"
	case "nopass", "resetpass":
		u.noPassword, u.passwords = word == "nopass", nil
	case "resetkeys":
		u.keys = nil
	case "resetchannels":
		u.channels = nil
	case "reset":
		u.reset()
	case "sanitize-payload", "skip-sanitize-payload": // Redis saves one with each user. They are about RESTORE alone
		u.skipSanitize = word == "skip-sanitize-payload"
	case "clearselectors": // there are none
	default:
		return errors.New("it is not a rule: a password starts with >, keys with ~, channels with &, and commands with + or -; " +
			"no rule has quotes or spaces")
	}
	return nil
}

func parseDigest(text string) (d digest, ok bool) {
	decoded, err := hex.DecodeString(text)
	return d, err == nil && copy(d[:], decoded) == len(d) && len(decoded) == len(d)
}

func (u *User) applyPassword(sign byte, text string) error {
	d, ok := sha256.Sum256([]byte(text)), true
	if sign == '#' || sign == '!' {
		d, ok = parseDigest(text)
	}
	adds, at := sign == '>' || sign == '#', slices.Index(u.passwords, d)
	switch {
	case !ok:
		return fmt.Errorf("%c takes a password's SHA-256, as 64 hexadecimal digits; a comment starts with # and a space", sign)
	case d == sha256.Sum256(nil):
		return errors.New("the password is empty: for a user that needs none, write nopass")
	case adds && at < 0:
		u.passwords, u.noPassword = append(u.passwords, d), false
	case !adds && at < 0:
		return errors.New("it removes a password that the user does not have")
	case !adds:
		u.passwords = slices.Delete(u.passwords, at, at+1)
	}
	return nil
}

var keyAccesses = map[string]access{"": read | write, "%r": read, "%w": write, "%rw": read | write, "%wr": read | write}

func (u *User) applyKeys(rule string) error {
	marks, text, found := strings.Cut(rule, "~")
	granted := keyAccesses[lower(marks)]
	switch {
	case !found || granted == 0:
		return fmt.Errorf("%s is not a pattern of keys: write ~, %%R~ or %%W~ before one", quote(rule))
	case u.keys.allowAll(read|write) && (text != "*" || granted != read|write):
		return fmt.Errorf("%s has no effect after ~* or allkeys: put resetkeys before it", quote(rule))
	}
	u.keys = u.keys.with(text, granted)
	return nil
}

// applyCommands takes a rule in lower case that starts with + or -. It replaces the
// earlier rules that it leaves without effect.
func (u *User) applyCommands(rule string) error {
	if err := checkCommandName(rule[1:]); err != nil {
		return fmt.Errorf("%s: %w", quote(rule), err)
	}
	u.commandRules = append(slices.DeleteFunc(u.commandRules, func(earlier string) bool { return covers(rule[1:], earlier[1:]) }), rule)
	return nil
}

// covers reports whether a rule for name is also one for other, by their names alone.
func covers(name, other string) bool {
	parent, _, _ := strings.Cut(other, "|")
	return name == "@all" || name == other || name == parent
}

// allows reports whether the last of the rules that apply to cmd is a plus.
func allows(rules []string, cmd *Command) bool {
	for _, rule := range slices.Backward(rules) {
		if covers(rule[1:], cmd.name) || slices.Contains(cmd.categories, rule[1:]) || rule == "-@write" && cmd.changes {
			return rule[0] == '+'
		}
	}
	return false
}

// checkCommandName accepts the commands of Redis that rlserver lacks, since nobody
// can run those whatever the rule says. It refuses a misspelt name, which after a
// minus would leave a command allowed.
func checkCommandName(name string) error {
	category, isCategory := strings.CutPrefix(name, "@")
	parent, _, nested := strings.Cut(name, "|")
	switch {
	case isCategory && (category == "all" || slices.Contains(Categories(), category) || slices.Contains(moduleCategories, category)):
		return nil
	case isCategory:
		return errors.New("unknown category: ACL CAT lists them")
	case Lookup(name) != nil || isModuleCommand(name):
		return nil
	case !nested || Lookup(parent) == nil:
		return errors.New("unknown command")
	case Lookup(parent+"|help") != nil:
		return errors.New("unknown subcommand")
	}
	return errors.New("a rule for a command's first argument is not supported: allow the whole command, or none of it")
}
