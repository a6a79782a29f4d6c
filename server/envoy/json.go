package envoy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"rlserver/internal/acl"
	"rlserver/internal/budget"
	"rlserver/server/api"
)

const (
	maxJSONBytes = 256 << 10
	// decodedPerJSONByte is the most memory that a byte of JSON takes once it is decoded.
	decodedPerJSONByte = 32
)

var (
	errJSONTooLarge = fmt.Errorf("the body is longer than %d KiB", maxJSONBytes>>10)
	errNoMemory     = errors.New("the server has no memory for so large a request now")
)

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:  http.StatusBadRequest,
	codes.Unauthenticated:  http.StatusUnauthorized,
	codes.PermissionDenied: http.StatusForbidden,
	codes.Unavailable:      http.StatusServiceUnavailable,
}

// ServeHTTP serves /healthcheck, and /json at any other path.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/healthcheck" {
		s.serveHealth(w)
		return
	}
	user, err := s.login(r.Header.Get(tokenHeader), r.Header.Get("Authorization"), func() string { return r.RemoteAddr })
	if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	api.Admit(w, r)
	// The callers of envoyproxy/ratelimit send no token, so a web page has to be told apart.
	if r.Header.Get("Origin") != "" {
		http.Error(w, "a web page cannot call /json", http.StatusForbidden)
		return
	}

	account := s.shared.Memory.NewAccount(nil)
	claim := account.NewClaim()
	defer claim.Set(0)
	body, err := readBody(w, r, &claim)
	if err == nil {
		err = s.answerJSON(w, body, user, account)
	}
	if err == nil {
		return
	}
	s.shared.Commands.CountFailure(err)
	if errors.Is(err, errJSONTooLarge) {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	} else {
		http.Error(w, err.Error(), httpStatuses[codeOf(err)])
	}
}

func (s *Service) serveHealth(w http.ResponseWriter) {
	if err := s.shared.Ready(); err != nil {
		http.Error(w, "not ready", http.StatusServiceUnavailable) // /readyz gives the reason to those who may know it
		return
	}
	_, _ = io.WriteString(w, "OK") // a client that has gone needs no answer
}

func readBody(w http.ResponseWriter, r *http.Request, claim *budget.Claim) ([]byte, error) {
	expected := int(r.ContentLength)
	if r.ContentLength < 0 {
		expected = maxJSONBytes
	}
	if r.ContentLength > maxJSONBytes {
		return nil, errJSONTooLarge
	}
	if !claim.TrySet(expected) {
		return nil, errNoMemory
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxJSONBytes))
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, errJSONTooLarge
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	case len(body) <= budget.SmallBytes:
	case !claim.TrySet(len(body) * decodedPerJSONByte):
		return nil, errNoMemory
	}
	return body, nil
}

// answerJSON goes through protobuf's binary form, so that a call has only one path.
func (s *Service) answerJSON(w http.ResponseWriter, body []byte, user *acl.User, account *budget.Account) (err error) {
	var request rls.RateLimitRequest
	body = bytes.TrimPrefix(bytes.ToValidUTF8(body, []byte("\uFFFD")), []byte("\uFEFF"))
	if err := protojson.Unmarshal(body, &request); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	c := calls.Get().(*call)
	defer c.release()
	if c.encoded, err = (proto.MarshalOptions{}).MarshalAppend(c.encoded[:0], &request); err != nil {
		return err
	}
	if err := s.answer(c, user, account); err != nil {
		return err
	}
	var response rls.RateLimitResponse
	if err := proto.Unmarshal(c.response.append(nil), &response); err != nil {
		return err
	}
	if body, err = protojson.Marshal(&response); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	if c.response.over {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // a client that has gone needs no answer
	return nil
}
