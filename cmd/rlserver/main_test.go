package main

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
	"rlserver/internal/service"
)

// TestMain lets the tests run this binary as the real program.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_RUNS_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

// start runs rlserver. Words of the form RLSERVER_X=y go to its environment.
func start(t *testing.T, words ...string) *resptest.Process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = []string{"TEST_RUNS_MAIN=1"}
	for _, word := range words {
		if strings.HasPrefix(word, "RLSERVER_") {
			cmd.Env = append(cmd.Env, word)
		} else {
			cmd.Args = append(cmd.Args, word)
		}
	}
	return resptest.Start(t, cmd)
}

func loopback(port string) string { return "127.0.0.1:" + port }

func TestServesUntilSIGTERM(t *testing.T) {
	port, socket := resptest.FreePort(t), filepath.Join(t.TempDir(), "s")
	p := start(t, "RLSERVER_PORT="+port, "RLSERVER_REQUIREPASS=hunter2", "--unixsocket", socket)
	overSocket := p.Dial("unix", socket)
	info, err := os.Stat(socket)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o660), info.Mode().Perm())

	client := redis.NewClient(&redis.Options{Addr: loopback(port), Password: "hunter2"})
	defer client.Close()
	d, err := client.Do(t.Context(), "RL.SLIDING", "login:ada", 5, "1m").Int64Slice()
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 5, 4, 0}, d[:4])
	assert.Equal(t, "+OK", overSocket.Do("AUTH hunter2"))
	assert.Equal(t, `["bind" "127.0.0.1"]`, overSocket.Do("CONFIG GET bind"))

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, p.ExitCode())
	assert.NoFileExists(t, socket)
	assert.NotContains(t, p.Log(), "hunter2")
}

func TestTakesOverTheSocketOfAKilledServerOnly(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	args := []string{"--port", "0", "--unixsocket", socket}
	first := start(t, args...)
	first.Dial("unix", socket)

	second := start(t, args...)
	assert.Equal(t, 1, second.ExitCode())
	assert.Contains(t, second.Log(), "a server is listening on")

	require.NoError(t, first.Process.Kill())
	first.ExitCode()
	assert.Equal(t, "+PONG", start(t, args...).Dial("unix", socket).Do("PING"))
}

func TestTLSWithClientCertificates(t *testing.T) {
	cert, other, port := resptest.NewCertificate(t), resptest.NewCertificate(t), resptest.FreePort(t)
	p := start(t, "--port", "0", "--tls-port", port,
		"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", cert.CertFile)
	dial := func(certs ...tls.Certificate) *resptest.Client {
		config := &tls.Config{RootCAs: cert.Pool, ServerName: "localhost", Certificates: certs}
		return resptest.Over(t, tls.Client(p.Dial("tcp", loopback(port)).Conn, config))
	}

	large := strings.Repeat("x", 1<<20)
	assert.Equal(t, large, dial(cert.Pair).Call("ECHO", large).Text)
	slow := dial(cert.Pair)
	slow.Send(strings.Repeat(resptest.Encode("ECHO", large), 20) + "QUIT\r\n")
	for range 20 {
		assert.Len(t, slow.Receive().Text, len(large), "closing loses no reply that was waiting")
	}
	for _, c := range []*resptest.Client{dial(), dial(other.Pair)} {
		c.Send("PING\r\n")
		_, err := c.TryReceive()
		assert.Error(t, err)
	}
	assert.Contains(t, p.Dial("tcp", loopback(port)).Do("PING"), "-ERR this port speaks TLS")
}

