package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"rlserver/internal/acl"
)

const (
	exposedAdvice = "The status page shows keys, and other machines can reach this address. " +
		"Set --requirepass (or RLSERVER_REQUIREPASS) or --aclfile; or give --http a loopback address, such as 127.0.0.1:9379; " +
		"or, on a network that you trust, pass --protected-mode no."
	hostAdvice = "With no password, the status page answers only at localhost or an IP address. " +
		"Use one of those, or set --requirepass (or RLSERVER_REQUIREPASS)."
	passwordAdvice   = "Give a user's name and password, or the server's password with any name."
	permissionAdvice = "The status page is for users that may run RL.TOP: give this one +rl.top, or log in as another."
)

// PageWithheld reports whether the status page is refused to everyone.
func (c Config) PageWithheld() bool {
	return c.Exposed && !c.Users.HasFile() && c.Users.Anonymous() != nil
}

// guard lets through to page only those who may see keys, with their user in the request's context.
func (c Config) guard(page http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user := c.userOf(r); {
		case user == nil:
			askToLogIn(w, r, passwordAdvice)
		case !user.MayRank():
			askToLogIn(w, r, permissionAdvice) // after 403, a browser would never ask for another user
		case user.NeedsPassword() || !c.Exposed && !canBeRebound(r.Host):
			page.ServeHTTP(w, r.WithContext(acl.NewContext(r.Context(), user)))
		case c.Users.HasFile():
			askToLogIn(w, r, passwordAdvice)
		case c.Exposed:
			http.Error(w, exposedAdvice, http.StatusForbidden)
		default:
			http.Error(w, hostAdvice, http.StatusForbidden)
		}
	})
}

// A ruleFilter reports whether the rule with a pattern may be shown.
type ruleFilter func(pattern string) bool

func everyRule(string) bool { return true }

func noRule(string) bool { return false }

func hasWildcard(pattern string) bool { return strings.Contains(pattern, "*") }

// rulesShownTo says which rules a scraper may know of. A rule with no wildcard names
// a customer's key or address. With users, any rule is some team's own business.
func (c Config) rulesShownTo(r *http.Request) ruleFilter {
	user := c.userOf(r)
	trusted := user != nil && (user.NeedsPassword() || !c.Exposed)
	switch {
	case !c.Users.HasFile() && trusted:
		return everyRule
	case !c.Users.HasFile():
		return hasWildcard
	case trusted && user.MayListRules():
		return user.SeesRule
	}
	return noRule
}

// userOf returns nil if the request has to log in.
func (c Config) userOf(r *http.Request) *acl.User {
	name, password, given := r.BasicAuth()
	if !given {
		return c.Users.Anonymous()
	}
	name, password, _ = c.Users.SplitToken(name + ":" + password) // BasicAuth ends the name at its first colon
	if c.Users.Find(name) == nil && (!c.Users.HasFile() || c.Users.Find(acl.DefaultUser).HasPassword()) {
		name = acl.DefaultUser // a browser asks for a name, although the server's password has none
	}
	user, _ := c.Users.Login(name, password, r.RemoteAddr) // it logs the failure
	return user
}

func askToLogIn(w http.ResponseWriter, r *http.Request, advice string) {
	// The page marks its own polls, which would otherwise prompt every second.
	if r.Header.Get("X-Requested-With") == "" {
		w.Header().Set("WWW-Authenticate", `Basic realm="rlserver", charset="UTF-8"`)
	}
	http.Error(w, advice, http.StatusUnauthorized)
}

// canBeRebound reports whether host is a name that DNS decides. A web site can
// point its own name at this server, and then read it through a visitor's browser.
func canBeRebound(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err != nil && !strings.EqualFold(name, "localhost")
}
