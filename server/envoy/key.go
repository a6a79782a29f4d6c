package envoy

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"rlserver/server/envoy/tree"
)

// The key of a descriptor's count reads like this:
//
//	envoy:shop:remote_address=2001:db8::1,path=/login
//
// Users name keys in ACL files and commands, and they are stored, so the form must not
// change. Different descriptors have different keys, because the bytes that have a
// meaning in a key are written as %XX wherever a descriptor has them:
//
//	, = :  separate the parts; a value may have = and : since only a comma ends it
//	*      is a pattern whose values share the count
//	#      comes before the hash of a long text, or with ##, of a long key
//	;      comes before a window of several units: ;30second or ;3month@2027-01-01
//	{ }    would let a client choose the shard
const (
	keyPrefix = "envoy:"

	// A text with more than maxTextBytes is cut to keptTextBytes, and its hash added.
	maxTextBytes, keptTextBytes = 128, 64
	// Likewise a key. What is kept holds any domain.
	maxKeyBytes, keptKeyBytes = 1024, 512
)

// A byteSet has the bytes that are escaped.
type byteSet [256]bool

var (
	escapedInValue   = escaping("%,*#;{}")
	escapedInPattern = escaping("%,#;{}")
	escapedInName    = escaping("%,*#;{}=:")
)

func escaping(punctuation string) *byteSet {
	var set byteSet
	for c := range set {
		set[c] = c <= ' ' || c > '~'
	}
	for _, c := range punctuation {
		set[c] = true
	}
	return &set
}

// appendKey appends the key of a descriptor. shared is tree.Rule.Shared, or nil.
func appendKey(b, domain []byte, entries []tree.Entry, shared [][]byte) []byte {
	start := len(b)
	b = append(appendEscaped(append(b, keyPrefix...), domain, escapedInName), ':')
	for i, e := range entries {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(appendEscaped(b, e.Key, escapedInName), '=')
		if shared != nil && shared[i] != nil {
			b = appendPattern(b, shared[i])
		} else {
			b = appendEscaped(b, e.Value, escapedInValue)
		}
	}
	if key := b[start:]; len(key) > maxKeyBytes {
		digest := sha256.Sum256(key)
		b = hex.AppendEncode(append(b[:start+keptKeyBytes], "##"...), digest[:16])
	}
	return b
}

func appendPattern(b, pattern []byte) []byte {
	if b = appendEscaped(b, pattern, escapedInPattern); len(pattern) > maxTextBytes {
		b = append(b, '*') // its own may have been cut off
	}
	return b
}

func appendEscaped(b, text []byte, escaped *byteSet) []byte {
	if len(text) > maxTextBytes {
		digest := sha256.Sum256(text)
		return hex.AppendEncode(append(appendEscaped(b, text[:keptTextBytes], escaped), '#'), digest[:16])
	}
	const digits = "0123456789ABCDEF"
	for _, c := range text {
		if escaped[c] {
			b = append(b, '%', digits[c>>4], digits[c&15])
		} else {
			b = append(b, c)
		}
	}
	return b
}

// appendWindow gives a window of several units a key of its own. Calls can name any
// number of such windows, and a key holds only a few counts.
func appendWindow(key []byte, rate tree.Rate) []byte {
	return append(strconv.AppendUint(append(key, ';'), uint64(rate.Multiplier), 10), rate.Unit.String()...)
}

func appendDate(key []byte, unixMs int64) []byte {
	return time.UnixMilli(unixMs).UTC().AppendFormat(append(key, '@'), time.DateOnly)
}