func TestRefusesToStartAndSaysWhatToDo(t *testing.T) {
	cert, busy := resptest.NewCertificate(t), resptest.FreePort(t)
	start(t, "--port", busy).Dial("tcp", loopback(busy))
	withTLS := " --tls-port " + resptest.FreePort(t) + " --tls-cert-file " + cert.CertFile + " --tls-key-file " + cert.KeyFile
	for args, want := range map[string]string{
		"--bind 0.0.0.0":                                               "Set --requirepass",
		"RLSERVER_BIND=127.0.0.1,::":                                   "Set --requirepass",
		"--bind 0.0.0.0 --port 0" + withTLS:                            "Set --requirepass",
		"--bind 0.0.0.0 --tls-ca-cert-file " + cert.CertFile + withTLS: "--port 0",
		"--port " + busy:                                               "choose another --port",
		"--port 70000":                                                 "--port",
		"RLSERVER_PORT=tcp://elsewhere":                                "error: RLSERVER_PORT: ",
		"RLSERVER_PORT=1 --port=x":                                     "error: --port: ",
		"--port 0":                                                     "nothing to listen on",
		"--maxclients 0":                                               "at least 1",
		"--protected-mode maybe":                                       "want yes or no",
		"--tls-port 1":                                                 "needs --tls-cert-file",
		"--tls-cert-file x":                                            "set --tls-port",
		"--tls-ca-cert-file " + cert.KeyFile + withTLS:                 "holds no PEM certificate",
		"--port 0 --unixsocket " + cert.CertFile:                       "is not a socket",
	} {
		p := start(t, strings.Fields(args)...)
		assert.NotZero(t, p.ExitCode(), args)
		assert.Contains(t, p.Log(), want, args)
	}
}

func TestWhatMayListenBeyondLoopback(t *testing.T) {
	for name, opts := range map[string]options{
		"a password":          {Port: 1, accessOptions: accessOptions{RequirePass: "x", ProtectedMode: "yes"}},
		"client certificates": {tlsOptions: tlsOptions{TLSPort: 1, TLSCACertFile: "x"}, accessOptions: accessOptions{ProtectedMode: "yes"}},
		"no protection":       {Port: 1, accessOptions: accessOptions{ProtectedMode: "no"}},
	} {
		opts.Bind = []string{"0.0.0.0"}
		require.NoError(t, loadUsers(t.Context(), &opts, new(service.Config)))
		_, err := resolve(&opts)
		assert.NoError(t, err, name)
	}
}

func TestAFlagOverridesItsVariableAndAnEmptyOneIsUnset(t *testing.T) {
	port := resptest.FreePort(t)
	p := start(t, "RLSERVER_PORT=tcp://elsewhere", "RLSERVER_TLS_PORT=", "RLSERVER_LOG_JSON=true", "--port", port)
	assert.Equal(t, "+PONG", p.Dial("tcp", loopback(port)).Do("PING"))
	assert.Contains(t, p.Log(), `"msg":"listening","address":"`+loopback(port)+`"`)
}

func TestAMistypedPasswordIsNotQuotedBack(t *testing.T) {
	for _, args := range []string{"--requirepass -hunter2", "--requirepass --hunter2", "--requirepass my hunter2", "--requirepass=my hunter2"} {
		p := start(t, strings.Fields(args)...)
		assert.NotZero(t, p.ExitCode(), args)
		assert.NotContains(t, p.Log(), "hunter2", args)
	}
}

func TestVersion(t *testing.T) {
	p := start(t, "--version")
	assert.Zero(t, p.ExitCode())
	assert.Equal(t, "rlserver dev\n", p.Log())
}

func TestHelpAndVersionNeedNoDashes(t *testing.T) {
	for args, want := range map[string]string{
		"help":         "Usage: rlserver [flags]",
		"version":      "rlserver dev",
		"cluster":      "Usage: rlserver cluster",
		"cluster help": "Usage: rlserver cluster",
	} {
		p := start(t, strings.Fields(args)...)
		assert.Zero(t, p.ExitCode(), args)
		assert.Contains(t, p.Log(), want, args)
	}
}

func TestTheManualHasEveryFlagOfTheHelp(t *testing.T) {
	p := start(t, "--help", "RLSERVER_REQUIREPASS=hunter2")
	require.Zero(t, p.ExitCode())
	assert.NotContains(t, p.Log(), "hunter2")
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	flags := regexp.MustCompile(`--[a-z-]+`).FindAllString(p.Log(), -1)
	require.NotEmpty(t, flags)
	for _, flag := range flags {
		assert.Contains(t, string(manual), "`"+flag+"`")
	}
}
