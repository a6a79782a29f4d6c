package command

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/limiter"
	"rlserver/internal/resp"
	"rlserver/rules"
)

func inspectCommands() []*command {
	return []*command{
		keyed("rl.info", 2, reads|explains, inspectKey, "key", "Describes the limits, leases, ban, plan and overrides on a key."),
		{
			name: "rl.top", arity: -1, flags: reads | locksAll | ownLocking | explains, run: top, route: toAllShards, merge: topOfAll,
			syntax: "[count] [SHADOW]", summary: "Lists the keys that were refused most in the last few minutes.",
		},
		{name: "rl.rules", arity: -1, flags: explains, run: listRules, syntax: "[PLANS]", summary: "Lists the rules in force, or the plans."},
	}
}

// fields gathers a map whose length is not known beforehand.
type fields []func(resp.Replier)

func (f *fields) add(name string, value func(resp.Replier)) {
	*f = append(*f, func(w resp.Replier) {
		w.String(name)
		value(w)
	})
}

func (f *fields) text(name, value string)     { f.add(name, func(w resp.Replier) { w.String(value) }) }
func (f *fields) number(name string, n int64) { f.add(name, func(w resp.Replier) { w.Int(n) }) }

func writeMaps(w resp.Replier, maps []fields) {
	w.Array(len(maps))
	for _, m := range maps {
		w.Map(len(m))
		for _, write := range m {
			write(w)
		}
	}
}

func inspectKey(c *Context, _ [][]byte) error {
	r := limiter.Inspect{Key: c.keys[0]}
	if err := c.apply(&r); err != nil {
		return err
	}
	report := &r.Report
	maps := limitMaps(report)
	if report.Leased > 0 {
		maps = append(maps, leaseFields(report))
	}
	if report.BannedUntilMs != 0 {
		var f fields
		f.text("algorithm", "ban")
		f.number("reset_at_ms", report.BannedUntilMs)
		maps = append(maps, f)
	}
	if len(report.Plan) > 0 {
		maps = append(maps, settingFields("plan", string(report.Plan), report.PlanUntilMs))
	}
	for i := range report.Overrides {
		o, line := &report.Overrides[i], wordUnlimited
		if !o.Unlimited() {
			line = strings.Join(o.Limit.Words(), " ")
		}
		maps = append(maps, settingFields("override", line, o.UntilMs))
	}
	writeMaps(c.out, maps)
	return nil
}

// limitMaps describes each limit that has a count or closed totals.
func limitMaps(report *limit.Report) []fields {
	usages := report.Limits
	closed := make([][]fields, len(usages))
	for i := range report.Closed {
		total := &report.Closed[i]
		at := slices.IndexFunc(usages, func(u limit.Usage) bool { return u.Limit.SameCount(&total.Limit) })
		if at < 0 {
			at, usages, closed = len(usages), append(usages, limit.Usage{Limit: total.Limit}), append(closed, nil)
		}
		if at >= len(report.Limits) { // it has been free since its last window ended
			usages[at].ResetAtMs = total.EndMs
		}
		var f fields
		f.number("start_ms", total.StartMs)
		f.number("end_ms", total.EndMs)
		f.number("used", total.Used)
		closed[at] = append(closed[at], f)
	}
	maps := make([]fields, len(usages))
	for i := range usages {
		if maps[i] = usageFields(&usages[i]); closed[i] != nil {
			maps[i].add("closed", func(w resp.Replier) { writeMaps(w, closed[i]) })
		}
	}
	return maps
}

