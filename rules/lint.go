package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

var (
	// placeholder is how routers and templates write a part that varies.
	placeholder = regexp.MustCompile(`\$?\{\{?[^{}*]+\}\}?|<[\w:-]+>|\$[A-Za-z_]\w*|%[sd]\b|/:[A-Za-z_]\w*`)
	// regularExpression is what would be syntax in one, or in a shell's pattern.
	regularExpression = regexp.MustCompile(`^\^|\$$|\.\+|[:/]\.\*|\\[dw.]|\[\^?\w-\w|\(\w+\|`)
	// rangeLike has the look of an address range, and may be none.
	rangeLike = regexp.MustCompile(`\d+\.\d+\.\d+(\.\d+)?/\d+|::[\da-fA-F]*/\d+`)
)

// Warnings returns a line for each pattern, and then each route, that is valid but
// may not mean what its writer thinks.
func (rs *Rules) Warnings() (warnings []string) {
	for _, rule := range slices.SortedFunc(slices.Values(rs.list), func(a, b *Rule) int { return a.line - b.line }) {
		if doubt := doubtAbout(rule.Pattern); doubt != "" {
			warnings = append(warnings, fmt.Sprintf("line %d: in %s, %s", rule.line, ascii.Quote([]byte(rule.Pattern)), doubt))
		}
	}
	for i, route := range rs.routes {
		if first := slices.IndexFunc(rs.routes[:i], func(r *Route) bool { return r.matcher.Covers(&route.matcher) }); first >= 0 {
			warnings = append(warnings, fmt.Sprintf("line %d: the route %s never applies, since the one on line %d matches first",
				route.line, ascii.Quote([]byte(route.Match)), rs.routes[first].line))
		}
		for _, key := range route.Keys {
			if doubt := rs.doubtAboutKey(&key); doubt != "" {
				warnings = append(warnings, fmt.Sprintf("line %d: for %s, %s", key.line, ascii.Quote([]byte(key.source)), doubt))
			}
		}
	}
	return warnings
}

func (rs *Rules) doubtAboutKey(t *KeyTemplate) string {
	for _, key := range t.examples() {
		switch rule := rs.Match(key); {
		case rule == nil:
			return fmt.Sprintf("a request with a key such as %s is refused, since no rule matches that: add one for %s",
				ascii.Quote(key), ascii.Quote([]byte(t.pattern())))
		case slices.ContainsFunc(slices.Concat(rule.Limits, rule.Shared), func(l limit.Limit) bool { return l.Algorithm == limit.Lease }):
			return fmt.Sprintf("the lease of the rule on line %d is released at once, since a proxy does not say when a request ends", rule.line)
		}
	}
	return ""
}

func doubtAbout(pattern string) string {
	if found := strings.TrimPrefix(placeholder.FindString(pattern), "/"); found != "" {
		return ascii.Quote([]byte(found)) + " matches only those very characters: for any text, write *"
	}
	if regularExpression.MatchString(pattern) {
		return "only * is special: a pattern is no regular expression"
	}
	if rangeLike.MatchString(pattern) && !parsePattern(pattern).hasRange {
		return "there is no address range: one comes last, as in api:ip:10.0.0.0/8"
	}
	return ""
}
