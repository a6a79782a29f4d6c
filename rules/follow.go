package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
)

// A Version is the text of a file of rules. The zero value stands for no file.
type Version struct {
	Text []byte
	// Digest is the start of the text's SHA-256, in hexadecimal.
	Digest string
}

func versionOf(text []byte) Version {
	sum := sha256.Sum256(text)
	return Version{text, hex.EncodeToString(sum[:8])}
}

// Version returns the text that the rules were parsed from. With nil rules it is zero.
func (rs *Rules) Version() Version {
	if rs == nil {
		return Version{}
	}
	return rs.version
}

// NoFile returns the File of a node that has none. It has no rules until Follow gives it some.
func NoFile() *File {
	f := new(File)
	f.state.Store(new(fileState))
	return f
}

// Own returns the last good version of the file, whether or not it is in force.
func (f *File) Own() Version { return f.state.Load().own }

// Follow puts another node's version in force. Until Lead is called, changes to this
// node's file are read and checked, but do not apply.
func (f *File) Follow(v Version, from string, logger *slog.Logger) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	f.following = true
	return f.enforce(v, from, logger)
}

// Lead puts this node's own file in force, if it has one.
func (f *File) Lead(logger *slog.Logger) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	f.following = false
	return f.enforce(f.Own(), f.path, logger)
}

func (f *File) enforce(v Version, from string, logger *slog.Logger) error {
	state := *f.state.Load()
	old := state.rules
	if v.Digest == "" || v.Digest == old.Version().Digest {
		return nil
	}
	var err error
	if state.rules, err = Parse(v.Text); err != nil {
		return err
	}
	if old == nil {
		old = new(Rules)
	}
	state.rules.inherit(old)
	f.state.Store(&state)
	logger.With("from", from, "digest", v.Digest).Info("put other rules in force", state.rules.changesSince(old)...)
	return nil
}
