// Package envoy is Envoy's rate-limit service: RateLimitService and health over gRPC,
// and /json and /healthcheck over HTTP. It stands in for envoyproxy/ratelimit.
//
// It only translates. Package tree finds the limit of each descriptor, and a call
// becomes one limiter.Mixed request. Envoy admits a request whose call fails, so
// nothing that a client can put in a descriptor may lead to an error.
package envoy

import (
	"errors"
	"strings"

	"rlserver/internal/acl"
	"rlserver/internal/service"
	"rlserver/server/envoy/tree"
)

// Options are what envoyproxy/ratelimit takes from its environment.
type Options struct {
	// Headers has Envoy add RateLimit-Limit, -Remaining and -Reset to its response.
	Headers bool
	// Metadata gives Envoy dynamic metadata: the call, and the metadata of the limits that passed.
	Metadata bool
	// Shadow admits every call. The statuses say what the limits decided.
	Shadow bool
	// Quota puts every limit in quota mode.
	Quota bool
}

// A Service answers calls. It is the http.Handler of /json and /healthcheck, and
// [NewServer] serves it over gRPC. It is safe for concurrent use.
type Service struct {
	shared  *service.Service
	domains func() *tree.Domains
	options Options
}

// New returns a Service. domains gives the limits in force at each moment.
func New(shared *service.Service, domains func() *tree.Domains, options Options) *Service {
	return &Service{shared, domains, options}
}

// tokenHeader is for a proxy that needs Authorization for something else.
const tokenHeader = "rlserver-token"

var errNoToken = errors.New(`NOAUTH the server has a password: send it in "authorization: Bearer ..." or in "` + tokenHeader + `"`)

// login returns the user of a call that has these headers, either of which may be empty.
func (s *Service) login(token, authorization string, client func() string) (*acl.User, error) {
	if scheme, bearer, _ := strings.Cut(authorization, " "); token == "" && strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	}
	if token != "" {
		user, err := s.shared.Users.LoginToken(token, client())
		if err != nil {
			s.shared.Commands.CountError(err.Error())
		}
		return user, err
	}
	if user := s.shared.Users.Anonymous(); user != nil {
		return user, nil
	}
	s.shared.Commands.CountError(errNoToken.Error())
	s.shared.Warnings.Warn("a call to Envoy's rate-limit service has no password, so Envoy may be admitting everything", "client", client())
	return nil, errNoToken
}
