package web

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/acl"
	"rlserver/internal/limiter"
	"rlserver/internal/service"
	"rlserver/rules"
)

// A keyPage is the answer to a look-up. Its times are Unix milliseconds, or limit.Never.
type keyPage struct {
	Key   string `json:"key"`
	NowMs int64  `json:"nowMs"`
	// Rule is the pattern of the rule that matches the key, and RuleLimits are as its file spells them.
	Rule       string   `json:"rule,omitempty"`
	RuleLimits []string `json:"ruleLimits,omitempty"`
	// Entries has one for each database that holds the key, or else one for database 0.
	Entries []keyEntry `json:"entries"`
}

type keyEntry struct {
	Database int  `json:"database"`
	Stored   bool `json:"stored"`
	// OtherType is set for a key that holds a string or a collection, and so nothing else.
	OtherType bool `json:"otherType,omitempty"`
	// Next is what RL.CHECK would say now. It is nil for a key that it has no limits for.
	Next          *verdict    `json:"next,omitempty"`
	BannedUntilMs int64       `json:"bannedUntilMs,omitempty"`
	Plan          *setting    `json:"plan,omitempty"`
	Overrides     []setting   `json:"overrides,omitempty"`
	Counts        []countRow  `json:"counts,omitempty"`
	Leased        int64       `json:"leased,omitempty"`
	Leases        []leaseRow  `json:"leases,omitempty"`
	Closed        []closedRow `json:"closed,omitempty"`
}

type verdict struct {
	Allowed      bool  `json:"allowed"`
	WouldRefuse  bool  `json:"wouldRefuse"`
	RetryAfterMs int64 `json:"retryAfterMs"`
}

// A setting is a plan or an override that was given to the key.
type setting struct {
	Text    string `json:"text"`
	UntilMs int64  `json:"untilMs"`
	// Gone is set for a plan that the rules no longer have.
	Gone bool `json:"gone,omitempty"`
}

type countRow struct {
	Limit string `json:"limit"`
	Used  int64  `json:"used"`
	// Max is nil for a count that is under none of the key's limits, since a caller gave its own.
	Max           *int64 `json:"max,omitempty"`
	Shared        bool   `json:"shared,omitempty"`
	ResetAtMs     int64  `json:"resetAtMs,omitempty"`
	LockedUntilMs int64  `json:"lockedUntilMs,omitempty"`
}

type leaseRow struct {
	Holder   string `json:"holder"`
	Cost     int64  `json:"cost"`
	EndsAtMs int64  `json:"endsAtMs"`
}

type closedRow struct {
	Limit   string `json:"limit"`
	Used    int64  `json:"used"`
	StartMs int64  `json:"startMs"`
	EndMs   int64  `json:"endMs"`
}

// serveKey looks up the query's key, which is written as the page's lists write it.
func serveKey(w http.ResponseWriter, r *http.Request, source Source) {
	key, err := keyIn(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	user := acl.FromContext(r.Context())
	if err := user.MayInspect([]byte(key)); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	page, err := lookUp(source, source.Overview(user.KeyPatterns()), key)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, page)
}

func keyIn(r *http.Request) (string, error) {
	text := r.URL.Query().Get("key")
	if strings.TrimSpace(text) == "" {
		return "", errors.New("give a key to look up")
	}
	key, err := parseVisible(text)
	if len(key) > engine.MaxKeyBytes {
		return "", fmt.Errorf("a key has at most %d bytes, and this one has %d", engine.MaxKeyBytes, len(key))
	}
	return key, err
}

// lookUp searches every database that is in use, so that nobody has to know which has the key.
func lookUp(source Source, o *service.Overview, key string) (*keyPage, error) {
	page := &keyPage{Key: visible(key), NowMs: time.Now().UnixMilli()}
	rule := ruleFor(o, key)
	if rule != nil {
		page.Rule, page.RuleLimits = visible(rule.Pattern), rule.Lines()
	}
	for _, db := range databasesInUse(o) {
		status, err := source.LookUp(db, []byte(key))
		switch {
		case errors.Is(err, engine.ErrWrongType):
			page.Entries = append(page.Entries, keyEntry{Database: db, Stored: true, OtherType: true})
		case err != nil:
			return nil, err
		default:
			page.Entries = append(page.Entries, entryOf(db, &status, rule, o.Rules))
		}
	}
	if stored := slices.DeleteFunc(slices.Clone(page.Entries), func(e keyEntry) bool { return !e.Stored }); len(stored) > 0 {
		page.Entries = stored
	} else {
		page.Entries = page.Entries[:1]
	}
	return page, nil
}

