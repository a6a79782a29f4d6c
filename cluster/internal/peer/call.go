package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A Call is the name of a remote procedure. Its request and reply travel as JSON,
// so a field that may not be UTF-8 must be a []byte.
type Call[Request, Reply any] string

func (c Call[Request, Reply]) path() string { return "/call/" + string(c) }

// Handle has a server answer the call. The caller gets the text of an error.
func (c Call[Request, Reply]) Handle(s *Server, answer func(context.Context, Request) (Reply, error)) {
	s.mux.HandleFunc("POST "+c.path(), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := answer(r.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller sees a reply that is cut short
	})
}

// Do makes the call to the node at addr. If ctx ends first, no other call is affected.
func (c Call[Request, Reply]) Do(ctx context.Context, n *Network, addr string, request Request) (reply Reply, err error) {
	post, err := n.newRequest(ctx, addr, c.path(), request)
	if err != nil {
		return reply, err
	}
	response, err := n.calls.RoundTrip(post)
	switch {
	case errors.As(err, new(DialError)):
		return reply, err
	case err != nil && ctx.Err() != nil:
		return reply, fmt.Errorf("%s did not answer: %w", addr, ctx.Err())
	case err != nil:
		return reply, fmt.Errorf("lost the connection to %s: %w", addr, err)
	}
	defer response.Body.Close()
	if _, err := n.check(response, http.StatusOK); err != nil {
		return reply, err
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply, fmt.Errorf("lost the connection to %s: %w", addr, err)
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

func (n *Network) newRequest(ctx context.Context, addr, path string, body any) (*http.Request, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://peer"+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.URL.Host = addr // not parsed as a URL, which would need an IPv6 zone escaped
	request.Header.Set(versionHeader, n.versions.String())
	return request, nil
}

// check returns the agreed protocol version, or the peer's reason for another status.
func (n *Network) check(response *http.Response, want int) (version int, err error) {
	if version, err = n.versions.agree(response.Header); err != nil || response.StatusCode == want {
		return version, err
	}
	const maxReasonBytes = 4 << 10
	reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes)) // part of a reason will do
	return 0, errors.New(strings.TrimSpace(string(reason)))
}
