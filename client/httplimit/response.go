package httplimit

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// noStatus stands for the status of a handler that has not chosen one.
const noStatus = 0

// A response is the ResponseWriter that the handler gets. It acts just before the
// header is sent, which is the only time at which the outcome is known and the
// limit headers can still be changed.
//
// It has every optional method of net/http's writers. Where the underlying writer
// lacks one, the call returns [http.ErrNotSupported] or does nothing.
type response struct {
	http.ResponseWriter
	// remaining backs X-RateLimit-Remaining, so that the header's value and the
	// writer are one allocation. See BenchmarkAdmitted.
	remaining           [1]string
	exchange            *exchange // nil for most requests
	committed, hijacked bool
}

// end is called when the handler has returned, or after a panic.
func (w *response) end(returned bool) {
	w.commit(noStatus)
	if w.exchange != nil {
		w.exchange.end(w.ResponseWriter.Header(), returned && !w.hijacked)
	}
}

// commit settles the reservations and finalizes the limit headers, once.
func (w *response) commit(status int) {
	if w.committed {
		return
	}
	w.committed = true
	h, x := w.ResponseWriter.Header(), w.exchange
	if x != nil {
		x.status = status
		x.settle(status, h)
		for name, values := range x.pending {
			h[name] = append(values, h[name]...)
		}
	}
	mergeHeaders(h, status == http.StatusTooManyRequests)
	if x != nil && status >= http.StatusBadRequest {
		x.extendRetryAfter(h)
	}
}

func (w *response) Header() http.Header {
	h := w.ResponseWriter.Header()
	if w.hijacked { // httputil.ReverseProxy adds to the header of a 101, and sends it itself
		mergeHeaders(h, false)
	}
	return h
}

func (w *response) WriteHeader(status int) {
	switch {
	case status >= http.StatusOK || status == http.StatusSwitchingProtocols:
		w.commit(status)
	case !w.committed:
		// httputil.ReverseProxy clears the header after a 1xx, such as 100 Continue.
		if w.exchange == nil {
			w.exchange = new(exchange)
		}
		moveLimitHeaders(w.exchange.pendingHeader(), w.ResponseWriter.Header())
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (int, error) {
	w.commit(http.StatusOK)
	w.countBody(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (w *response) WriteString(s string) (int, error) {
	w.commit(http.StatusOK)
	w.countBody(int64(len(s)))
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom keeps sendfile working. The first bytes go through Write, because a
// source that yields none leaves the handler free to choose a status.
func (w *response) ReadFrom(src io.Reader) (n int64, err error) {
	if !w.committed {
		const sniffLen = 512 // what net/http needs to detect a Content-Type
		n, err = io.Copy(struct{ io.Writer }{w}, io.LimitReader(src, sniffLen))
		if err != nil || n < sniffLen {
			return n, err
		}
	}
	rest, err := io.Copy(w.ResponseWriter, src)
	w.countBody(rest)
	return n + rest, err
}

func (w *response) countBody(n int64) {
	if w.exchange != nil {
		w.exchange.bodyBytes += n
	}
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) FlushError() error {
	w.commit(noStatus)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.commit(noStatus)
		w.hijacked = true
	}
	return conn, rw, err
}

func (w *response) Push(target string, opts *http.PushOptions) error {
	if pusher, ok := w.ResponseWriter.(http.Pusher); ok {
		return pusher.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated in net/http, but Gin's streaming panics without it.
func (w *response) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap lets [http.ResponseController] reach the deadlines and full duplex.
func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }
