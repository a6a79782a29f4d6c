package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"rlserver/internal/acl"
	"rlserver/internal/reload"
	"rlserver/internal/service"
)

type accessOptions struct {
	RequirePass     string `group:"Access" name:"requirepass" placeholder:"PASSWORD" help:"Password that clients must give. Prefer RLSERVER_REQUIREPASS: other users can see flags."`
	RequirePassFile string `group:"Access" name:"requirepass-file" placeholder:"FILE" help:"Read that password from a file, reloaded as rules are. While it is being changed, a second line is accepted too."`
	ACLFile         string `group:"Access" name:"aclfile" placeholder:"FILE" help:"Users, their passwords, keys and commands, in Redis's ACL format. Reloaded as rules are."`
	ProtectedMode   yesNo  `group:"Access" default:"yes" help:"With no, start even if other machines could connect with no password or certificate."`

	users *acl.Users // set by loadUsers
}

func (o *accessOptions) validateAccess() error {
	if o.RequirePass != "" && o.RequirePassFile != "" {
		return errors.New("--requirepass and --requirepass-file are both set, as flags or variables: keep one")
	}
	return nil
}

// guarded reports whether every client has to give a password.
func (o *accessOptions) guarded() bool { return o.users.Guarded() }

// keepGuarded is guarded for an address that other machines can reach. In protected
// mode, no reload of the ACL file can make it false afterwards.
func (o *accessOptions) keepGuarded() bool {
	if o.ProtectedMode == "yes" {
		return o.users.KeepGuarded()
	}
	return o.guarded()
}

// loadUsers puts in config who may use the server, and has their files watched.
func loadUsers(_ context.Context, opts *options, config *service.Config) error {
	users := acl.WithPassword(opts.RequirePass, config.Logger)
	opts.users, config.Users = users, users
	if opts.RequirePassFile != "" {
		watcher, err := openPasswordFile(opts.RequirePassFile, users)
		if err != nil {
			return fmt.Errorf("cannot use --requirepass-file: %w", err)
		}
		config.Files.Watch(watcher)
	}
	if opts.ACLFile != "" {
		watcher, err := users.Open(opts.ACLFile)
		if err != nil {
			return fmt.Errorf("cannot use --aclfile: %w", err)
		}
		config.Files.Watch(watcher)
	}
	return nil
}

func openPasswordFile(path string, users *acl.Users) (*reload.Watcher, error) {
	return reload.Open(reload.Source[[]string]{
		Kind:  "password",
		Paths: reload.Files(path),
		Read:  func([]string) ([]string, error) { return readPasswords(path) },
		Apply: func(passwords []string, logger *slog.Logger) {
			users.SetPasswords(passwords)
			logger.Info("reloaded the password", "file", path, "passwords", len(passwords))
		},
	})
}

// readPasswords takes a password that has spaces around it both with and without them.
// They are most likely a slip, but a client that reads the same file will send them.
func readPasswords(path string) ([]string, error) {
	passwords, err := readSecretLines(path)
	for _, password := range passwords {
		if trimmed := strings.TrimSpace(password); trimmed != password {
			passwords = append(passwords, trimmed)
		}
	}
	return passwords, err
}
