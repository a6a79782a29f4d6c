package interop

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

const (
	alertsFile    = "../deploy/prometheus/alerts.yml"
	dashboardFile = "../deploy/grafana/dashboard.json"
)

// scrapeMetrics waits until there are metrics at an address, and returns them.
func scrapeMetrics(t *testing.T, addr string) (metrics string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/metrics", nil)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		metrics = string(body)
	}, resptest.Patience, 20*time.Millisecond)
	return metrics
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// scrapeExporter returns what redis_exporter makes of a server, and requires that it logs no error.
func scrapeExporter(t *testing.T, s *server) string {
	t.Helper()
	addr := loopback + ":" + resptest.FreePort(t)
	exporter := resptest.Start(t, exec.CommandContext(t.Context(), "redis_exporter", "--redis.addr", s.url(), "--web.listen-address", addr))
	metrics := scrapeMetrics(t, addr)
	require.Contains(t, metrics, "\nredis_up 1\n")
	require.NotContains(t, exporter.Log(), "level=error")
	s.requireNoAlarm(t)
	require.NotContains(t, metrics, "\nredis_errors_total")
	return metrics
}

func TestRedisExporterFillsItsDashboard(t *testing.T) {
	s := startWithEveryType(t, "--maxmemory", "100000000")
	c := s.dial()
	for _, line := range []string{"GET string", "GET string", "GET missing", "KEYS *"} {
		c.Do(line)
	}
	metrics := scrapeExporter(t, s)
	// These are all that the dashboard which comes with the exporter shows.
	for _, series := range []string{
		`uptime_in_seconds \d+`, `connected_clients 4`, `blocked_clients 0`,
		`memory_used_bytes ` + s.infoField(t, "used_memory"), `memory_max_bytes 1e\+08`,
		`commands_total{cmd="get"} 3`, `commands_total{cmd="rl.fixed"} 1`, `commands_duration_seconds_total{cmd="keys"} [0.]*[1-9].*`,
		`keyspace_hits_total 2`, `keyspace_misses_total 1`, `net_input_bytes_total [1-9]\d\d`, `net_output_bytes_total [1-9]\d+`,
		`db_keys{db="db0"} 6`, `db_keys_expiring{db="db0"} 1`, `expired_keys_total 0`, `evicted_keys_total 0`,
	} {
		assert.Regexp(t, `(?m)^redis_`+series+`$`, metrics)
	}
}

func TestRedisExporterReadsANode(t *testing.T) {
	assert.Contains(t, scrapeExporter(t, &startCluster(t, 3).nodes[0].server), "\nredis_cluster_state 1\n")
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	const tests = "../deploy/prometheus/alerts_test.yml"
	run(t, "promtool", "test", "rules", tests)
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(fileText(t, alertsFile), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, fileText(t, tests), "- alertname: "+alert[1]+"\n")
		assert.Contains(t, fileText(t, "../docs/monitoring.md"), "`"+alert[1]+"`")
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(fileText(t, dashboardFile)), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - {record: panel, expr: '" + strings.ReplaceAll(target.Expr, "$__rate_interval", "1m") + "'}\n"
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	assert.Regexp(t, `SUCCESS: [1-9]\d rules found`, run(t, "promtool", "check", "rules", "--lint=none", path))
}

func TestAlertsAndPanelsNameOnlyWhatIsExported(t *testing.T) {
	addr, certificate := loopback+":"+resptest.FreePort(t), resptest.NewCertificate(t)
	s := start(t, rlserver, "--http", addr, "--dir", t.TempDir(), "--maxmemory", "100mb", "--rules", "../deploy/rules.toml",
		"--tls-port", resptest.FreePort(t), "--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile)
	require.Regexp(t, `^\[1 `, s.dial().Do("RL.CHECK login:ada"))
	exported := scrapeMetrics(t, addr) + scrapeMetrics(t, startCluster(t, 1).nodes[0].httpAddr)

	used := fileText(t, alertsFile) + strings.ReplaceAll(fileText(t, dashboardFile), `\"`, `"`)
	names := regexp.MustCompile(`\b(rlserver|process)_\w+`).FindAllString(used, -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.True(t, regexp.MustCompile(`(?m)^`+name+`[ {]`).MatchString(exported), name)
	}
	for _, selector := range regexp.MustCompile(`\b(code|result)=~?"(.*?)"`).FindAllStringSubmatch(used, -1) {
		for value := range strings.SplitSeq(selector[2], "|") {
			assert.Contains(t, exported, selector[1]+`="`+value+`"`)
		}
	}
}

func TestANodesFailedBackupShowsInItsMetrics(t *testing.T) {
	n := startCluster(t, 1).nodes[0]
	require.Contains(t, scrapeMetrics(t, n.httpAddr), "\nrlserver_backup_failing 0\n")
	for _, other := range n.cluster.others(n) {
		other.kill() // so the node cannot confirm that it has every change
	}
	require.EqualValues(t, '-', n.call("SAVE").Kind)
	assert.Contains(t, scrapeMetrics(t, n.httpAddr), "\nrlserver_backup_failing 1\n")
}
