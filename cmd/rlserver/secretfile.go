package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// maxSecretFile bounds what is read if the path names the wrong file.
const maxSecretFile = 64 << 10

// byteOrderMark is what some editors put at the start of a file.
const byteOrderMark = "\ufeff"

// readSecretLines returns the lines of a file of secrets that are not blank, without
// their line endings or a byte order mark. There is at least one.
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
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return lines, nil
}
