package web

import (
	dto "github.com/prometheus/client_model/go"

	"rlserver/engine"
	"rlserver/rules"
)

// appendRuleDecisions adds rule_decisions_total, if any rule has made a decision.
//
// It bypasses the registry, which would sort the series and check them for duplicates. With
// many rules that is most of a scrape's time, and no two rules have the same visible pattern.
func appendRuleDecisions(families []*dto.MetricFamily, all []*rules.Rule, shown ruleFilter) []*dto.MetricFamily {
	var results []*dto.LabelPair
	for _, name := range resultNames {
		results = append(results, &dto.LabelPair{Name: new("result"), Value: &name})
	}
	var series []*dto.Metric
	for _, rule := range all {
		decided := rule.Outcomes()
		if decided == (engine.Outcomes{}) || !shown(rule.Pattern) {
			continue
		}
		pattern := &dto.LabelPair{Name: new("rule"), Value: new(visible(rule.Pattern))}
		for i, count := range countsByResult(decided) {
			series = append(series, &dto.Metric{Label: []*dto.LabelPair{results[i], pattern}, Counter: &dto.Counter{Value: &count}})
		}
	}
	if series == nil {
		return families
	}
	return append(families, &dto.MetricFamily{
		Name: new("rlserver_rule_decisions_total"), Help: new("Decisions of RL.CHECK, for the rules that have made any."),
		Type: dto.MetricType_COUNTER.Enum(), Metric: series,
	})
}
