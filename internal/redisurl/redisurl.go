// Package redisurl keeps the password in a Redis URL out of error messages.
package redisurl

import (
	"net/url"
	"regexp"
)

var form = regexp.MustCompile(`(?i)^(redis|rediss|unix)://[^/?#]*([/?#][^@]*)?$`)

// Safe reports whether a URL can be parsed and dialled with no error quoting its password.
//
// A password that is not properly encoded is read as a host, port, path or query,
// which errors do quote. So a URL with an @ anywhere after its host is not safe, and
// nor is one that net/url cannot read.
func Safe(raw string) bool {
	_, err := url.Parse(raw)
	return err == nil && form.MatchString(raw)
}
