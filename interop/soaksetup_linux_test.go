package interop

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const (
	day = 24 * time.Hour

	// soakPatience is long, since a soak may share its machine with other work.
	soakPatience = 2 * time.Minute

	soakCapMiB  = 32
	soakKeysMiB = soakCapMiB * 3 / 4

	operatorPassword = "for-the-operator"
	planLimit        = 30
	envoyLimit       = 22
)

// ruleLimits take turns in the rules file.
var ruleLimits = [2]int{20, 25}

// A countKind is one count, as a rule and as Envoy's files spell it, with %d for its limit.
// None gains room in less than a day.
type countKind struct{ name, rule, envoy, queue string }

var countKinds = []countKind{
	{"sliding", "sliding %d 1d", "{algorithm: sliding, unit: day, requests_per_unit: %d}", "SLIDING"},
	{"yearly", "fixed %d year", "{unit: year, requests_per_unit: %d}", "BUCKET"},
	{"bucket", "bucket 1 1d burst %d", "{algorithm: bucket, unit: day, requests_per_unit: 1, burst: %d}", "SLIDING"},
}

type doorAddrs struct{ api, grpc string }

// newSoak starts a single server if shards is 0. It needs a mount namespace of its own.
func newSoak(t *testing.T, program string, shards int, machines []machine) *soak {
	t.Helper()
	if shards == 0 {
		machines = machines[:1]
	}
	c := newCluster(t, shards, machines...)
	s := &soak{files: t.TempDir(), doorAddrs: make(map[*node]doorAddrs), tally: tally{groups: make(map[string]map[string]int)}}
	s.schedule, s.pool.soak = schedule{c, s, soakRand(uint64(1000 + shards))}, s
	c.program, c.password, c.secretFlag = program, operatorPassword, "--cluster-secret-file="+s.path("secret")
	c.patience = soakPatience

	require.NoError(t, os.Mkdir(s.path("envoy"), 0o700))
	s.writeRules(0)
	s.writeUsers(0)
	s.writeSecrets(0)
	s.setClock(importerClock, -150*day) // so that no time passes for the keys of an import
	for _, n := range c.nodes {
		require.NoError(t, syscall.Mount("tmpfs", n.dir, "tmpfs", 0, fmt.Sprint("size=", s.diskBytes())))
		disk := n.dir
		t.Cleanup(func() { require.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
		addrs := doorAddrs{net.JoinHostPort(n.ip, resptest.FreePort(t)), net.JoinHostPort(n.ip, resptest.FreePort(t))}
		s.doorAddrs[n], n.dir, n.secretFlag = addrs, filepath.Join(disk, "data"), c.secretFlag
		n.enter = append(n.enter, "env", clockVariable+"="+s.path(n.ip))
		n.flags = []string{
			"--api", addrs.api, "--grpc", addrs.grpc, "--envoy-config", s.path("envoy"), "--rules", s.path("rules.toml"),
			"--aclfile", s.path("users.acl"), "--maxmemory", fmt.Sprint(soakCapMiB, "mb"),
		}
		if c.single() {
			n.flags = append(n.flags, "--sync", "always")
		}
		s.setClock(n.ip, 0)
	}
	c.start()
	for _, tag := range slotTags {
		require.Equal(t, "OK", c.nodes[0].call("SET", "ballast"+tag, ballast).Text)
	}
	return s
}

// diskBytes is the room that the manual says to leave.
func (s *soak) diskBytes() int {
	if s.single() {
		return 3*soakKeysMiB<<20 + 100e6
	}
	return 12*soakKeysMiB<<20 + 300e6
}

// mostResidentMiB is the cap and the headroom that the manual says to leave.
func (s *soak) mostResidentMiB() float64 {
	if s.single() {
		return soakCapMiB + max(soakCapMiB/4+32, 80)
	}
	return soakCapMiB + max(soakCapMiB/4+32, 128)
}

func (s *soak) path(name string) string { return filepath.Join(s.files, name) }

func (s *soak) write(name, text string) {
	require.NoError(s.t, os.WriteFile(s.path("next"), []byte(text), 0o600))
	require.NoError(s.t, os.Rename(s.path("next"), s.path(name)))
}

// writeRules leads every door to the same keys, which are named as Envoy's are. It returns the rules file.
func (s *soak) writeRules(version int64) string {
	var plans, rules, routes, descriptors string
	for _, kind := range countKinds {
		plans += fmt.Sprintf("%s = %q\n", kind.name, fmt.Sprintf(kind.rule, planLimit))
		rules += fmt.Sprintf("\"envoy:soak:%s=*\" = %q\n", kind.name, fmt.Sprintf(kind.rule, ruleLimits[version%2]))
		routes += fmt.Sprintf("[[routes]]\nmatch = \"/%s\"\nkeys = [\"envoy:soak:%[1]s=${X-Id}\"]\n", kind.name)
		descriptors += fmt.Sprintf("- {key: %s, rate_limit: %s}\n", kind.name, fmt.Sprintf(kind.envoy, envoyLimit))
	}
	rules += fmt.Sprintf("\"version%d:*\" = \"1/s\"\n", version)
	descriptors += fmt.Sprintf("- {key: version%d, rate_limit: {unit: second, requests_per_unit: 1}}\n", version)
	text := "[plans]\n" + plans + "[rules]\n" + rules + routes
	s.write("rules.toml", text)
	s.write("envoy/soak.yaml", "domain: soak\ndescriptors:\n"+descriptors)
	return text
}

func soakPassword(version int64) string { return fmt.Sprint("password-", version) }

// writeUsers gives the same passwords to "app", who may use the shared keys, and to "outsider", who may not.
func (s *soak) writeUsers(versions ...int64) {
	var rules string
	for _, version := range versions {
		rules += " >" + soakPassword(version)
	}
	rules += " +@ratelimit +@connection +eval +rl.top +rl.ban +rl.unban +rl.assign +rl.override\n"
	s.write("users.acl", "user default on >"+operatorPassword+" ~* &* +@all\nuser app on ~envoy:soak:*"+rules+"user outsider on ~other:*"+rules)
}

func (s *soak) writeSecrets(versions ...int) {
	var text string
	for _, version := range versions {
		text += fmt.Sprintln("only-for-these-tests", version)
	}
	s.write("secret", text)
}

const (
	clockVariable = "TEST_CLOCK_FILE"
	importerClock = "importer"
)

// toMidyear moves today to the middle of a year, so that no yearly window ends during a soak.
var toMidyear = time.Until(time.Date(2030, time.July, 1, 0, 0, 0, 0, time.UTC))

// setClock sets how far the wall clock of a process is from the soak's date.
func (s *soak) setClock(name string, ahead time.Duration) {
	s.write(name, (toMidyear + ahead).String())
}

// buildWithSteppedClock builds rlserver with one change: its wall clock is ahead of
// the machine's by the duration in a file. An overlay keeps that out of the real program.
func buildWithSteppedClock(t *testing.T) (program string) {
	t.Helper()
	original, err := filepath.Abs("../engine/systemclock.go")
	require.NoError(t, err)
	const wall = "{ return time.Now() }"
	source := fileText(t, original)
	require.Equal(t, 1, strings.Count(source, wall), "the wall clock is no longer read like this")
	source = strings.NewReplacer(`"time"`, `"time"; "os"`, wall, `{
		text, _ := os.ReadFile(os.Getenv("`+clockVariable+`"))
		ahead, err := time.ParseDuration(string(text))
		if err != nil {
			panic(err)
		}
		return time.Now().Add(ahead)
	}`).Replace(source)

	dir := t.TempDir()
	changed, overlayFile, program := filepath.Join(dir, "clock.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "rlserver")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(changed, []byte(source), 0o600))
	require.NoError(t, os.WriteFile(overlayFile, overlay, 0o600))
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "..", "-pgo=off", "-trimpath", "-ldflags=-w", "-overlay", overlayFile, "-o", program, "./cmd/rlserver")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
