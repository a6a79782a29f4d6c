package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"rlserver/internal/service"
)

const description = `A rate-limit server that speaks the Redis protocol.

Start it, then ask from any Redis client whether a call may go ahead:

    redis-cli RL.SLIDING login:ada 5 1m

The reply is five integers: allowed (1 or 0), limit, remaining, retry_after_ms
and reset_at_ms. RL.FIXED, RL.COUNTER and RL.BUCKET take the same words.
A limiter library that uses Redis works as it is: change its URL.

To serve other machines, set a password:

    RLSERVER_REQUIREPASS=... rlserver --bind 0.0.0.0

To manage a cluster, see "rlserver cluster --help". To list usage for billing,
see "rlserver usage --help". To back up or move keys, see "rlserver export --help"
and "rlserver import --help".

Each flag is also an environment variable, which the flag overrides:
--tls-port is RLSERVER_TLS_PORT.`

// options are the flags. Where Redis has the same setting, they have its name.
type options struct {
	Bind       []string `group:"Listening" default:"127.0.0.1" placeholder:"ADDRESS" help:"Addresses to listen on, separated by commas (default: ${default})."`
	Port       uint16   `group:"Listening" default:"6379" help:"Port for plain connections; 0 turns it off."`
	UnixSocket string   `group:"Listening" name:"unixsocket" placeholder:"PATH" help:"Also listen on this Unix socket, open to this user and group."`
	MaxClients int      `group:"Listening" name:"maxclients" default:"${maxclients}" help:"Most clients at once."`

	accessOptions
	tlsOptions
	doorOptions

	Dir       string      `group:"Keeping counts" placeholder:"PATH" help:"Keep keys in this directory, which is created if need be. Without it, a restart forgets them."`
	Sync      *syncPolicy `group:"Keeping counts" placeholder:"1s" help:"The most that a crash can lose: a duration, or always for nothing that was acknowledged."`
	MaxMemory *byteSize   `group:"Keeping counts" name:"maxmemory" placeholder:"SIZE" help:"Most memory for the process, such as 256mb or 2GB; 0 for no cap (default: three quarters of the container's or machine's)."`

	Rules      string `group:"Rules" placeholder:"FILE" help:"Limits for RL.CHECK, in TOML. Reloaded when it changes, and on SIGHUP."`
	CheckRules string `group:"Rules" placeholder:"FILE" help:"Say whether a file of rules is good, and which rule each key after FILE gets, and exit."`

	clusterOptions

	HTTP     string   `group:"Watching" name:"http" placeholder:"ADDRESS" help:"Serve /metrics, /healthz, /readyz and a status page here, such as 127.0.0.1:9379. Put tls:// in front for HTTPS."`
	LogLevel logLevel `group:"Watching" name:"loglevel" default:"info" help:"Least level to log: debug, info, warn or error."`
	LogJSON  bool     `group:"Watching" name:"log-json" help:"Log JSON lines instead of text."`

	Version kong.VersionFlag `help:"Print the version."`
}

// parse reads the command line into flags, or exits with what is wrong.
func parse(flags any, args []string, name, description string) {
	parser := kong.Must(flags, kong.Name(name), kong.Description(description),
		kong.Resolvers(kong.ResolverFunc(fromEnvironment)),
		kong.Vars{"version": "rlserver " + version, "maxclients": strconv.Itoa(service.DefaultMaxClients)})
	_, err := parser.Parse(args)
	parser.FatalIfErrorf(withoutPassword(namingVariable(err, args), args))
}

// fromEnvironment gives a flag that is not on the command line its variable's
// value. kong's own variables are parsed even then, and even when empty.
func fromEnvironment(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	value := os.Getenv(variableFor(flag.Name))
	if value == "" || flag.Name == "version" || flag.Name == "help" {
		return nil, nil
	}
	return value, nil
}

func variableFor(flag string) string {
	return "RLSERVER_" + strings.ToUpper(strings.ReplaceAll(strings.TrimPrefix(flag, "--"), "-", "_"))
}

// namingVariable blames a bad value on the variable that it came from, where kong names the flag.
func namingVariable(err error, args []string) error {
	if err == nil {
		return nil
	}
	flag, complaint, _ := strings.Cut(err.Error(), ": ")
	given := slices.ContainsFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
	if given || os.Getenv(variableFor(flag)) == "" {
		return err
	}
	return fmt.Errorf("%s: %s", variableFor(flag), complaint)
}

// withoutPassword returns a complaint about args that does not quote what may be
// a password: one that starts with a dash, or has a space and no quotes.
func withoutPassword(err error, args []string) error {
	if err == nil {
		return nil
	}
	for i, arg := range args {
		flag, _, _ := strings.Cut(arg, "=")
		if !slices.Contains([]string{"--requirepass", "--cluster-secret", "--password", "--from-password"}, flag) {
			continue
		}
		for j, word := range args[i+1:] {
			if strings.HasPrefix(word, "--") && (j > 0 || strings.Contains(arg, "=")) {
				break
			}
			if strings.Contains(err.Error(), `"`+word+`"`) || strings.HasSuffix(err.Error(), " "+word) {
				return fmt.Errorf("cannot tell where the secret ends: write %s='...', or set %s", flag, variableFor(flag))
			}
		}
	}
	return err
}

// Validate is called by kong, and refuses flags that make no sense together.
func (o *options) Validate() error {
	switch {
	case o.Sync != nil && o.Dir == "":
		return errors.New("--sync needs --dir: without it, nothing is written")
	case o.MaxClients < 1:
		return errors.New("--maxclients must be at least 1")
	case o.Port == 0 && o.TLSPort == 0 && o.UnixSocket == "":
		return errors.New("nothing to listen on: set --port, --tls-port or --unixsocket")
	}
	return cmp.Or(o.validateAccess(), o.validateTLS(), o.validateDoors(), o.validateCluster())
}

// hosts returns the addresses of --bind, which Redis separates with spaces.
func (o *options) hosts() []string { return strings.Fields(strings.Join(o.Bind, " ")) }

// settings returns what CONFIG GET may show.
func (o *options) settings() map[string]string {
	return map[string]string{
		"bind":           strings.Join(o.hosts(), " "),
		"port":           strconv.Itoa(int(o.Port)),
		"tls-port":       strconv.Itoa(int(o.TLSPort)),
		"unixsocket":     o.UnixSocket,
		"protected-mode": string(o.ProtectedMode),
		"dir":            o.Dir,
		"appendonly":     map[bool]string{false: "no", true: "yes"}[o.Dir != ""],
		"sync":           o.syncPolicy().String(),
	}
}

func (o *options) logger(w io.Writer) *slog.Logger {
	handlerOptions := &slog.HandlerOptions{Level: slog.Level(o.LogLevel)}
	if o.LogJSON {
		handlerOptions.ReplaceAttr = addressAsText
		return slog.New(slog.NewJSONHandler(w, handlerOptions))
	}
	return slog.New(slog.NewTextHandler(w, handlerOptions))
}

// addressAsText keeps JSON from spelling an address out as the fields of its struct.
func addressAsText(_ []string, attr slog.Attr) slog.Attr {
	if addr, ok := attr.Value.Any().(net.Addr); ok {
		return slog.String(attr.Key, addr.String())
	}
	return attr
}

func (o *options) syncPolicy() syncPolicy { return *cmp.Or(o.Sync, new(syncPolicy(time.Second))) }