func usageFields(u *limit.Usage) (f fields) {
	f.text("algorithm", u.Limit.Algorithm.String())
	f.text("window", u.Limit.WindowWord())
	f.number("used", u.Used)
	f.number("reset_at_ms", u.ResetAtMs)
	if u.Limit.Unit != "" {
		f.text("unit", u.Limit.Unit)
	}
	if u.Limit.Aligned {
		f.number("aligned", 1)
	}
	if c := u.Limit.Calendar; c.Period != 0 {
		if f.text("tz", c.Zone.String()); c.Period == limit.Year {
			f.number("month", int64(max(c.Month, 1)))
		}
		if c.Period == limit.Month || c.Period == limit.Year || c.Day > 1 {
			f.number("day", int64(max(c.Day, 1)))
		}
		if c.At != 0 {
			f.text("at", fmt.Sprintf("%02d:%02d", c.At/60, c.At%60))
		}
	}
	if u.Limit.Shadow {
		f.number("shadow", 1)
	}
	if u.LockedUntilMs != 0 {
		f.number("locked_until_ms", u.LockedUntilMs)
	}
	if u.EndMs != 0 {
		f.number("start_ms", u.StartMs)
		f.number("end_ms", u.EndMs)
	}
	return f
}

// settingFields describes a plan or an override, in the shape that a ban has.
func settingFields(kind, value string, untilMs int64) (f fields) {
	f.text("algorithm", kind)
	f.text(kind, value)
	f.number("reset_at_ms", untilMs)
	return f
}

func leaseFields(report *limit.Report) (f fields) {
	holders := make([]fields, len(report.Leases))
	for i, lease := range report.Leases {
		holders[i].text("holder", lease.Holder)
		holders[i].number("cost", lease.Cost)
		holders[i].number("ends_at_ms", lease.EndsAtMs)
	}
	f.text("algorithm", limit.Lease.String())
	f.number("used", report.Leased)
	f.number("reset_at_ms", report.LeasesEndAtMs)
	f.add("holders", func(w resp.Replier) { writeMaps(w, holders) })
	return f
}

const defaultTop, maxTop = 10, 1000

func parseTop(words [][]byte) (n int, shadow bool, err error) {
	for _, word := range words {
		switch count, notCount := parseCount(word); {
		case ascii.Is(word, "SHADOW") && !shadow:
			shadow = true
		case notCount != nil || count < 1 || n != 0:
			return 0, false, fmt.Errorf("invalid count %s: want one whole number from 1 up", ascii.Quote(word))
		default:
			n = int(min(count, maxTop))
		}
	}
	if n == 0 {
		n = defaultTop
	}
	return n, shadow, nil
}

func top(c *Context, args [][]byte) error {
	n, shadow, err := parseTop(args[1:])
	if err != nil {
		return err
	}
	// Other users' keys have to go before the list is cut short.
	counts := slices.DeleteFunc(c.tx.Top(math.MaxInt, shadow), func(count engine.KeyCount) bool { return !c.user.Sees([]byte(count.Key)) })
	writeTop(c.out, counts[:min(n, len(counts))])
	return nil
}

func writeTop(w resp.Replier, counts []engine.KeyCount) {
	w.Array(2 * len(counts))
	for _, refused := range counts {
		w.String(refused.Key)
		w.Int(refused.Count)
	}
}

func listRules(c *Context, args [][]byte) error {
	ofPlans := len(args) == 2 && ascii.Is(args[1], "PLANS")
	switch inForce := c.service.config.Limiter.Rules(); {
	case len(args) > 1 && !ofPlans:
		return errSyntax
	case inForce == nil:
		c.out.Map(0)
	case ofPlans:
		c.out.Map(len(inForce.Plans()))
		for _, plan := range inForce.Plans() {
			writeLines(c.out, plan.Name, plan.Lines())
		}
	default:
		visible := slices.DeleteFunc(slices.Clone(inForce.All()), func(rule *rules.Rule) bool { return !c.user.SeesRule(rule.Pattern) })
		c.out.Map(len(visible))
		for _, rule := range visible {
			writeLines(c.out, rule.Pattern, rule.Lines())
		}
	}
	return nil
}

func writeLines(w resp.Replier, name string, lines []string) {
	w.String(name)
	w.Array(len(lines))
	w.Strings(lines...)
}
