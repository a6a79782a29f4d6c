package web

import (
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/semaphore"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/service"
)

// maxScrapes bounds the memory that callers who prove nothing can tie up.
const maxScrapes = 8

// metricsHandler asks rulesShownTo which rules each request gets the series of.
func metricsHandler(source func() Source, rulesShownTo func(*http.Request) ruleFilter) http.Handler {
	goRuntime, process := collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	scrapes := semaphore.NewWeighted(maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !scrapes.TryAcquire(1) {
			http.Error(w, "too many scrapes are under way", http.StatusServiceUnavailable)
			return
		}
		defer scrapes.Release(1)
		status, registry := source().Status(), prometheus.NewRegistry()
		registry.MustRegister(collector{&status}, goRuntime, process)
		gather := func() ([]*dto.MetricFamily, error) {
			families, err := registry.Gather()
			return appendRuleDecisions(families, status.Rules, rulesShownTo(r)), err
		}
		promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// A collector turns one Status into one scrape. The server keeps its own counts,
// so that a decision pays nothing for Prometheus.
type collector struct{ status *service.Status }

// Describe sends nothing, which makes the collector unchecked: the metrics that
// there are depend on the flags, and on whether the keys are loaded.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s, out := c.status, scrape(metrics)
	out.gauge("build_info", "Always 1; the labels tell the build.", "version", "goversion")(1, s.Version, runtime.Version())
	out.gauge("loading", "Whether the keys are still being loaded.").flag(isLoading(s))
	out.gauge("ready", "Whether commands on keys can run.").flag(s.NotReady == nil)
	if isLoading(s) {
		return
	}
	out.gauge("clock_doubt_seconds", "How far the wall clock is ahead of the date that is believed; 0 while they agree.")(s.ClockDoubt.Seconds())
	out.decisions(s)
	out.latency(&s.Latency)
	out.keys(s)
	out.clients(s)
	out.access(&s.Denied)
	out.files(s)
	if s.Disk != nil {
		out.persistence(s)
	}
	if s.Disk != nil || s.Cluster != nil {
		out.backups(s)
	}
	if s.Cluster != nil {
		out.cluster(s.Cluster)
	}
	if s.Rules != nil {
		out.rules(s)
	}
}

func (out scrape) decisions(s *service.Status) {
	decisions := out.counter("decisions_total", "Decisions, other than peeks.", "algorithm", "result")
	for algorithm, outcomes := range &s.Keys.Decisions {
		for i, count := range countsByResult(outcomes) {
			decisions(count, limit.Algorithm(algorithm).String(), resultNames[i])
		}
	}
}

func (out scrape) latency(l *service.Latency) {
	buckets, count := make(map[float64]uint64), uint64(0)
	for i, n := range &l.Counts {
		if count += uint64(n); i < len(service.LatencyBounds) {
			buckets[service.LatencyBounds[i].Seconds()] = count
		}
	}
	desc := describe("batch_duration_seconds", "Time from reading a batch of commands to having sent its replies, for a sample of batches.")
	out <- prometheus.MustNewConstHistogram(desc, count, l.Sum.Seconds(), buckets)
}

func (out scrape) keys(s *service.Status) {
	out.gauge("keys", "Keys in all databases.")(float64(s.Keys.Keys()))
	out.counter("expired_keys_total", "Keys that have expired.")(float64(s.Keys.Expired))
	out.gauge("memory_used_bytes", "Memory that keys take.")(float64(s.Keys.Bytes))
	if s.MaxMemory > 0 { // a ratio to no cap should be absent, not infinite
		out.gauge("memory_max_bytes", "Most memory that keys may take.")(float64(s.MaxMemory))
	}
	out.gauge("memory_full", "Whether there may be no room for a new key.").flag(s.MemoryFull)
	out.counter("memory_refused_calls_total", "Calls that were refused for lack of memory.")(float64(s.OutOfMemory))
}

func (out scrape) clients(s *service.Status) {
	out.gauge("connections", "Open connections.")(float64(s.Clients))
	out.gauge("connections_max", "Most connections that may be open.")(float64(s.MaxClients))
	out.counter("connections_accepted_total", "Connections that were served.")(float64(s.Accepted))
	out.counter("connections_rejected_total", "Connections that were one too many.")(float64(s.Rejected))
	out.gauge("client_memory_bytes", "Memory that clients' commands and replies take while in flight.")(float64(s.ClientBytes))
	out.gauge("clients_waiting_for_memory", "Clients that wait for others to free such memory.")(float64(s.WaitingForMemory))
	out.counter("commands_total", "Commands received.")(float64(s.Commands))
	calls := out.counter("command_calls_total", "Calls, for the commands that have been run.", "command")
	for _, used := range s.ByCommand {
		calls(float64(used.Calls), used.Name)
	}
	out.counter("unknown_commands_total", "Commands that the server does not have.")(float64(s.UnknownCommands))
	errorReplies := out.counter("errors_total", "Error replies, by their first word.", "code")
	for code, count := range s.ErrorsByCode() {
		errorReplies(float64(count), code)
	}
}

func (out scrape) persistence(s *service.Status) {
	disk := s.Disk
	out.gauge("persistence_lag_seconds", "Age of the oldest change that may not be on disk.")(disk.Lag.Seconds())
	out.gauge("persistence_failing", "Whether writes to the disk are failing.").flag(disk.Err != nil)
	out.counter("persistence_written_bytes_total", "Size of the changes written to disk.")(float64(disk.WrittenBytes))
}

func (out scrape) backups(s *service.Status) {
	out.gauge("backup_last_success_timestamp_seconds", "When the last backup was finished, or else when the keys were loaded.")(float64(s.Backup.SavedAt.Unix()))
	out.gauge("backup_failing", "Whether the last attempt at a backup failed.").flag(s.Backup.SaveErr != nil)
}

func (out scrape) access(denied *acl.Refusals) {
	out.counter("login_failures_total", "Wrong users and passwords, on any port.")(float64(denied.Logins))
	denials := out.counter("permission_denials_total", "Calls that their users may not make, on any port.", "reason")
	denials(float64(denied.Commands), "command")
	denials(float64(denied.Keys), "key")
	denials(float64(denied.Channels), "channel")
}

func (out scrape) files(s *service.Status) {
	failed := out.gauge("file_reload_failed", "Whether a file is bad, so that an earlier version of it is in force.", "kind")
	for kind, err := range s.FileErrs {
		failed.flag(err != nil, kind)
	}
	if !s.CertificateExpiry.IsZero() {
		out.gauge("tls_certificate_expiry_timestamp_seconds", "When the TLS certificate in force expires.")(float64(s.CertificateExpiry.Unix()))
	}
}

func (out scrape) rules(s *service.Status) {
	out.gauge("rules", "Rules in force.")(float64(len(s.Rules)))
	out.gauge("rules_file_in_force", "Whether this node's rules file, as it is now, is good.").flag(s.RulesErr == nil)
}

// A scrape is where metrics go.
type scrape chan<- prometheus.Metric

// A family sends one series of a metric, given its value and those of its labels.
type family func(value float64, labels ...string)

func (out scrape) gauge(name, help string, labels ...string) family {
	return out.family(prometheus.GaugeValue, describe(name, help, labels...))
}

func (out scrape) counter(name, help string, labels ...string) family {
	return out.family(prometheus.CounterValue, describe(name, help, labels...))
}

func (out scrape) family(kind prometheus.ValueType, desc *prometheus.Desc) family {
	return func(value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

// flag sends 1 or 0.
func (send family) flag(on bool, labels ...string) {
	if on {
		send(1, labels...)
	} else {
		send(0, labels...)
	}
}

// resultNames are the values of the label "result", in the order of countsByResult.
var resultNames = [...]string{"admitted", "refused", "would_refuse"}

func countsByResult(o engine.Outcomes) [len(resultNames)]float64 {
	return [...]float64{float64(o.Admitted), float64(o.Refused), float64(o.WouldRefuse)}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rlserver_"+name, help, labels, nil)
}
