package command

import (
	"fmt"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/ascii"
	"rlserver/internal/resp"
	"rlserver/rules"
)

func inspectCommands() []*command {
	return []*command{
		keyed("rl.info", 2, reads|explains, inspectKey, "key", "Describes the limits, leases and ban on a key."),
		{
			name: "rl.top", arity: -1, flags: reads | locksAll | ownLocking | explains, run: top, route: toAllShards, merge: topOfAll,
			syntax: "[count] [SHADOW]", summary: "Lists the keys that were refused most in the last few minutes.",
		},
		{name: "rl.rules", arity: 1, run: listRules, summary: "Lists the rules in force."},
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
	report, err := c.tx.Report(c.keys[0])
	var maps []fields
	for i := range report.Limits {
		maps = append(maps, usageFields(&report.Limits[i]))
	}
	if report.Leased > 0 {
		maps = append(maps, leaseFields(&report))
	}
	if report.BannedUntilMs != 0 {
		var f fields
		f.text("algorithm", "ban")
		f.number("reset_at_ms", report.BannedUntilMs)
		maps = append(maps, f)
	}
	writeMaps(c.out, maps)
	return err
}

func usageFields(u *limit.Usage) (f fields) {
	f.text("algorithm", u.Limit.Algorithm.String())
	f.text("window", u.Limit.WindowWord())
	f.number("used", u.Used)
	f.number("reset_at_ms", u.ResetAtMs)
	if u.Limit.Aligned {
		f.number("aligned", 1)
	}
	if c := u.Limit.Calendar; c.Period != 0 {
		if f.text("tz", c.Zone.String()); c.Period == limit.Month {
			f.number("day", int64(c.Day))
		}
	}
	if u.Limit.Shadow {
		f.number("shadow", 1)
	}
	if u.LockedUntilMs != 0 {
		f.number("locked_until_ms", u.LockedUntilMs)
	}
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
	writeTop(c.out, c.tx.Top(n, shadow))
	return err
}

func writeTop(w resp.Replier, counts []engine.KeyCount) {
	w.Array(2 * len(counts))
	for _, refused := range counts {
		w.String(refused.Key)
		w.Int(refused.Count)
	}
}

func listRules(c *Context, _ [][]byte) error {
	var all []*rules.Rule
	if inForce := c.service.config.Limiter.Rules(); inForce != nil {
		all = inForce.All()
	}
	c.out.Map(len(all))
	for _, rule := range all {
		lines := rule.Lines()
		c.out.String(rule.Pattern)
		c.out.Array(len(lines))
		c.out.Strings(lines...)
	}
	return nil
}
