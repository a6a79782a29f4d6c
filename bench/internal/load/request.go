//go:build linux

package load

import (
	"bytes"
	"math/rand/v2"
	"strings"

	"github.com/tidwall/redcon"
)

// Words that a Request fills in anew each time. They are as long as what
// replaces them.
const (
	// Key becomes a key of 14 bytes, such as "key:0000012345".
	Key = "key:" + Number
	// Number becomes the ten digits of that key.
	Number = "##number##"
	// Unique becomes a number that no other request has.
	Unique = "##unique##"
)

// A Request is one or more commands, encoded once and sent many times.
type Request struct {
	forms          []form // key number k is sent in forms[k % len(forms)]
	commands, sent int

	// Over HTTP, parse takes the place of parseReplies, and enclose may put a pipeline in one request.
	parse   func(ints []int64, b []byte) (_ []int64, size int, err error)
	enclose func(pipeline []byte) []byte
}

type form struct {
	encoded       []byte
	keys, uniques []int // offsets in encoded
}

// NewRequest encodes commands that are sent, answered and counted as one. Each
// is words separated by spaces.
func NewRequest(commands ...string) *Request {
	return &Request{forms: []form{encode(commands...)}, commands: len(commands)}
}

// NewRequestByKey returns a Request of one command, which for key number k is commands[k % len(commands)].
func NewRequestByKey(commands ...string) *Request {
	r := &Request{commands: 1}
	for _, command := range commands {
		r.forms = append(r.forms, encode(command))
	}
	return r
}

// NewRequestByGroup returns a Request whose commands for key number k are groups[k % len(groups)].
// The groups must all be of one length.
func NewRequestByGroup(groups ...[]string) *Request {
	r := &Request{commands: len(groups[0])}
	for _, commands := range groups {
		r.forms = append(r.forms, encode(commands...))
	}
	return r
}

func encode(commands ...string) form {
	var encoded []byte
	for _, command := range commands {
		words := strings.Fields(command)
		encoded = redcon.AppendArray(encoded, len(words))
		for _, word := range words {
			encoded = redcon.AppendBulkString(encoded, word)
		}
	}
	return newForm(encoded)
}

func newForm(encoded []byte) form {
	return form{encoded, offsets(encoded, Number), offsets(encoded, Unique)}
}

func offsets(b []byte, word string) []int {
	var found []int
	for i := range b {
		if bytes.HasPrefix(b[i:], []byte(word)) {
			found = append(found, i)
		}
	}
	return found
}

func (r *Request) append(b []byte, key int) []byte {
	start, f := len(b), &r.forms[uint32(key)%uint32(len(r.forms))]
	b = append(b, f.encoded...)
	r.sent++
	for _, at := range f.keys {
		putDigits(b[start+at:], key)
	}
	for _, at := range f.uniques {
		putDigits(b[start+at:], r.sent)
	}
	return b
}

func putDigits(b []byte, number int) {
	n := uint32(number)
	for i := len(Number) - 1; i >= 0; i-- {
		b[i] = '0' + byte(n%10)
		n /= 10
	}
}

// RandomKeys returns a NextKey that draws evenly from n keys, in the same order
// for every server.
func RandomKeys(n int) func() (int, bool) {
	source := rand.NewPCG(1, 2)
	return func() (int, bool) { return int(source.Uint64() >> 32 * uint64(n) >> 32), true }
}

// EachKey returns a NextKey that goes through n keys once.
func EachKey(n int) func() (int, bool) {
	next := -1
	return func() (int, bool) {
		next++
		return next, next < n
	}
}

// ZipfKeys returns a NextKey for n keys, of which a few get most of the calls.
func ZipfKeys(n int) func() (int, bool) {
	zipf, drawn := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(n-1)), make([]int32, 1<<20)
	for i := range drawn { // beforehand, as drawing one costs more than a decision
		drawn[i] = int32(zipf.Uint64())
	}
	next := -1
	return func() (int, bool) {
		next++
		return int(drawn[next%len(drawn)]), true
	}
}

// Take returns a NextKey for the next n keys of another.
func Take(n int, next func() (int, bool)) func() (int, bool) {
	return func() (int, bool) {
		if n--; n < 0 {
			return 0, false
		}
		return next()
	}
}
