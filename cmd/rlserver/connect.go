package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"rlserver/internal/redisurl"
)

// replyTimeout is well above the time for which a cluster holds a command during an election.
const replyTimeout = 30 * time.Second

// connectOptions are how a subcommand reaches a running server.
type connectOptions struct {
	// URL is a list so that kong never quotes a second word, which may be part of a password.
	URL      []string `arg:"" name:"url" sep:"none" help:"redis://[:password@]host[:port][/db], rediss:// for TLS, or unix://[:password@]/path[?db=N]."`
	Password string   `placeholder:"PASSWORD" help:"For a URL that has none. Prefer RLSERVER_PASSWORD."`
	CACert   string   `name:"cacert" placeholder:"FILE" help:"Authorities to trust for rediss://, in place of the system's."`
	Cert     string   `placeholder:"FILE" help:"A client certificate for rediss://."`
	Key      string   `placeholder:"FILE" help:"Its private key."`
}

var errURLForm = errors.New("want one URL: redis://[:password@]host[:port][/db], or rediss:// or unix://, " +
	"with any of / ? # % or space in the password percent-encoded")

// client returns a client that sends no command twice. No error shows the password.
func (o *connectOptions) client() (*redis.Client, error) {
	raw := strings.TrimSpace(strings.Join(o.URL, " "))
	if len(o.URL) != 1 || !redisurl.Safe(raw) {
		return nil, errURLForm
	}
	settings, err := redis.ParseURL(raw)
	if err != nil {
		return nil, err
	}
	settings.Password = cmp.Or(settings.Password, o.Password)
	settings.ReadTimeout = cmp.Or(settings.ReadTimeout, replyTimeout)
	settings.Protocol, settings.MaxRetries, settings.DialerRetries = 3, -1, 1
	if err := o.addCertificates(settings.TLSConfig); err != nil {
		return nil, err
	}
	logging.Disable() // it would repeat the errors that are returned
	return redis.NewClient(settings), nil
}

func (o *connectOptions) addCertificates(config *tls.Config) error {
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
