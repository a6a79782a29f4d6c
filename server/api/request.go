package api

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"rlserver/internal/ascii"
	"rlserver/internal/budget"
)

const (
	minBodyBytes = 512
	minWords     = 16
	// wordBytes is what a word takes beside its text: a slice here, a key in the session,
	// and its share of an entry.
	wordBytes = 96
	// keptBytes is the most that a connection keeps for its next request.
	keptBytes = 32 << 10
)

var (
	errBodyTooLarge = refusalf(http.StatusRequestEntityTooLarge, "the body is over its limit of %d MiB", maxBodyBytes>>20)
	errWordTooLarge = refusalf(http.StatusRequestEntityTooLarge, "an argument is over its limit of %d MiB", maxWordBytes>>20)
	errTooManyWords = refusalf(http.StatusRequestEntityTooLarge, "the request is over its limit of %d arguments", maxWords)
	errTooMany      = refusalf(http.StatusRequestEntityTooLarge, "the request is over its limit of %d commands", maxCommands)
	errBodyTooSlow  = refusalf(http.StatusRequestTimeout, "the body did not arrive in time")
	errCompressed   = refusalf(http.StatusUnsupportedMediaType, "the body must not be compressed: leave out Content-Encoding")
	errNoMemory     = &refusal{
		http.StatusServiceUnavailable,
		"OOM the request was not run: it needs more memory than --maxmemory leaves for clients now",
	}
)

// A kind is what a request asks for.
type kind uint8

const (
	single kind = iota
	pipeline
	transaction
)

// A request is the commands in an HTTP request. Its buffers are used again for the next.
type request struct {
	kind     kind
	commands []entry
	// labels is set if one of the commands is CLIENT SETINFO; see labelsSession.
	labels bool

	words [][]byte
	body  []byte
	json  jsonReader

	conn   *conn
	memory budget.Claim // covers words, commands and body
}

// An entry is one command.
type entry struct {
	from, to int // in words
	// err is the reply to a command of a pipeline that cannot be run. Clients put
	// unrelated callers' commands in one pipeline, so the others still run.
	err error
}

func (q *request) wordsOf(cmd entry) [][]byte { return q.words[cmd.from:cmd.to:cmd.to] }

// read parses all the commands of r first, so that none runs if the request is malformed.
func (q *request) read(r *http.Request) *refusal {
	q.kind, q.labels, q.commands, q.words = single, false, q.commands[:0], q.words[:0]
	if refused := q.readBody(r); refused != nil {
		return refused
	}
	// Unless RawPath is set, no slash in the path was escaped.
	path, escaped := r.URL.Path, r.URL.RawPath != ""
	if escaped {
		path = r.URL.RawPath
	}
	switch path = strings.TrimSuffix(strings.TrimLeft(path, "/"), "/"); {
	case path == "":
	case strings.EqualFold(path, "pipeline"):
		q.kind = pipeline
	case strings.EqualFold(path, "multi-exec"):
		q.kind = transaction
	default:
		return q.readURL(path, escaped, r.URL.RawQuery)
	}
	if refused := q.readQuery(r.URL.RawQuery); refused != nil {
		return refused
	}
	if len(q.words) > 0 {
		return badRequest("the query has %s, but the command is not in the path: put it in the array", ascii.Quote(q.words[0]))
	}
	return q.readJSON()
}

// readURL takes a command that is the segments of the path, then the body if there is one,
// and then the query.
func (q *request) readURL(path string, escaped bool, query string) *refusal {
	for segment := range strings.SplitSeq(path, "/") {
		if escaped {
			segment, _ = url.PathUnescape(segment) // net/http has checked the escapes
		}
		if refused := q.addWord([]byte(segment)); refused != nil {
			return refused
		}
	}
	if len(q.body) > 0 {
		if refused := q.addWord(q.body); refused != nil {
			return refused
		}
	}
	if refused := q.readQuery(query); refused != nil {
		return refused
	}
	return q.addCommand(entry{to: len(q.words)})
}

// readQuery adds the name of each option, and its value if it has one. It keeps their
// order, which url.ParseQuery does not.
func (q *request) readQuery(query string) *refusal {
	for option := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(option, "=")
		if option == "" || name == tokenOption {
			continue
		}
		words := []string{name, value}
		if value == "" {
			words = words[:1]
		}
		for _, escaped := range words {
			word, err := url.QueryUnescape(escaped)
			if err != nil {
				return badRequest("cannot read the query: %v", err)
			}
			if refused := q.addWord([]byte(word)); refused != nil {
				return refused
			}
		}
	}
	return nil
}

// readBody grows its buffer as bytes arrive, since Content-Length may be false.
func (q *request) readBody(r *http.Request) *refusal {
	q.body = q.body[:0]
	switch encoding := first(r.Header, "Content-Encoding"); {
	case r.ContentLength == 0:
		return nil
	case r.ContentLength > maxBodyBytes:
		return errBodyTooLarge
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return errCompressed
	}
	most := maxBodyBytes
	if r.ContentLength > 0 {
		most = int(r.ContentLength)
	}
	for {
		if len(q.body) == cap(q.body) {
			size := max(minBodyBytes, min(2*cap(q.body), most+1)) // one more, to find the end
			if !q.claim(size, cap(q.words)) {
				return errNoMemory
			}
			q.body = append(make([]byte, 0, size), q.body...)
		}
		n, err := r.Body.Read(q.body[len(q.body):cap(q.body)])
		switch q.body = q.body[:len(q.body)+n]; {
		case len(q.body) > maxBodyBytes:
			return errBodyTooLarge
		case err == nil:
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errBodyTooSlow
		default:
			return badRequest("cannot read the body: %v", err)
		}
	}
}

func (q *request) addWord(word []byte) *refusal {
	if len(word) > maxWordBytes {
		return errWordTooLarge
	}
	if len(q.words) == cap(q.words) {
		size := max(minWords, 2*cap(q.words))
		if size > maxWords {
			return errTooManyWords
		}
		if !q.claim(cap(q.body), size) {
			return errNoMemory
		}
		q.words = append(make([][]byte, 0, size), q.words...)
	}
	q.words = append(q.words, word)
	return nil
}

func (q *request) addCommand(cmd entry) *refusal {
	switch {
	case len(q.commands) == maxCommands:
		return errTooMany
	case cmd.err == nil:
		if refused := checkStateless(q.wordsOf(cmd)); refused != nil {
			return refused
		}
		q.labels = q.labels || labelsSession(q.wordsOf(cmd))
	case q.kind == single:
		return badRequest("%v", cmd.err)
	case q.kind == transaction:
		return badRequest("command %d: %v", len(q.commands)+1, cmd.err)
	}
	q.commands = append(q.commands, cmd)
	return nil
}

// claim gets the memory for buffers of these sizes.
func (q *request) claim(bodyBytes, words int) bool {
	return q.conn.await(&q.memory, bodyBytes+words*wordBytes)
}

// shrink frees the buffers if they are too large to keep, and reports whether it did.
func (q *request) shrink() bool {
	size := q.memory.Bytes()
	if size <= budget.SmallBytes/2 || size <= keptBytes && !q.memory.Tight() {
		return false
	}
	q.memory.Set(0)
	*q = request{conn: q.conn, memory: q.memory}
	return true
}
