package resptest

import (
	"regexp"
	"strings"
)

var windowBounds = regexp.MustCompile(` "start_ms" \d+ "end_ms" \d+`)

// WithoutNewFields takes out of a reply the fields of RL.INFO that did not exist
// when an earlier build's reply was recorded, so that the two can be compared.
func WithoutNewFields(reply, recorded string) string {
	if strings.Contains(recorded, ` "start_ms" `) {
		return reply
	}
	return windowBounds.ReplaceAllString(reply, "")
}
