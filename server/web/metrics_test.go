package web

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/command"
	"rlserver/internal/service"
	"rlserver/persist"
)

// busySource has every metric, each with a value of its own.
func busySource(t *testing.T) *fakeSource {
	t.Helper()
	s := service.Status{
		Version: "v1", Uptime: time.Hour, MaxMemory: 4096, OutOfMemory: 2,
		Clients: 3, MaxClients: 4, Accepted: 5, Rejected: 6, ClientBytes: 20, WaitingForMemory: 21,
		Stats:    command.Stats{Commands: 7, UnknownCommands: 8, ByCommand: []command.Usage{{Name: "rl.check", Calls: 7}}},
		Keys:     engine.Stats{Bytes: 1024, Expired: 9},
		Disk:     &persist.Status{Lag: 1500 * time.Millisecond, Err: errors.New("disk full"), WrittenBytes: 10},
		Backup:   persist.BackupStatus{SavedAt: time.Unix(11, 0)},
		FileErrs: map[string]error{"acl": errors.New("line 1: no name"), "tls": nil}, CertificateExpiry: time.Unix(22, 0),
		Rules: numberedRules(t, 10_000, map[int]int{7: 3}), RulesErr: errors.New("line 2: no limit"),
	}
	s.Keys.Databases[0].Keys, s.Keys.Databases[1].Keys = 10, 2
	s.Keys.Decisions[limit.Sliding] = engine.Outcomes{Admitted: 13, Refused: 14, WouldRefuse: 15}
	s.Keys.Decisions[limit.Lease] = engine.Outcomes{Admitted: 16}
	s.Denied = acl.Refusals{Logins: 23, Commands: 24, Keys: 25, Channels: 26}
	s.Errors[0], s.Errors[2] = 17, 18
	s.Latency.Counts[0], s.Latency.Counts[1], s.Latency.Counts[len(service.LatencyBounds)] = 1, 2, 4
	s.Latency.Sum = 19 * time.Second
	return &fakeSource{status: s}
}

// ownMetrics returns the lines of a scrape that are rlserver's, less the prefix.
func ownMetrics(h *Handler) (lines []string) {
	for line := range strings.SplitSeq(get(h, "/metrics").Body.String(), "\n") {
		if rest, ok := strings.CutPrefix(line, "rlserver_"); ok {
			lines = append(lines, rest)
		}
	}
	return lines
}

func TestMetricsReportOneStatus(t *testing.T) {
	source := busySource(t)
	assert.Subset(t, ownMetrics(showing(source, Config{})), []string{
		`loading 0`, `ready 1`,
		`decisions_total{algorithm="sliding",result="admitted"} 13`,
		`decisions_total{algorithm="sliding",result="refused"} 14`,
		`decisions_total{algorithm="sliding",result="would_refuse"} 15`,
		`decisions_total{algorithm="lease",result="admitted"} 16`,
		`decisions_total{algorithm="bucket",result="refused"} 0`,
		`batch_duration_seconds_bucket{le="1e-05"} 1`, `batch_duration_seconds_bucket{le="1"} 3`,
		`batch_duration_seconds_bucket{le="+Inf"} 7`, `batch_duration_seconds_sum 19`,
		`keys 12`, `expired_keys_total 9`,
		`memory_used_bytes 1024`, `memory_max_bytes 4096`, `memory_refused_calls_total 2`,
		`connections 3`, `connections_max 4`, `connections_accepted_total 5`, `connections_rejected_total 6`,
		`client_memory_bytes 20`, `clients_waiting_for_memory 21`,
		`commands_total 7`, `command_calls_total{command="rl.check"} 7`, `unknown_commands_total 8`, `errors_total{code="ERR"} 17`, `errors_total{code="OOM"} 18`,
		`persistence_lag_seconds 1.5`, `persistence_failing 1`, `persistence_written_bytes_total 10`,
		`backup_last_success_timestamp_seconds 11`, `backup_failing 0`,
		`file_reload_failed{kind="acl"} 1`, `file_reload_failed{kind="tls"} 0`, `tls_certificate_expiry_timestamp_seconds 22`,
		`login_failures_total 23`, `permission_denials_total{reason="command"} 24`, `permission_denials_total{reason="key"} 25`,
		`rules 10000`, `rules_file_in_force 0`,
		`rule_decisions_total{result="admitted",rule="7:*"} 1`, `rule_decisions_total{result="refused",rule="7:*"} 2`,
	})
	assert.Equal(t, 1, source.statusCalls)
}

