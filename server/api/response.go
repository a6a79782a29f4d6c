package api

import (
	"fmt"
	"net/http"
	"strings"

	"rlserver/internal/ascii"
	"rlserver/internal/budget"
)

// spillBytes of a response are sent without waiting for the rest.
const spillBytes = 32 << 10

// Values of headers, which every response shares.
var (
	jsonType   = []string{"application/json"}
	binaryType = []string{"application/octet-stream"}
	noStore    = []string{"no-store"}
)

// A format is how a client wants its replies.
type format uint8

const (
	plainJSON  format = iota
	base64JSON        // with every string in base64
	rawRESP
)

func formatOf(header http.Header) (format, *refusal) {
	name, encoding := first(header, "Upstash-Response-Format"), first(header, "Upstash-Encoding")
	isJSON := name == "" || strings.EqualFold(name, "json")
	switch {
	case isJSON && encoding == "":
		return plainJSON, nil
	case isJSON && strings.EqualFold(encoding, "base64"):
		return base64JSON, nil
	case isJSON:
		return 0, badRequest("Upstash-Encoding can only be base64, not %s", ascii.Quote([]byte(encoding)))
	case !strings.EqualFold(name, "resp2"):
		return 0, badRequest("Upstash-Response-Format can be json or resp2, not %s", ascii.Quote([]byte(name)))
	case encoding != "":
		return 0, badRequest("Upstash-Encoding is only for JSON, and the format is resp2")
	}
	return rawRESP, nil
}

// A response turns the replies to a request, which are in RESP2, into its body. A large
// one is sent as it is made, so it takes little memory beyond that of the replies.
type response struct {
	conn   *conn
	memory budget.Claim // covers body, once that is large
	body   []byte       // the part that has not been sent

	progress
}

// progress is the state of one response.
type progress struct {
	w        http.ResponseWriter
	kind     kind
	format   format
	commands int
	replies  int // so far. A transaction has those of MULTI and EXEC too
	status   int
	sending  bool  // the status has been written
	err      error // why nothing more can be sent
}

func (p *response) start(w http.ResponseWriter, kind kind, format format, commands int) {
	if kind == transaction && format == rawRESP {
		format = plainJSON // as in Upstash
	}
	p.progress = progress{w: w, kind: kind, format: format, commands: commands, status: http.StatusOK}
	if kind == pipeline && format != rawRESP {
		p.body = append(p.body, '[')
	}
}

// add takes some whole replies.
func (p *response) add(replies []byte) error {
	for ; len(replies) > 0 && p.err == nil; p.replies++ {
		if p.kind == single && replies[0] == '-' {
			text, _ := cutLine(replies)
			p.status = statusOf(text)
		}
		switch {
		case p.kind == transaction:
			replies = p.addOfTransaction(replies)
		case p.format == rawRESP:
			rest := skipValue(replies)
			p.writeInPieces(replies[:len(replies)-len(rest)], appendRaw)
			replies = rest
		default:
			replies = p.writeOutcome(p.replies, replies)
		}
	}
	return p.err
}

// addOfTransaction takes the next reply, and returns those after it. The body is what
// EXEC returned, or else the first error.
func (p *response) addOfTransaction(replies []byte) (rest []byte) {
	line, rest := cutLine(replies)
	switch {
	case p.discarded() || replies[0] == '+': // OK or QUEUED
	case replies[0] == '-':
		p.status = statusOf(line)
		if 0 < p.replies && p.replies <= p.commands {
			line = fmt.Appendf(nil, "EXECABORT Transaction discarded because of command %d: %s", p.replies, line)
		}
		p.body = appendError(p.body, line)
	default:
		p.body = append(p.body, '[')
		for i := range p.commands {
			rest = p.writeOutcome(i, rest)
		}
		p.body = append(p.body, ']')
	}
	return rest
}

// discarded reports whether a transaction has failed as a whole.
func (p *response) discarded() bool { return p.status != http.StatusOK }

// failRest gives an error to the commands that have no reply, because their session has ended.
func (p *response) failRest(text string) {
	due := p.commands
	if p.kind == transaction {
		due = min(p.replies+1, p.commands+2) // one error is the whole response
	}
	for reply := []byte("-" + text + "\r\n"); p.replies < due && p.err == nil; {
		_ = p.add(reply) // it returns p.err
	}
}

// finish sends what is left.
func (p *response) finish() {
	if p.kind == pipeline && p.format != rawRESP {
		p.body = append(p.body, ']')
	}
	p.send()
	if cap(p.body) > budget.SmallBytes {
		p.body = nil
	}
	p.memory.Set(0)
	p.w = nil
}

// spillIfLarge sends the body so far, in the middle of a session's work.
func (p *response) spillIfLarge() {
	if len(p.body) >= spillBytes {
		p.memory.Set(cap(p.body))
		p.conn.account.SetServing(false) // it is the client that may be slow
		p.send()
		p.conn.account.SetServing(true)
	}
}

func (p *response) send() {
	if !p.sending {
		p.sending = true
		contentType := jsonType
		if p.format == rawRESP {
			contentType = binaryType
		}
		p.w.Header()["Content-Type"] = contentType
		p.w.WriteHeader(p.status)
	}
	if p.err == nil {
		_, p.err = p.w.Write(p.body)
	}
	p.body = p.body[:0]
}
