package reload

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Paths lists the files of a Source as they are now.
type Paths func() ([]string, error)

// Files lists the given files.
func Files(paths ...string) Paths {
	return func() ([]string, error) { return paths, nil }
}

// Dir lists, in order of name, the entries of dir that have one of the extensions,
// such as ".yaml". It leaves out names that begin with a dot, which editors and
// Kubernetes use for their own files.
func Dir(dir string, extensions ...string) Paths {
	return func() ([]string, error) {
		entries, err := os.ReadDir(dir)
		var paths []string
		for _, entry := range entries {
			name := entry.Name()
			if !strings.HasPrefix(name, ".") && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		return paths, err
	}
}

// A snapshot holds enough about some files to tell that they have changed.
type snapshot struct {
	paths []string
	infos []fs.FileInfo // nil for a file that is not there
	err   error         // from listing the files
}

func (list Paths) snapshot() (s snapshot) {
	s.paths, s.err = list()
	for _, path := range s.paths {
		info, _ := os.Stat(path) // reading the file reports the cause
		s.infos = append(s.infos, info)
	}
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return (s.err == nil) == (other.err == nil) && slices.Equal(s.paths, other.paths) && slices.EqualFunc(s.infos, other.infos, unchanged)
}

func unchanged(a, b fs.FileInfo) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case !os.SameFile(a, b) || a.Mode() != b.Mode():
		return false
	case !a.Mode().IsRegular():
		return true // a pipe changes as it is read, and cannot be read twice
	}
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