// databasesInUse returns them in order, and always has database 0.
func databasesInUse(o *service.Overview) []int {
	databases := []int{0}
	for _, node := range answers(o) {
		databases = append(databases, node.Databases...)
	}
	slices.Sort(databases)
	return slices.Compact(databases)
}

func entryOf(db int, status *service.KeyStatus, rule *rules.Rule, inForce *rules.Rules) keyEntry {
	entry := keyEntry{Database: db, BannedUntilMs: status.BannedUntilMs, Counts: countsOf(status, rule), Leased: status.Leased}
	if next := status.Next; next != nil {
		entry.Next = &verdict{next.Allowed, next.WouldRefuse, next.RetryAfterMs}
	}
	if plan := status.Plan; len(plan) > 0 {
		entry.Plan = &setting{Text: visible(string(plan)), UntilMs: status.PlanUntilMs, Gone: inForce == nil || inForce.Plan(plan) == nil}
	}
	for _, o := range status.Overrides {
		override := setting{Text: "unlimited", UntilMs: o.UntilMs}
		if !o.Unlimited() {
			override.Text = strings.Join(o.Limit.Words(), " ")
		}
		entry.Overrides = append(entry.Overrides, override)
	}
	for _, lease := range status.Leases {
		entry.Leases = append(entry.Leases, leaseRow{visible(lease.Holder), lease.Cost, lease.EndsAtMs})
	}
	for _, total := range status.Closed {
		entry.Closed = append(entry.Closed, closedRow{wordsWithoutMax(&total.Limit), total.Used, total.StartMs, total.EndMs})
	}
	entry.Stored = len(status.Limits) > 0 || status.BannedUntilMs != 0 || status.Leased > 0 ||
		entry.Plan != nil || entry.Overrides != nil || entry.Closed != nil
	return entry
}

// countsOf lists the limits that RL.CHECK would apply, and then any other counts that the key has.
func countsOf(status *service.KeyStatus, rule *rules.Rule) (rows []countRow) {
	others := slices.Clone(status.Limits)
	for i, outcome := range status.Outcomes {
		l := &outcome.Limit
		if l.Algorithm == 0 { // a ban on a key that has no limit
			continue
		}
		row := countRow{Limit: strings.Join(l.Words(), " "), Used: outcome.Used, Max: new(cmp.Or(l.Burst, l.Max)), Shared: isShared(status.Outcomes[i:], rule)}
		if at := slices.IndexFunc(others, func(u limit.Usage) bool { return u.Limit.SameCount(l) }); at >= 0 && !row.Shared {
			row.ResetAtMs, row.LockedUntilMs = others[at].ResetAtMs, others[at].LockedUntilMs
			others = slices.Delete(others, at, at+1)
		}
		rows = append(rows, row)
	}
	for _, u := range others {
		rows = append(rows, countRow{Limit: wordsWithoutMax(&u.Limit), Used: u.Used, ResetAtMs: u.ResetAtMs, LockedUntilMs: u.LockedUntilMs})
	}
	return rows
}

// isShared reports whether the first of a key's remaining outcomes is of a count
// that all its rule's keys share. Those come after the key's own.
func isShared(remaining []limiter.Outcome, rule *rules.Rule) bool {
	first := &remaining[0]
	return rule != nil && first.Rule == rule.Pattern && slices.Contains(rule.Shared, first.Limit) &&
		!slices.ContainsFunc(remaining[1:], func(o limiter.Outcome) bool { return o.Limit == first.Limit })
}

// wordsWithoutMax spells a limit as a key stores it: the maximum comes with each call.
func wordsWithoutMax(l *limit.Limit) string { return strings.Join(slices.Delete(l.Words(), 1, 2), " ") }
