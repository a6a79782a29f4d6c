package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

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

// Warnings returns a line for each pattern that is valid but may not mean what its
// writer thinks, in the file's order.
func (rs *Rules) Warnings() (warnings []string) {
	for _, rule := range slices.SortedFunc(slices.Values(rs.list), func(a, b *Rule) int { return a.line - b.line }) {
		if doubt := doubtAbout(rule.Pattern); doubt != "" {
			warnings = append(warnings, fmt.Sprintf("line %d: in %s, %s", rule.line, ascii.Quote([]byte(rule.Pattern)), doubt))
		}
	}
	return warnings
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
