package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// maxSecretFile bounds what is read if the path names the wrong file.
const maxSecretFile = 64 << 10

// byteOrderMark is what some editors put at the start of a file.
const byteOrderMark = "\ufeff"

// readSecretLines returns the secret in a file, or the two that it has while the secret
// is being changed. It drops blank lines, line endings and a byte order mark.
func readSecretLines(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
	text := strings.TrimPrefix(string(data), byteOrderMark)
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxSecretFile:
		return nil, fmt.Errorf("%s is larger than %d KiB: it should hold only the secret", path, maxSecretFile>>10)
	case strings.Contains(text, "\x00"):
		return nil, fmt.Errorf("%s is binary or UTF-16: save the secret as UTF-8 text", path)
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	switch {
	case len(lines) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case len(lines) > 2: // it is the wrong file, and its lines may be easy to guess
		return nil, fmt.Errorf("%s has %d lines: it takes one secret, or two while the secret is being changed", path, len(lines))
	case len(lines) == 2 && slices.ContainsFunc(lines, isComment):
		return nil, fmt.Errorf("%s has a line that begins with #: it takes no comments, since each line is a secret", path)
	}
	return lines, nil
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }
