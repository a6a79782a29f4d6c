package service

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/ascii"
	"rlserver/internal/number"
	"rlserver/internal/resp"
	"rlserver/persist"
)

// commandStats is the one section that INFO leaves out by default.
const commandStats = "Commandstats"

var infoSections = []struct {
	name  string
	write func(*report)
}{
	{"Server", (*report).server},
	{"Clients", (*report).clients},
	{"Memory", (*report).memory},
	{"Persistence", (*report).persistence},
	{"Stats", (*report).stats},
	{"Replication", func(r *report) { r.line("role:master\r\nconnected_slaves:0") }},
	{"CPU", (*report).cpu},
	{commandStats, (*report).commands},
	{"Errorstats", (*report).errors},
	{"Ratelimit", (*report).decisions},
	{"Cluster", (*report).cluster},
	{"Keyspace", (*report).keyspace},
}

// Info implements command.Host.
func (s *Service) Info(user *acl.User, held *engine.Tx, sections [][]byte) []byte {
	asked := func(name string) bool {
		return slices.ContainsFunc(sections, func(arg []byte) bool { return ascii.Is(arg, name) })
	}
	usual, all := len(sections) == 0 || asked("default"), asked("all") || asked("everything")

	txs := []*engine.Tx{held} // which must not wait for the locks of other shards
	if held == nil {
		txs = s.txs()
	}
	r := report{Service: s, Status: s.status(txs), txs: txs}
	if r.Status.RulesErr != nil && !user.SeesAllKeys() { // it quotes the file, which may name other users' keys
		r.Status.RulesErr = errors.New("see the server's log")
	}
	for _, section := range infoSections {
		if all || usual && section.name != commandStats || asked(section.name) {
			if len(r.text) > 0 {
				r.line("")
			}
			r.line("# %s", section.name)
			section.write(&r)
		}
	}
	return r.text
}

// A report is the reply to INFO, as it is put together.
type report struct {
	*Service
	Status Status
	txs    []*engine.Tx
	text   []byte
}

func (r *report) line(format string, args ...any) {
	r.text = append(fmt.Appendf(r.text, format, args...), "\r\n"...)
}

func (r *report) server() {
	uptime := time.Since(r.started)
	r.line("redis_version:%s", resp.RedisVersion)
	r.line("rlserver_version:%s", r.config.Version)
	r.line("redis_mode:%s", r.Commands.Mode())
	r.line("os:%s %s", runtime.GOOS, runtime.GOARCH)
	r.line("arch_bits:%d", strconv.IntSize)
	r.line("go_version:%s", runtime.Version())
	r.line("process_id:%d", os.Getpid())
	r.line("run_id:%s", r.runID)
	r.line("tcp_port:%s", cmp.Or(r.config.Settings["port"], "0"))
	r.line("clock_doubt_ms:%d", r.Status.ClockDoubt.Milliseconds())
	r.line("uptime_in_seconds:%d", uptime/time.Second)
	r.line("uptime_in_days:%d", uptime/(24*time.Hour))
}

func (r *report) clients() {
	r.line("connected_clients:%d", r.Status.Clients)
	r.line("maxclients:%d", r.Status.MaxClients)
	r.line("blocked_clients:0") // there is no command that blocks
	r.line("clients_waiting_for_memory:%d", r.Status.WaitingForMemory)
}

func (r *report) memory() {
	const mib = 1 << 20
	r.line("used_memory:%d", r.Status.Keys.Bytes)
	r.line("used_memory_human:%.2fM", float64(r.Status.Keys.Bytes)/mib)
	r.line("number_of_cached_scripts:%d", r.Status.Scripts)
	r.line("maxmemory:%d", r.config.MaxMemory)
	r.line("maxmemory_human:%.2fM", float64(r.config.MaxMemory)/mib)
	r.line("maxmemory_for_keys:%d", r.Status.MaxMemory)
	r.line("mem_clients_normal:%d", r.Status.ClientBytes)
	r.line("maxmemory_policy:noeviction")
}

// persistence uses Redis's names where they fit, so that its alerts carry over.
func (r *report) persistence() {
	disk, backup := cmp.Or(r.Status.Disk, new(persist.Status)), r.Status.Backup
	r.line("loading:0")
	r.line("rdb_bgsave_in_progress:%d", number.OneIf(backup.Saving))
	r.line("rdb_last_save_time:%d", backup.SavedAt.Unix())
	r.outcome("rdb_last_bgsave", backup.SaveErr)
	r.line("aof_enabled:%d", number.OneIf(r.Status.Disk != nil))
	r.outcome("aof_last_write", disk.Err)
	r.line("persistence_lag_ms:%d", disk.Lag.Milliseconds())
	r.line("persistence_written_bytes:%d", disk.WrittenBytes)
}

