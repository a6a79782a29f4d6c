package interop

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startRelay stands between a client and the server. It gives each command
// whose name starts with "RL." to intercept in place of sending it on.
func startRelay(t *testing.T, s *server, intercept func(command []byte, client, upstream net.Conn)) (url string) {
	t.Helper()
	l, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	relay := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", s.addr())
		if !assert.NoError(t, err) {
			return
		}
		defer upstream.Close()
		go io.Copy(client, upstream) //nolint:errcheck // it ends with either connection
		for buf := make([]byte, 64<<10); ; {
			n, err := client.Read(buf)
			switch {
			case err != nil:
				return
			case bytes.Contains(buf[:n], []byte("\nRL.")):
				intercept(buf[:n], client, upstream)
			default:
				_, _ = upstream.Write(buf[:n])
			}
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relay(client)
		}
	}()
	return "redis://" + l.Addr().String()
}

// sendAndLoseReply has the server run a command, on a connection of its own.
func sendAndLoseReply(t *testing.T, s *server, command []byte) {
	t.Helper()
	lost, err := net.Dial("tcp", s.addr())
	if assert.NoError(t, err) {
		defer lost.Close()
		_, _ = lost.Write(command)
		_, _ = lost.Read(make([]byte, 1))
	}
}

func TestTheManualsExamples(t *testing.T) {
	manual, err := os.ReadFile("../docs/drop-in.md")
	require.NoError(t, err)
	code := func(language string) string {
		block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(manual)
		require.NotNil(t, block, language)
		return string(block[1])
	}
	goProgram := filepath.Join(t.TempDir(), "example")
	require.NoError(t, os.WriteFile(goProgram+".go", []byte(code("go")), 0o600))
	run(t, "go", "build", "-o", goProgram, goProgram+".go")

	for language, command := range map[string][]string{
		"js":     {"sh", "-c", `cd node && exec node --input-type=module -e "$0"`, code("js")},
		"python": {"python", "-c", code("python")},
		"go":     {goProgram},
	} {
		example := func(t *testing.T, url string) string {
			return run(t, "env", append([]string{"REDIS_URL=" + url}, command...)...)
		}
		t.Run(language+" limits", func(t *testing.T) {
			s := start(t, rlserver)
			s.dial().Do("RL.SLIDING login:ada 5 1m COST 3")
			for left := 1; left >= 0; left-- {
				assert.Equal(t, "go ahead, "+strconv.Itoa(left)+" left", example(t, s.url()))
			}
			assert.Regexp(t, `^wait \d+ ms$`, example(t, s.url()))
		})
		t.Run(language+" charges once when a command arrives twice", func(t *testing.T) {
			s := start(t, rlserver)
			assert.Equal(t, "go ahead, 4 left", example(t, startRelay(t, s, func(command []byte, _, upstream net.Conn) {
				sendAndLoseReply(t, s, command)
				_, _ = upstream.Write(command)
			})))
		})
		t.Run(language+" refuses on OOM", func(t *testing.T) {
			assert.Regexp(t, `^refused: .*no room$`, example(t, startRelay(t, start(t, rlserver), func(_ []byte, client, _ net.Conn) {
				_, _ = io.WriteString(client, "-OOM no room\r\n")
			})))
		})
	}

	t.Run("go charges once when the server pauses for 6 s", func(t *testing.T) {
		s := start(t, rlserver)
		var sent atomic.Int64
		url := startRelay(t, s, func(command []byte, _, upstream net.Conn) {
			if sent.Add(1) == 1 {
				assert.NoError(t, s.Cmd.Process.Signal(syscall.SIGSTOP))
				time.AfterFunc(6*time.Second, func() { assert.NoError(t, s.Cmd.Process.Signal(syscall.SIGCONT)) })
				time.Sleep(100 * time.Millisecond) // the signal takes effect a little later
			}
			_, _ = upstream.Write(command)
		})
		assert.Equal(t, "go ahead, 4 left", run(t, "env", "REDIS_URL="+url, goProgram))
		assert.Equal(t, int64(2), sent.Load(), "go-redis resends")
		assert.Regexp(t, `^\[1 5 4 `, s.dial().Do("RL.SLIDING login:ada 5 1m PEEK"))
	})
}
