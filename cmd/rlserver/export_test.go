package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// runTool runs a subcommand to its end.
func runTool(t *testing.T, stdin io.Reader, args ...string) (stdout []byte, stderr string, exitCode int) {
	t.Helper()
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"TEST_RUNS_MAIN=1"}, stdin, &log
	stdout, err := cmd.Output()
	require.NotNil(t, cmd.ProcessState, err)
	return stdout, log.String(), cmd.ProcessState.ExitCode()
}

func openFileOf(t *testing.T, contents []byte) *os.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "counts.rl")
	require.NoError(t, os.WriteFile(path, contents, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestExportAndImportTellTheTruth(t *testing.T) {
	cert, fromPort, tlsPort, toPort := resptest.NewCertificate(t), resptest.FreePort(t), resptest.FreePort(t), resptest.FreePort(t)
	from := start(t, "--port", fromPort, "--tls-port", tlsPort, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile,
		"RLSERVER_REQUIREPASS=hunter2").Dial("tcp", loopback(fromPort))
	to, toURL := start(t, "--port", toPort).Dial("tcp", loopback(toPort)), "redis://"+loopback(toPort)
	from.Do("AUTH hunter2")
	from.Do("RL.FIXED org:1 100 1h COST 90")
	for _, key := range []string{"a", "b", "c"} {
		from.Call("SET", key, strings.Repeat("x", 300_000))
	}

	file, log, code := runTool(t, nil, "export", "rediss://default:hunter2@localhost:"+tlsPort, "--cacert", cert.CertFile)
	assert.Equal(t, "exported 4 keys\n", log, "there is no progress bar in a log")
	require.Zero(t, code)

	_, log, code = runTool(t, openFileOf(t, file[:len(file)-1]), "import", toURL)
	assert.Regexp(t, "cut short.*nothing was imported", log)
	assert.Equal(t, 1, code)
	assert.Equal(t, "0", to.Do("DBSIZE"))

	_, log, code = runTool(t, bytes.NewReader(file[:len(file)-1]), "import", toURL)
	assert.Regexp(t, "cut short.*the server took "+to.Do("DBSIZE")+" keys before that", log)
	assert.Equal(t, 1, code)

	to.Do("FLUSHALL")
	_, log, code = runTool(t, openFileOf(t, file), "import", toURL)
	assert.Equal(t, "imported 4 keys: 4 added, 0 merged, 0 kept as the server had them, 0 expired\n", log)
	assert.Zero(t, code)

	assert.Regexp(t, `^\[1 100 5 `, to.Do("RL.FIXED org:1 100 1h COST 5"))
	_, log, code = runTool(t, bytes.NewReader(file), "import", toURL)
	assert.Equal(t, "imported 4 keys: 0 added, 0 merged, 4 kept as the server had them, 0 expired\n", log)
	assert.Zero(t, code)
	assert.Regexp(t, `^\[1 100 4 `, to.Do("RL.FIXED org:1 100 1h"))
}

func TestOneInterruptEndsAnExportWhoseReaderHasStalled(t *testing.T) {
	port := resptest.FreePort(t)
	start(t, "--port", port).Dial("tcp", loopback(port)).Call("SET", "k", strings.Repeat("x", 2<<20))
	var log strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), resptest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "export", "redis://"+loopback(port))
	cmd.Env, cmd.Stderr = []string{"TEST_RUNS_MAIN=1"}, &log
	file, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = file.Read(make([]byte, 1))
	require.NoError(t, err)

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	assert.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Contains(t, log.String(), "interrupted")
}

func TestExportAndImportNameTheirErrorsAndNoPassword(t *testing.T) {
	port := resptest.FreePort(t)
	start(t, "--port", port, "RLSERVER_REQUIREPASS=hunter2").Dial("tcp", loopback(port))
	url := "redis://:hunter2@" + loopback(port)
	for args, want := range map[string]string{
		"export redis://:hunter22@" + loopback(port): "WRONGPASS",
		"import " + url + " counts.rl":               "give a file with < FILE",
		"export " + url + "/3":                       "every database is copied",
		"import " + url:                              "cut short",
		"import " + url + " --match x":               "--match needs --from",
		"import " + url + " --from redis://:hunter2@" + loopback(resptest.FreePort(t)): "connection refused",
		"import " + url + " --from redis://:hunter2%@" + loopback(port):                "--from: want one URL",
		"import " + url + " --from " + url + " --from-cacert x":                        "TLS is off",
	} {
		stdout, log, code := runTool(t, nil, strings.Fields(args)...)
		assert.Equal(t, 1, code, args)
		assert.Contains(t, log, want, args)
		assert.NotContains(t, log, "hunter2", args)
		assert.Empty(t, stdout, args)
	}
}
