package tree

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	// MaxFileBytes is the size of the largest file.
	MaxFileBytes = 16 << 20
	// maxDirectories is how deep directories may be nested. It ends a loop of links.
	maxDirectories = 8
)

// List returns the files in a directory and below it, in order of name, or the path
// itself if it is a file. As in envoyproxy/ratelimit, a file may have any extension.
// Names that begin with a dot or end with a tilde are left out: they are those of
// Kubernetes and of editors.
func List(path string) ([]string, error) { return appendFiles(nil, path, 0) }

func appendFiles(files []string, path string, depth int) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir():
		return append(files, path), nil
	case depth == maxDirectories:
		return nil, fmt.Errorf("%s: directories are nested more than %d deep", path, maxDirectories)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if name := entry.Name(); err == nil && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "~") {
			files, err = appendFiles(files, filepath.Join(path, name), depth+1)
		}
	}
	return files, err
}

// Read parses files. Those that name the same domain add to one tree.
func Read(paths []string) (*Domains, error) {
	if len(paths) == 0 {
		return nil, errors.New("the directory has no files, so nothing would be limited")
	}
	d := new(Domains)
	for _, path := range paths {
		text, err := readFile(path)
		if err == nil {
			err = d.Add(path, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
}
