package rules

import (
	"fmt"
	"slices"
	"strings"

	"rlserver/internal/ascii"
)

// A shortList names the first few of any number of things, for a log or an error.
type shortList struct {
	first []string
	count int
}

func (l *shortList) add(name string) {
	const most = 10
	if l.count++; l.count <= most {
		l.first = append(l.first, ascii.Quote([]byte(name)))
	}
}

func (l *shortList) String() string {
	names := strings.Join(l.first, ", ")
	if more := l.count - len(l.first); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}

// changesSince returns, as the attributes of a log record, the rules, plans and routes
// that were added, changed and removed. A rule that names a changed plan has not changed.
func (rs *Rules) changesSince(old *Rules) []any {
	sameTerms := make(map[[2]*Terms]bool) // most rules have one of a few
	return slices.Concat(
		changes("rules", old.list, rs.list, func(r *Rule) string { return r.Pattern }, func(a, b *Rule) bool {
			pair := [2]*Terms{a.Terms, b.Terms}
			if _, known := sameTerms[pair]; !known {
				sameTerms[pair] = slices.Equal(a.Lines(), b.Lines())
			}
			return sameTerms[pair]
		}),
		changes("plans", old.plans, rs.plans, func(p *Plan) string { return p.Name }, func(a, b *Plan) bool {
			return slices.Equal(a.Limits, b.Limits)
		}),
		changes("routes", old.routes, rs.routes, func(r *Route) string { return r.Match }, (*Route).equal),
	)
}

func changes[T any](kind string, before, after []*T, name func(*T) string, same func(a, b *T) bool) (attributes []any) {
	left := make(map[string]*T, len(before))
	for _, item := range before {
		left[name(item)] = item
	}
	var added, changed, removed shortList
	for _, item := range after {
		if was := left[name(item)]; was == nil {
			added.add(name(item))
		} else if !same(was, item) {
			changed.add(name(item))
		}
		delete(left, name(item))
	}
	for _, item := range before {
		if left[name(item)] != nil {
			removed.add(name(item))
		}
	}
	report := func(how string, names *shortList) {
		if names.count > 0 {
			attributes = append(attributes, kind+"_"+how, names.String())
		}
	}
	report("added", &added)
	report("changed", &changed)
	report("removed", &removed)
	return attributes
}
