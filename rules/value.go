package rules

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// This file writes the value of a header into a key. A visitor chooses the value,
// so it must not be able to pass for anything else:
//
//  1. It has no colon, so it stays one word of the key. It cannot reach the keys or
//     the rules that have more words, or imitate a tag.
//  2. It has no brace, so it cannot set or end a cluster's hash tag.
//  3. It has no address, so it is nobody's $ip and is in no rule's range.
//  4. Different values give different texts.
//
// An ordinary value is written as it is, so that commands can name the same key.

const (
	// addressTag precedes the address that stands in for a missing header.
	addressTag = "ip:"
	// digestTag precedes the digest that stands in for a secret or a long value.
	digestTag = "sha256:"

	digestBytes   = 16
	maxValueBytes = 256
)

func appendValue(b []byte, value string) []byte {
	if len(value) > maxValueBytes {
		return appendDigest(b, value)
	}
	start := len(b)
	b = appendEscaped(b, value, false)
	if holdsIPv4(b[start:]) { // an IPv6 address has lost its colons
		b = appendEscaped(b[:start], value, true)
	}
	if len(b)-start > maxValueBytes {
		return appendDigest(b[:start], value)
	}
	return b
}

func appendEscaped(b []byte, value string, dots bool) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(value) {
		if c := value[i]; c == '%' || c == ':' || c == '{' || c == '}' || c == '.' && dots {
			b = append(b, '%', digits[c>>4], digits[c&0xf])
		} else {
			b = append(b, c)
		}
	}
	return b
}

func holdsIPv4(text []byte) bool {
	if bytes.Count(text, []byte(".")) < 3 {
		return false
	}
	for i := range text {
		if _, _, ok := cutIPv4(text[i:]); ok {
			return true
		}
	}
	return false
}

func appendDigest(b []byte, value string) []byte {
	start := len(b)
	b = append(b, value...) // converting it to bytes would allocate
	sum := sha256.Sum256(b[start:])
	return hex.AppendEncode(append(b[:start], digestTag...), sum[:digestBytes])
}

// credentials drops the scheme of an Authorization header. Servers accept it in
// any letter case and with any spaces, and each spelling would get a fresh count.
func credentials(authorization string) string {
	return strings.TrimSpace(authorization[strings.IndexAny(authorization, " \t")+1:])
}

// hostName returns the one spelling of a host: in lower case, with no port or final dot.
func hostName(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
