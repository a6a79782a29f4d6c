//go:build linux

package load

import (
	"bytes"
	"fmt"
	"strings"
)

const endOfHead = "\r\n\r\n"

// NewJSONRequest returns a Request over HTTP/1.1 whose body is a command in JSON. head is the
// request line and the headers, one to a line. With batch, a pipeline is one body: an array
// of commands. The integers of a reply are those in its "result".
func NewJSONRequest(head, command string, batch bool) *Request {
	head = crlf(head) + "\r\nContent-Length: "
	var body []byte
	r := &Request{forms: []form{newForm([]byte(command + ","))}, parse: parseResult}
	r.enclose = func(forms []byte) []byte {
		forms, body = forms[:len(forms)-len(",")], body[:0]
		if batch {
			body = append(append(append(body, '['), forms...), ']')
		} else {
			body = append(body, forms...)
		}
		return fmt.Appendf(forms[:0], "%s%d%s%s", head, len(body), endOfHead, body)
	}
	return r
}

// NewHeadRequest returns a Request with no body, which for key number k is heads[k % len(heads)].
// The integers of a reply are its status, and then those of the named headers that it has.
func NewHeadRequest(heads []string, headers ...string) *Request {
	r := new(Request)
	for _, head := range heads {
		r.forms = append(r.forms, newForm([]byte(crlf(head)+endOfHead)))
	}
	before := [][]byte{[]byte("HTTP/1.1 ")}
	for _, name := range headers {
		before = append(before, []byte("\n"+name+": "))
	}
	r.parse = func(ints []int64, b []byte) ([]int64, int, error) {
		head, _, whole := bytes.Cut(b, []byte(endOfHead))
		if !whole {
			return ints, 0, nil
		}
		for _, prefix := range before {
			if _, digits, found := bytes.Cut(head, prefix); found {
				n, _ := readNumber(digits, 0)
				ints = append(ints, n)
			}
		}
		return ints, len(head) + len(endOfHead), nil
	}
	return r
}

func crlf(lines string) string { return strings.ReplaceAll(lines, "\n", "\r\n") }

// parseResult reads one {"result":[...]} from the start of b, with the head of its
// response if it is the first. It returns the size, or 0 if it is not all there.
func parseResult(ints []int64, b []byte) (_ []int64, size int, err error) {
	const start, end = `{"result":[`, "]}"
	rest := b
	if bytes.HasPrefix(b, []byte("H")) {
		head, body, whole := bytes.Cut(b, []byte(endOfHead))
		if !whole {
			return ints, 0, nil
		}
		if !bytes.HasPrefix(head, []byte("HTTP/1.1 200 ")) {
			return ints, 0, fmt.Errorf("the server answered %q", b)
		}
		rest = body
	}
	inArray := len(rest) > 0 && rest[0] != '{'
	length := bytes.IndexByte(rest, '}') + 1
	if length == 0 || inArray && length == len(rest) { // a comma or a bracket follows
		return ints, 0, nil
	}
	object := bytes.TrimLeft(rest[:length], "[,")
	if !bytes.HasPrefix(object, []byte(start)) || !bytes.HasSuffix(object, []byte(end)) {
		return ints, 0, fmt.Errorf("the server answered %q", object)
	}
	for digits := range bytes.SplitSeq(object[len(start):len(object)-len(end)], []byte(",")) {
		n, _ := readNumber(digits, 0)
		ints = append(ints, n)
	}
	if inArray && rest[length] == ']' {
		length++
	}
	return ints, len(b) - len(rest) + length, nil
}
