package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"rlserver/internal/maxclients"
	"rlserver/internal/redisurl"
)

// replyTimeout is well above the time for which a cluster holds a command during an election.
const replyTimeout = 30 * time.Second

// connectOptions are how a subcommand reaches a running server.
type connectOptions struct {
	// URL is a list so that kong never quotes a second word, which may be part of a password.
	URL         []string    `arg:"" name:"url" sep:"none" help:"redis://[[user]:password@]host[:port], rediss:// for TLS, or unix://[[user]:password@]/path."`
	Credentials credentials `embed:""`
}

// credentials are what a URL may need beside itself.
type credentials struct {
	Password string `placeholder:"PASSWORD" help:"For a URL that has none. Prefer the flag's RLSERVER_ variable."`
	CACert   string `name:"cacert" placeholder:"FILE" help:"Authorities to trust for rediss://, in place of the system's."`
	Cert     string `placeholder:"FILE" help:"A client certificate for rediss://."`
	Key      string `placeholder:"FILE" help:"Its private key."`
}

var errURLForm = errors.New("want one URL: redis://[[user]:password@]host[:port], or rediss:// or unix://, " +
	"with any of / ? # % or space in the password percent-encoded")

// helpIfNone returns the arguments of a subcommand that needs some.
func helpIfNone(args []string) []string {
	if len(args) == 0 || args[0] == "help" {
		return []string{"--help"}
	}
	return args
}

// connect returns a client of a server that has answered.
func (o *connectOptions) connect(ctx context.Context) (*redis.Client, error) {
	return o.connectWith(ctx, o.Credentials.settings)
}

// connectToAll is connect for a subcommand that covers every database.
func (o *connectOptions) connectToAll(ctx context.Context) (*redis.Client, error) {
	return o.connectWith(ctx, o.Credentials.settingsForAll)
}

func (o *connectOptions) connectWith(ctx context.Context, settingsOf func(url string) (*redis.Options, error)) (*redis.Client, error) {
	if len(o.URL) != 1 {
		return nil, fmt.Errorf("too many arguments: give a file with < FILE or > FILE; %w", errURLForm)
	}
	settings, err := settingsOf(o.URL[0])
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(settings)
	client.AddHook(maxclients.Hook{})
	// A user who may not PING has been let in all the same.
	if err := client.Ping(ctx).Err(); err != nil && !redis.HasErrorPrefix(err, "NOPERM") {
		return nil, errors.Join(fmt.Errorf("connecting to %s: %w", settings.Addr, err), client.Close())
	}
	return client, nil
}

// settings are for a client that sends no command twice. No error shows the password.
func (o *credentials) settings(url string) (*redis.Options, error) {
	if url = strings.TrimSpace(url); !redisurl.Safe(url) {
		return nil, errURLForm
	}
	settings, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	settings.Password = cmp.Or(settings.Password, o.Password)
	settings.ReadTimeout = cmp.Or(settings.ReadTimeout, replyTimeout)
	settings.Protocol, settings.MaxRetries, settings.DialerRetries = 3, -1, 1
	logging.Disable() // it would repeat the errors that are returned
	return settings, o.addCertificates(settings.TLSConfig)
}

func (o *credentials) settingsForAll(url string) (*redis.Options, error) {
	settings, err := o.settings(url)
	if err == nil && settings.DB != 0 {
		return nil, fmt.Errorf("the URL names database %d, but every database is copied: take that out of it", settings.DB)
	}
	return settings, err
}

func (o *credentials) addCertificates(config *tls.Config) error {
	if config == nil && o.CACert+o.Cert+o.Key != "" {
		return errors.New("TLS files are set but TLS is off: start the URL with rediss://")
	}
	if o.CACert != "" {
		pem, err := os.ReadFile(o.CACert)
		if err != nil {
			return fmt.Errorf("--cacert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--cacert: %s has no PEM certificate", o.CACert)
		}
	}
	if o.Cert != "" || o.Key != "" {
		pair, err := tls.LoadX509KeyPair(o.Cert, o.Key)
		if err != nil {
			return fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
