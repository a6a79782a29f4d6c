package api

import (
	"bytes"
	"encoding/base64"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions here read RESP2 that this server wrote, so they do not check it. Each
// takes the first value of replies, and returns what follows it.

// pieceBytes of a string are encoded at a time. It is a multiple of three, for base64.
const pieceBytes = 3 << 10

// writeOutcome writes the object for reply number i, with its "result" or "error".
func (p *response) writeOutcome(i int, replies []byte) (rest []byte) {
	if i > 0 {
		p.body = append(p.body, ',')
	}
	if replies[0] == '-' {
		return p.writeValue(replies)
	}
	// Upstash's client takes OK for text only here. In an array it would decode it.
	if rest, ok := bytes.CutPrefix(replies, []byte("+OK\r\n")); ok {
		p.body = append(p.body, `{"result":"OK"}`...)
		p.spillIfLarge()
		return rest
	}
	p.body = append(p.body, `{"result":`...)
	rest = p.writeValue(replies)
	p.body = append(p.body, '}')
	return rest
}

func (p *response) writeValue(replies []byte) (rest []byte) {
	line, rest := cutLine(replies)
	switch kind := replies[0]; {
	case kind == ':':
		p.body = append(p.body, line...)
	case kind == '+':
		p.writeString(line)
	case kind == '-':
		p.body = append(p.body, `{"error":"`...)
		p.writeInPieces(line, appendEscaped)
		p.body = append(p.body, `"}`...)
	case isNull(line):
		p.body = append(p.body, "null"...)
	case kind == '$':
		n := lengthOf(line)
		p.writeString(rest[:n])
		rest = rest[n+len("\r\n"):]
	default:
		p.body = append(p.body, '[')
		for i := range lengthOf(line) {
			if i > 0 {
				p.body = append(p.body, ',')
			}
			rest = p.writeValue(rest)
		}
		p.body = append(p.body, ']')
	}
	p.spillIfLarge()
	return rest
}

func (p *response) writeString(text []byte) {
	encode := appendEscaped
	if p.format == base64JSON {
		encode = appendBase64
	}
	p.body = append(p.body, '"')
	p.writeInPieces(text, encode)
	p.body = append(p.body, '"')
}

// An encoder appends the start of some text to b, and returns the rest of the text.
type encoder func(b, text []byte) (_, rest []byte)

func (p *response) writeInPieces(text []byte, encode encoder) {
	for len(text) > 0 && p.err == nil {
		p.body, text = encode(p.body, text)
		p.spillIfLarge()
	}
}

func appendRaw(b, text []byte) (_, rest []byte) {
	n := min(len(text), pieceBytes)
	return append(b, text[:n]...), text[n:]
}

func appendBase64(b, text []byte) (_, rest []byte) {
	n := min(len(text), pieceBytes)
	return base64.StdEncoding.AppendEncode(b, text[:n]), text[n:]
}

// appendEscaped puts U+FFFD for bytes that are not UTF-8, as Upstash does.
func appendEscaped(b, text []byte) (_, rest []byte) {
	n := min(len(text), pieceBytes)
	for n < min(len(text), pieceBytes+utf8.UTFMax) && !utf8.RuneStart(text[n]) {
		n++ // a piece must not end inside a character
	}
	quoted, _ := jsontext.AppendQuote(b, text[:n]) // its error is that it put U+FFFD
	return append(quoted[:len(b)], quoted[len(b)+1:len(quoted)-1]...), text[n:]
}

// appendError appends the object for an error with a short text.
func appendError(b, text []byte) []byte {
	b, _ = jsontext.AppendQuote(append(b, `{"error":`...), text) // as in appendEscaped
	return append(b, '}')
}

func skipValue(replies []byte) (rest []byte) {
	line, rest := cutLine(replies)
	switch kind := replies[0]; {
	case kind == '$' && !isNull(line):
		rest = rest[lengthOf(line)+len("\r\n"):]
	case kind == '*' && !isNull(line):
		for range lengthOf(line) {
			rest = skipValue(rest)
		}
	}
	return rest
}

// cutLine returns the first line without its type and its end, and what follows it.
func cutLine(replies []byte) (line, rest []byte) {
	end := bytes.IndexByte(replies, '\r')
	return replies[1:end], replies[end+len("\r\n"):]
}

func isNull(length []byte) bool { return length[0] == '-' }

func lengthOf(digits []byte) (n int) {
	for _, digit := range digits {
		n = n*10 + int(digit-'0')
	}
	return n
}