func (r *report) outcome(name string, err error) {
	if err == nil {
		r.line("%s_status:ok", name)
		return
	}
	r.line("%s_status:err", name)
	r.line("%s_error:%s", name, strings.Join(strings.Fields(err.Error()), " "))
}

func (r *report) commands() {
	for _, c := range r.Status.ByCommand {
		perCall := float64(c.Time) / float64(time.Microsecond) / float64(c.Calls)
		r.line("cmdstat_%s:calls=%d,usec=%d,usec_per_call=%.2f", c.Name, c.Calls, c.Time.Microseconds(), perCall)
	}
}

func (r *report) errors() {
	counts := r.Status.ErrorsByCode()
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		if counts[code] > 0 {
			r.line("errorstat_%s:count=%d", code, counts[code])
		}
	}
}

func (r *report) decisions() {
	for a, o := range r.Status.Keys.Decisions {
		r.line("decisions_%s:admitted=%d,refused=%d,would_refuse=%d", limit.Algorithm(a), o.Admitted, o.Refused, o.WouldRefuse)
	}
	r.line("rules:%d", len(r.Status.Rules))
	r.outcome("rules_last_load", r.Status.RulesErr)
	r.line("rules_digest:%s", r.Limiter.Rules().Version().Digest)
	if view := r.Status.Cluster; view != nil {
		different := view.WithOtherRules()
		r.line("rules_files_differ:%d", number.OneIf(different != nil))
		r.line("rules_files_different:%s", strings.Join(different, "|"))
	}
}

func (r *report) stats() {
	r.line("total_connections_received:%d", r.Status.Accepted)
	r.line("total_commands_processed:%d", r.Status.Commands)
	r.line("total_net_input_bytes:%d", r.Status.InputBytes)
	r.line("total_net_output_bytes:%d", r.Status.OutputBytes)
	r.line("rejected_connections:%d", r.Status.Rejected)
	r.line("expired_keys:%d", r.Status.Keys.Expired)
	r.line("evicted_keys:0")
	r.line("keyspace_hits:%d", r.Status.Hits)
	r.line("keyspace_misses:%d", r.Status.Misses)
	var errorReplies int64
	for _, count := range &r.Status.Errors {
		errorReplies += count
	}
	r.line("total_error_replies:%d", errorReplies)
	r.line("acl_access_denied_auth:%d", r.Status.Denied.Logins)
	r.line("acl_access_denied_cmd:%d", r.Status.Denied.Commands)
	r.line("acl_access_denied_key:%d", r.Status.Denied.Keys)
	r.line("acl_access_denied_channel:%d", r.Status.Denied.Channels)
	byName := r.Status.UnknownByName
	r.line("unknown_commands:%d", r.Status.UnknownCommands)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r.line("unknown_command_%s:%d", name, byName[name])
	}
}

func (r *report) cpu() {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	r.line("used_cpu_sys:%.6f", time.Duration(usage.Stime.Nano()).Seconds())
	r.line("used_cpu_user:%.6f", time.Duration(usage.Utime.Nano()).Seconds())
}

func (r *report) keyspace() {
	for i, db := range r.Status.Keys.Databases {
		if db.Keys > 0 {
			r.line("db%d:keys=%d,expires=%d,avg_ttl=%d", i, db.Keys, db.Expiring, r.averageTTL(i))
		}
	}
}

// averageTTL is in milliseconds. As in Redis, it is that of a sample of the keys, and 0 if none of those expires.
func (r *report) averageTTL(db int) int64 {
	var sum, keys float64
	for _, tx := range r.txs {
		for _, ttl := range tx.SampleTTLs(db) {
			sum, keys = sum+float64(ttl), keys+1
		}
	}
	return int64(sum / max(keys, 1))
}

func newRunID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// cluster is the section of INFO.
func (r *report) cluster() {
	view := r.Status.Cluster
	if r.line("cluster_enabled:%d", number.OneIf(view != nil)); view == nil {
		return
	}
	r.text = view.AppendInfo(r.text)
	for i, n := range view.Nodes {
		r.line("node%d:id=%s,addr=%s,announce=%s,up=%d,self=%d,removed=%d", i, n.ID, n.Addr, n.Announce, number.OneIf(n.Up), number.OneIf(n.ID == view.Self), number.OneIf(n.Removed))
	}
	for i, shard := range view.Shards {
		leader, lag := "none", uint64(0)
		var copies []string
		for _, c := range shard.Copies {
			if copies, lag = append(copies, c.Addr), max(lag, c.Lag); c.Leader {
				leader = c.Addr
			}
		}
		r.line("shard%d:slots=%d-%d,leader=%s,term=%d,copies=%s,lag=%d", i, shard.FirstSlot, shard.LastSlot, leader, shard.Term, strings.Join(copies, "|"), lag)
	}
}
