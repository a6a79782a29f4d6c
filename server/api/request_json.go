package api

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errNoCommand = badRequest(`there is no command: put it in the path, as in /ping, or in the body, as in ["PING"]`)
	errNotSingle = badRequest(`the body must be one JSON array, such as ["GET", "key"]; send several to /pipeline`)
	errNotBatch  = badRequest(`the body must be a JSON array of commands, such as [["INCR", "key"], ["GET", "key"]]`)
	errNotUTF8   = badRequest("the body is not UTF-8, as JSON must be: send other bytes in the path, or as the body of a request such as /set/key")

	errEmptyCommand = errors.New("the command is empty")
	errNullWord     = errors.New("an argument is null; in JavaScript it may have been undefined or NaN")
	errNestedWord   = errors.New("an argument is an array or an object: send it as a string")
)

// The body is checked for UTF-8 as a whole. This option lets through only the escape of
// half a surrogate pair, which becomes U+FFFD as it does in Node's Redis clients.
var halfSurrogates = jsontext.AllowInvalidUTF8(true)

// An object is only skipped, so its names need not be remembered.
var anyNames = jsontext.AllowDuplicateNames(true)

// A jsonReader reads tokens from a body in place.
type jsonReader struct {
	jsontext.Decoder
	text   []byte
	source bytes.Buffer
}

// readJSON takes the command, or the array of them, in the body.
func (q *request) readJSON() *refusal {
	const byteOrderMark = "\uFEFF"
	in := &q.json
	in.text = bytes.TrimPrefix(q.body, []byte(byteOrderMark))
	if !utf8.Valid(in.text) {
		return errNotUTF8
	}
	in.source = *bytes.NewBuffer(in.text)
	in.Reset(&in.source, halfSurrogates, anyNames)

	read := q.readBatch
	if q.kind == single {
		read = q.readCommand
	}
	if refused := read(); refused != nil {
		return refused
	}
	if len(bytes.TrimLeft(in.text[in.InputOffset():], " \t\r\n")) > 0 {
		return badRequest("the body goes on after its JSON array, at byte %d", in.InputOffset())
	}
	return nil
}

func (q *request) readBatch() *refusal {
	if refused := q.expect('['); refused != nil {
		return refused
	}
	for q.json.PeekKind() != ']' {
		if refused := q.readCommand(); refused != nil {
			return refused
		}
	}
	return q.expect(']')
}

func (q *request) readCommand() *refusal {
	if refused := q.expect('['); refused != nil {
		return refused
	}
	cmd := entry{from: len(q.words)}
	for q.json.PeekKind() != ']' {
		var word []byte
		var err error
		switch q.json.PeekKind() {
		case '[', '{':
			if q.kind == single && len(q.words) == 0 {
				return errNotSingle
			}
			cmd.err, err = errNestedWord, q.json.SkipValue()
		case 'n':
			cmd.err, err = errNullWord, q.json.SkipValue()
		default:
			word, err = q.json.readWord()
		}
		if err != nil {
			return notJSON(err)
		}
		if refused := q.addWord(word); refused != nil {
			return refused
		}
	}
	if cmd.to = len(q.words); cmd.to == cmd.from {
		cmd.err = errEmptyCommand
	}
	if refused := q.expect(']'); refused != nil {
		return refused
	}
	return q.addCommand(cmd)
}

// expect reads a bracket.
func (q *request) expect(bracket jsontext.Kind) *refusal {
	switch token, err := q.json.ReadToken(); {
	case err == nil && token.Kind() == bracket:
		return nil
	case err != nil && !errors.Is(err, io.EOF):
		return notJSON(err)
	case q.kind != single:
		return errNotBatch
	case err != nil:
		return errNoCommand
	}
	return errNotSingle
}

// readWord returns the text of a string. A number, true or false is taken as it was
// written, so no digit is lost.
func (in *jsonReader) readWord() ([]byte, error) {
	value, err := in.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(in.InputOffset())
	word := in.text[end-len(value) : end : end] // value lasts only until the next read
	switch {
	case word[0] != '"':
		return word, nil
	case bytes.IndexByte(word, '\\') < 0:
		return word[1 : len(word)-1], nil
	}
	// The text is shorter than its escapes, so it takes their place in the body.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(word)), word) // see halfSurrogates
	return word[:copy(word, text)], nil
}

func notJSON(err error) *refusal {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return badRequest("the body is not JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	return badRequest("the body is not JSON: %v", err)
}
