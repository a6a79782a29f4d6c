package httplimit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"time"

	"rlserver/client"
	"rlserver/internal/limitheader"
)

const htmlPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]d %[2]s</title>
<h1>%[2]s</h1>
<p>%[3]s</p>
</html>
`

// A page is an error response, as JSON and as HTML.
type page struct {
	status      int
	json        []byte
	htmlMessage string
}

// newPage returns the page for a message, which defaults to the status's name.
func newPage(status int, message string) page {
	message = cmp.Or(message, http.StatusText(status))
	quoted, _ := json.Marshal(message) // no string fails
	return page{
		status:      status,
		json:        fmt.Appendf(nil, `{"error":%s,"status":%d}`, quoted, status),
		htmlMessage: html.EscapeString(message),
	}
}

// serve writes the page. The wait is 0 if it is not known.
func (p *page) serve(w http.ResponseWriter, r *http.Request, wait time.Duration) {
	contentType, body := "application/json", p.json
	if prefersHTML(r.Header["Accept"]) {
		contentType, body = "text/html; charset=utf-8", fmt.Appendf(nil, htmlPage, p.status, p.htmlMessage, advice(wait))
	}
	h := w.Header()
	values := []string{contentType, "no-store"}
	h["Content-Type"], h["Cache-Control"] = values[0:1:1], values[1:2:2]
	w.WriteHeader(p.status)
	_, _ = w.Write(body) // the caller may have gone
}

// advice tells a person how long to wait, rounded up to a unit that is easy to read.
func advice(wait time.Duration) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	in := func(n int64, unit string) string { return fmt.Sprintf("Please try again in %d %s.", n, unit) }
	switch seconds := limitheader.SecondsUp(wait); {
	case wait == client.Never:
		return "Trying again will not help."
	case seconds <= 0:
		return "Please try again later."
	case seconds == 1:
		return in(1, "second")
	case seconds < 2*minute:
		return in(seconds, "seconds")
	case seconds < 2*hour:
		return in((seconds+minute-1)/minute, "minutes")
	case seconds < 3*day:
		return in((seconds+hour-1)/hour, "hours")
	default:
		return in((seconds+day-1)/day, "days")
	}
}
