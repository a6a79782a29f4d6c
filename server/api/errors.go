package api

import (
	"bytes"
	"fmt"
	"net/http"
)

// A refusal is the response to a request of which nothing was run. Its text starts with a code, as an error reply does.
type refusal struct {
	status int
	text   string
}

func refusalf(status int, format string, args ...any) *refusal {
	return &refusal{status, "ERR " + fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *refusal {
	return refusalf(http.StatusBadRequest, format, args...)
}

// writeTo makes r the response.
func (r *refusal) writeTo(w http.ResponseWriter) {
	switch r.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="rlserver"`)
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", "GET, HEAD, POST, PUT")
	case http.StatusRequestEntityTooLarge, http.StatusRequestTimeout, http.StatusServiceUnavailable:
		w.Header().Set("Connection", "close") // the rest of the body is not worth reading
	}
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(r.status)
	_, _ = w.Write(appendError(nil, []byte(r.text))) // the client may be gone
}

// statusOf returns the status of a response that is one error reply. 503 is only for
// a command that was not run, since proxies and clients may send it again.
func statusOf(text []byte) int {
	code, detail, _ := bytes.Cut(text, []byte(" "))
	switch string(code) {
	case "NOAUTH":
		return http.StatusUnauthorized
	case "NOPERM":
		return http.StatusForbidden
	case "OOM", "CLUSTERDOWN":
		return http.StatusServiceUnavailable
	case "MISCONF":
		if bytes.Contains(detail, []byte("was not run")) {
			return http.StatusServiceUnavailable
		}
		return http.StatusInternalServerError
	case "UNCERTAIN":
		return http.StatusInternalServerError
	}
	if bytes.HasPrefix(detail, []byte("internal error")) {
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}
