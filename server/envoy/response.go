package envoy

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"rlserver/server/envoy/tree"
)

// A response is Envoy's RateLimitResponse.
type response struct {
	over     bool
	statuses []status
	// shown is the status that the headers describe, or nil for no headers.
	shown *status
	// metadata is an encoded Struct, or empty.
	metadata []byte
}

// A status is the answer for one descriptor.
type status struct {
	over bool
	// rate has no unit if no limit applies.
	rate         tree.Rate
	name         string
	remaining    uint32
	resetSeconds uint64
}

func code(over bool) uint64 {
	const ok, overLimit = 1, 2
	if over {
		return overLimit
	}
	return ok
}

func (r *response) append(b []byte) []byte {
	b = appendNumber(b, 1, code(r.over))
	for i := range r.statuses {
		b = appendMessage(b, 2, r.statuses[i].append)
	}
	if s := r.shown; s != nil {
		b = appendHeader(b, "RateLimit-Limit", uint64(s.rate.Requests))
		b = appendHeader(b, "RateLimit-Remaining", uint64(s.remaining))
		b = appendHeader(b, "RateLimit-Reset", s.resetSeconds)
	}
	if len(r.metadata) > 0 {
		b = protowire.AppendBytes(protowire.AppendTag(b, 6, protowire.BytesType), r.metadata)
	}
	return b
}

func (s *status) append(b []byte) []byte {
	b = appendNumber(b, 1, code(s.over))
	if !s.rate.Unit.Valid() {
		return appendNumber(b, 3, uint64(s.remaining))
	}
	b = appendMessage(b, 2, s.appendLimit)
	b = appendNumber(b, 3, uint64(s.remaining))
	return appendWrapped(b, 4, s.resetSeconds) // a Duration has its seconds where a wrapper has its value
}

func (s *status) appendLimit(b []byte) []byte {
	b = appendNumber(b, 1, uint64(s.rate.Requests))
	b = appendNumber(b, 2, uint64(s.rate.Unit))
	b = appendText(b, 3, s.name)
	if s.rate.Multiplier > 1 {
		b = appendWrapped(b, 4, uint64(s.rate.Multiplier))
	}
	return b
}

func appendHeader(b []byte, name string, value uint64) []byte {
	return appendMessage(b, 3, func(b []byte) []byte {
		return appendMessage(appendText(b, 1, name), 2, func(b []byte) []byte { return strconv.AppendUint(b, value, 10) })
	})
}

func appendNumber(b []byte, field protowire.Number, n uint64) []byte {
	if n == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), n)
}

func appendWrapped(b []byte, field protowire.Number, n uint64) []byte {
	return appendMessage(b, field, func(b []byte) []byte { return appendNumber(b, 1, n) })
}

func appendText(b []byte, field protowire.Number, text string) []byte {
	if text == "" {
		return b
	}
	return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), text)
}

// appendMessage appends a field with a length, and whatever appendBody appends.
func appendMessage(b []byte, field protowire.Number, appendBody func([]byte) []byte) []byte {
	b = append(protowire.AppendTag(b, field, protowire.BytesType), 0) // nearly every length takes one byte
	start := len(b)
	b = appendBody(b)
	var length [10]byte
	return slices.Replace(b, start-1, start, protowire.AppendVarint(length[:0], uint64(len(b)-start))...)
}
