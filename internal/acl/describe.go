package acl

import (
	"encoding/hex"
	"slices"
	"strings"
)

// String returns the user's line in an ACL file, with its passwords hashed, as ACL LIST shows it.
func (u *User) String() string {
	words := slices.Concat([]string{"user", u.name}, u.Flags())
	for _, hash := range u.PasswordHashes() {
		words = append(words, "#"+hash)
	}
	words = append(words, u.KeyRules())
	if !u.channels.allowAll(0) {
		words = append(words, "resetchannels")
	}
	return join(append(words, u.ChannelRules(), u.CommandRules())...)
}

// join puts spaces between the parts that are not empty.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// Flags returns the keywords that are in force, such as on and nopass.
func (u *User) Flags() []string {
	flags := []string{"off"}
	if u.enabled {
		flags[0] = "on"
	}
	if u.noPassword {
		flags = append(flags, "nopass")
	}
	if u.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// PasswordHashes returns the SHA-256 of each password, in hexadecimal.
func (u *User) PasswordHashes() (hashes []string) {
	for _, d := range u.passwords {
		hashes = append(hashes, hex.EncodeToString(d[:]))
	}
	return hashes
}

// KeyRules returns the rules that grant the user its keys.
func (u *User) KeyRules() string {
	return u.keys.rules(map[access]string{read: "%R~", write: "%W~", read | write: "~"})
}

// ChannelRules returns the rules that grant the user its channels.
func (u *User) ChannelRules() string { return u.channels.rules(map[access]string{read | write: "&"}) }

// CommandRules returns the rules that grant the user its commands.
func (u *User) CommandRules() string { return strings.Join(u.commandRules, " ") }

func (ps patterns) rules(signs map[access]string) string {
	rules := make([]string, len(ps))
	for i, p := range ps {
		rules[i] = signs[p.access] + string(p.text)
	}
	return strings.Join(rules, " ")
}
