package web

import (
	"cmp"
	"slices"

	"rlserver/engine"
	"rlserver/internal/acl"
	"rlserver/internal/service"
	"rlserver/rules"
)

// The most keys and rules that the page lists.
const (
	listedKeys  = 10
	listedRules = 15
)

type keysSection struct {
	Minutes int      `json:"minutes"`
	Keys    []keyRow `json:"keys,omitempty"`
}

type keyRow struct {
	Key   string `json:"key"`
	Count int64  `json:"count"`
	// Rule is the pattern of the rule that matches the key, if any does.
	Rule string `json:"rule,omitempty"`
}

// mostRefused adds up one list of keys from each node.
func mostRefused(o *service.Overview, user *acl.User, list func(*service.NodeStatus) []service.TopKey) *keysSection {
	totals := make(map[string]int64)
	for _, node := range answers(o) {
		for _, top := range list(node) {
			if user.Sees(top.Key) {
				totals[string(top.Key)] += top.Count
			}
		}
	}
	var counts []engine.KeyCount
	for key, count := range totals {
		counts = append(counts, engine.KeyCount{Key: key, Count: count})
	}
	section := &keysSection{Minutes: engine.TopMinutes}
	for _, top := range engine.MostRefused(counts, listedKeys) {
		row := keyRow{Key: visible(top.Key), Count: top.Count}
		mayKnowRule := user.MayListRules() || user.MayInspect([]byte(top.Key)) == nil
		if rule := ruleFor(o, top.Key); rule != nil && mayKnowRule {
			row.Rule = visible(rule.Pattern)
		}
		section.Keys = append(section.Keys, row)
	}
	return section
}

func ruleFor(o *service.Overview, key string) *rules.Rule {
	if o.Rules == nil {
		return nil
	}
	return o.Rules.Match([]byte(key))
}

type rulesSection struct {
	Minutes int `json:"minutes"`
	Count   int `json:"count"`
	// Ranked has the rules that refused most lately, and then the busiest.
	Ranked []ruleRow `json:"ranked,omitempty"`
	// Unused counts the rules under which no node has decided anything since it
	// started. FirstUnused has the patterns of a few.
	Unused      int      `json:"unused"`
	FirstUnused []string `json:"firstUnused,omitempty"`
}

type ruleRow struct {
	Pattern     string   `json:"pattern"`
	Limits      []string `json:"limits"`
	Admitted    int64    `json:"admitted"`
	Refused     int64    `json:"refused"`
	WouldRefuse int64    `json:"wouldRefuse"`
}

// A rankedRule is a rule, and what all the nodes have decided under it lately.
type rankedRule struct {
	*rules.Rule
	recent engine.Outcomes
}

func rulesOf(o *service.Overview, user *acl.User) *rulesSection {
	if o.Local.Rules == nil || !user.MayListRules() {
		return nil
	}
	section := &rulesSection{Minutes: engine.TopMinutes}
	var ranked []rankedRule
	for _, rule := range o.Local.Rules {
		if !user.SeesRule(rule.Pattern) {
			continue
		}
		section.Count++
		if recent, used := recentOutcomes(o, rule); used {
			ranked = append(ranked, rankedRule{rule, recent})
		} else if section.Unused++; section.Unused <= listedRules {
			section.FirstUnused = append(section.FirstUnused, visible(rule.Pattern))
		}
	}
	slices.SortStableFunc(ranked, func(a, b rankedRule) int {
		return cmp.Or(
			cmp.Compare(b.recent.Refused, a.recent.Refused),
			cmp.Compare(b.recent.WouldRefuse, a.recent.WouldRefuse),
			cmp.Compare(b.recent.Admitted, a.recent.Admitted),
		)
	})
	for _, r := range ranked[:min(listedRules, len(ranked))] {
		section.Ranked = append(section.Ranked, ruleRow{visible(r.Pattern), r.Lines(), r.recent.Admitted, r.recent.Refused, r.recent.WouldRefuse})
	}
	return section
}

// recentOutcomes adds up a rule's counts, and reports whether any node has ever used it.
func recentOutcomes(o *service.Overview, rule *rules.Rule) (total engine.Outcomes, used bool) {
	for _, node := range answers(o) {
		if outcomes, ok := node.Rules[rule.Pattern]; ok {
			total.Add(outcomes)
			used = true
		}
	}
	return total, used
}
