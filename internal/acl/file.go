package acl

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// The limits on an ACL file.
const (
	maxFileBytes    = 4 << 20
	maxRulesPerUser = 2000
)

// readFile returns the users in the file at path, by name.
func readFile(path string) (map[string]*User, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	users, err := parseFile(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return users, nil
}

var lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parseFile(text string) (map[string]*User, error) {
	switch {
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("the file is larger than %d MiB", maxFileBytes>>20)
	case strings.Contains(text, "\x00"):
		return nil, errors.New("the file is binary or UTF-16: save it as UTF-8 text")
	}
	users := make(map[string]*User)
	number := 0
	for line := range strings.Lines(lineEndings.Replace(text)) {
		number++
		user, err := parseLine(strings.TrimPrefix(line, "\ufeff")) // files that were joined have one each
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", number, err)
		case user == nil:
		case users[user.name] != nil:
			return nil, fmt.Errorf("line %d: user %s is there twice: put all its rules on one line", number, quote(user.name))
		default:
			users[user.name] = user
		}
	}
	if len(users) == 0 { // most likely the file is being written, and loading it would cut everybody off
		return nil, errors.New("the file has no users")
	}
	return users, nil
}

// parseLine returns nil for a line that is blank or a comment.
func parseLine(line string) (*User, error) {
	words := strings.Fields(line)
	if len(words) == 0 || words[0][0] == '#' {
		return nil, nil
	}
	if comment := slices.Index(words, "#"); comment >= 0 {
		if slices.ContainsFunc(words[comment+1:], isDigest) {
			return nil, errors.New("a hash comes straight after its #, with no space")
		}
		words = words[:comment]
	}
	switch {
	case len(words) < 2 || lower(words[0]) != "user":
		return nil, errors.New("a line starts with the word user and a name, and has all of that user's rules")
	case len(words[2:]) > maxRulesPerUser:
		return nil, fmt.Errorf("user %s has more than %d rules", quote(words[1]), maxRulesPerUser)
	case strings.ContainsAny(words[1], `"'`) || words[1][0] == '>':
		return nil, errors.New("a user's name comes after the word user, with no quotes")
	}
	return newUser(words[1], words[2:])
}

func isDigest(word string) bool {
	_, ok := parseDigest(word)
	return ok
}
