package client

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const (
	// separator ends a prefix. As no prefix holds one, no key that a user can
	// choose reaches the counts of another prefix.
	separator = ":"
	// maxPlainBytes is the length of the longest prefix, and of the longest key
	// that is stored as it is.
	maxPlainBytes = 256
)

func checkPrefix(prefix string) error {
	switch {
	case prefix == "":
		return errors.New(`the prefix is empty: name what is limited, such as "login"`)
	case strings.Contains(prefix, separator):
		return errors.New(`a prefix cannot hold a colon, which ends it: join its parts with a dot, as in "shop.login"`)
	case strings.ContainsAny(prefix, "{}"):
		return errors.New("a prefix cannot hold a brace, which would hide the hash tag of a key: put the tag in the key")
	case len(prefix) > maxPlainBytes:
		return fmt.Errorf("the prefix is longer than %d bytes", maxPlainBytes)
	}
	return nil
}

// nameOf returns the name under which a key is counted.
func nameOf(prefix, key string) string { return prefix + separator + shorten(key) }

// appendName is nameOf for a caller that has a buffer.
func appendName(b []byte, prefix, key string) []byte {
	return append(append(append(b, prefix...), separator...), shorten(key)...)
}

// shorten returns the form in which a key is stored.
//
// Keys come from users, so a long one must neither fail nor take much memory.
// Its tail gives way to a digest. The result is longer than any key stored as it
// is, and so cannot be mistaken for one. The first maxPlainBytes stay in place,
// as rules match on them, and a hash tag is kept wherever it is.
func shorten(key string) string {
	if len(key) <= maxPlainBytes {
		return key
	}
	start, end := hashTag(key)
	tag := key[start:end]
	// A tag this long occurs only in shortened keys, so all that share it keep one slot.
	if len(tag) > maxPlainBytes {
		tag = tag[:maxPlainBytes] + digest(tag) + "}"
	}
	return key[:min(start, maxPlainBytes)] + tag + key[min(end, maxPlainBytes):maxPlainBytes] + digest(key)
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

// hashTag returns the bounds of the part of a key that picks its slot in a
// cluster, with its braces. Both are 0 if the whole key does.
func hashTag(key string) (start, end int) {
	if start = strings.IndexByte(key, '{'); start >= 0 {
		if length := strings.IndexByte(key[start:], '}'); length > 1 {
			return start, start + length + 1
		}
	}
	return 0, 0
}
