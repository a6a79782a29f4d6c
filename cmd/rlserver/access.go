package main

import (
	"context"

	"rlserver/internal/service"
)

type accessOptions struct {
	RequirePass   string `group:"Access" name:"requirepass" placeholder:"PASSWORD" help:"Password that clients must give. Prefer RLSERVER_REQUIREPASS: other users can see flags."`
	ProtectedMode yesNo  `group:"Access" default:"yes" help:"With no, start even if other machines could connect with no password or certificate."`
}

func (o *accessOptions) validateAccess() error { return nil }

// guarded reports whether every client has to give a password.
func (o *accessOptions) guarded() bool { return o.RequirePass != "" }

// loadUsers puts in config who may use the server.
func loadUsers(_ context.Context, opts *options, config *service.Config) error {
	config.Password = opts.RequirePass
	return nil
}
