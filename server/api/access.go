package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"rlserver/internal/acl"
)

// tokenOption is the name of the token in a query.
const tokenOption = "_token"

var (
	errNoToken = &refusal{
		http.StatusUnauthorized,
		"NOAUTH send the header 'Authorization: Bearer TOKEN'. The token is the password, or user:password; if the server has none, any will do",
	}
	errWrongToken   = &refusal{http.StatusUnauthorized, acl.ErrWrongPassword.Error()}
	errTokenInQuery = &refusal{
		http.StatusUnauthorized,
		"NOAUTH with no password, a link on any web page could send " + tokenOption + ": send the header 'Authorization: Bearer TOKEN'",
	}
	errWebPage   = &refusal{http.StatusForbidden, "NOPERM with no password, a web page may not send commands: set --requirepass"}
	errNamedHost = &refusal{
		http.StatusForbidden,
		"NOPERM with no password, a GET to a domain name could come from a web page: use POST or an IP address, or set --requirepass",
	}
)

// login returns the user whose token a request has.
func login(users *acl.Users, r *http.Request) (*acl.User, *refusal) {
	token, inHeader := bearerToken(r.Header)
	if !inHeader {
		token = r.URL.Query().Get(tokenOption)
	}
	if token == "" {
		return nil, errNoToken
	}
	user, err := users.LoginToken(token, r.RemoteAddr)
	if err != nil {
		return nil, errWrongToken
	}
	// With no password, the token proves nothing, and the request must be one that no web
	// page can make. A page cannot send the header to another site, unless it points its
	// own domain name at this server. Then its browser still adds Origin, except to a GET or HEAD.
	switch {
	case user.NeedsPassword():
	case !inHeader:
		return nil, errTokenInQuery
	case r.Header["Origin"] != nil:
		return nil, errWebPage
	case onlyReads(r) && isDomainName(r.Host):
		return nil, errNamedHost
	}
	return user, nil
}

func bearerToken(header http.Header) (token string, ok bool) {
	scheme, token, _ := strings.Cut(first(header, "Authorization"), " ")
	return strings.TrimLeft(token, " "), strings.EqualFold(scheme, "Bearer")
}

// isDomainName reports whether somebody could own host in the public DNS. Nobody can
// own an address, or a name with no dot, such as localhost or that of a container.
func isDomainName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err != nil && strings.Contains(name, ".")
}

// onlyReads reports whether browsers and caches take a request to change nothing.
func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// first is Header.Get for a name that is in canonical form already.
func first(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