func TestANodeTellsOfAFailedBackup(t *testing.T) {
	node := service.Status{Cluster: new(slotmap.View), Backup: persist.BackupStatus{SaveErr: errors.New("disk full")}}
	assert.Contains(t, ownMetrics(showing(&fakeSource{status: node}, Config{})), "backup_failing 1")
}

func TestOnlyRulesThatHaveDecidedHaveSeries(t *testing.T) {
	scraped := get(showing(busySource(t), Config{}), "/metrics").Body.String()
	assert.Equal(t, 3, strings.Count(scraped, "\nrlserver_rule_decisions_total{"))
}

func TestWhatIsOffHasNoMetrics(t *testing.T) {
	scraped := get(showing(new(fakeSource), Config{}), "/metrics").Body.String()
	assert.NotRegexp(t, `rlserver_(persistence|backup|rule|memory_max|file|tls)`, scraped)
	assert.Contains(t, scraped, "\nrlserver_keys 0\n")
	assert.Contains(t, scraped, "\ngo_goroutines ")
	assert.Contains(t, scraped, "\nprocess_cpu_seconds_total ")
}

func TestALoadingServerClaimsNoCounts(t *testing.T) {
	lines := ownMetrics(New(Config{Version: "v1"}))
	require.Len(t, lines, 3)
	assert.Regexp(t, `^build_info\{goversion="go.+",version="v1"\} 1$`, lines[0])
	assert.Equal(t, []string{"loading 1", "ready 0"}, lines[1:])
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	problems, err := promlint.New(get(showing(busySource(t), Config{}), "/metrics").Body).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestTheManualHasEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	scraped := get(showing(busySource(t), Config{}), "/metrics").Body.String()
	names := regexp.MustCompile(`# TYPE rlserver_(\w+)`).FindAllStringSubmatch(scraped, -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, string(manual), "`"+name[1]+"`")
	}
}

func TestAScraperIsShownOnlyTheRulesThatItMayKnowOf(t *testing.T) {
	s := newSite(t, siteSetup{rules: "[rules]\n'a:*' = '5/hour'\n'b:*' = '5/hour'\n'b:ada' = '9/hour'"})
	for _, key := range []string{"a:1", "b:1", "b:ada"} {
		s.repeat(1, "RL.CHECK", key)
	}
	password := acl.WithPassword("any", quiet)
	teams := usersOf(t, "user a on >a ~a:* +@all\nuser app on >app ~* +@ratelimit\nuser ops on >ops %R~* +rl.rules")
	admitted := regexp.MustCompile(`result="admitted",rule="(.*)"`)
	for _, c := range []struct {
		config     Config
		user, want string
	}{
		{Config{}, "", "a:* b:* b:ada"},
		{Config{Exposed: true}, "", "a:* b:*"},
		{Config{Users: password}, "", "a:* b:*"},
		{Config{Users: password}, "wrong", "a:* b:*"},
		{Config{Users: password, Exposed: true}, "any", "a:* b:* b:ada"},
		{Config{Users: teams}, "", ""},
		{Config{Users: teams}, "app", ""},
		{Config{Users: teams}, "a", "a:*"},
		{Config{Users: teams}, "ops", "a:* b:* b:ada"},
	} {
		s.page, s.user = showing(s.service, c.config), c.user
		scraped := s.get("/metrics").Body.String()
		var shown []string
		for _, match := range admitted.FindAllStringSubmatch(scraped, -1) {
			shown = append(shown, match[1])
		}
		assert.Equal(t, c.want, strings.Join(shown, " "), "%+v", c)
		assert.Contains(t, scraped, "\nrlserver_rules 3\n")
	}
}
