package tree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A section is a kind of YAML mapping, and the fields that it may have.
type section struct {
	name   string
	fields []string
}

var (
	fileSection       = section{"a file", []string{"domain", "descriptors"}}
	descriptorSection = section{"a descriptor", []string{
		"key", "value", "rate_limit", "descriptors", "shadow_mode", "quota_mode", "share_threshold", "metadata", "detailed_metric", "value_to_metric",
	}}
	limitSection = section{"rate_limit", []string{
		"unit", "requests_per_unit", "unlimited", "name", "replaces", "unit_multiplier", "algorithm", "burst", "charge_refused",
	}}
	replacesSection = section{"an item of replaces", []string{"name"}}
)

// A file is one that is being read. It keeps the first fault that is found, and its
// methods return zero values for what is faulty, so that callers check only at the end.
type file struct {
	*Domains
	name  string
	err   error
	nodes int
}

func (f *file) place(n *yaml.Node) string { return f.name + ":" + strconv.Itoa(n.Line) }

func (f *file) fail(at *yaml.Node, format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf("%s: %s", f.place(at), fmt.Sprintf(format, args...))
	}
}

func (f *file) warn(at *yaml.Node, format string, args ...any) {
	const most = 100
	if len(f.Warnings) < most {
		f.Warnings = append(f.Warnings, f.place(at)+": "+fmt.Sprintf(format, args...))
	}
}

// failYAML reports an error of the library, which has the line in its text if at all.
func (f *file) failYAML(err error, line int) {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = several.Errors[0]
	}
	if _, err := fmt.Sscanf(text, "line %d:", &line); err == nil {
		_, text, _ = strings.Cut(text, ": ")
	}
	if strings.Contains(text, "cannot start any token") {
		text += ": indent with spaces, not tabs, and put a value that begins with @ or ` in quotes"
	}
	f.fail(&yaml.Node{Line: line}, "%s", text)
}

// fields are those of one mapping. A field that is null is left out.
type fields struct {
	*file
	node   *yaml.Node
	byName map[string]*yaml.Node
}

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func (f *file) fieldsOf(n *yaml.Node, s section) fields {
	found := fields{f, n, map[string]*yaml.Node{}}
	var decoded map[string]yaml.Node // decoding applies merge keys, and finds repeated ones
	if resolve(n).Kind != yaml.MappingNode {
		f.fail(n, "%s has to be a mapping, with fields such as %q", s.name, s.fields[0])
	} else if err := n.Decode(&decoded); err != nil {
		f.failYAML(err, n.Line)
	}
	for _, name := range slices.Sorted(maps.Keys(decoded)) {
		value := new(decoded[name])
		if !slices.Contains(s.fields, name) {
			f.stray(nameNode(n, name), name, s)
		} else if value = resolve(value); value.ShortTag() != "!!null" {
			found.byName[name] = value
		}
	}
	return found
}

// nameNode returns where a field's name is written, or the mapping if it was merged in.
func nameNode(mapping *yaml.Node, name string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			return pair[0]
		}
	}
	return mapping
}

// stray is for a field that its section does not have. envoyproxy/ratelimit ignores one
// that belongs to another section, so files that work there have them.
func (f *file) stray(at *yaml.Node, name string, in section) {
	for _, home := range []section{descriptorSection, limitSection, fileSection} {
		if slices.Contains(home.fields, name) {
			f.warn(at, "%s is ignored in %s: it belongs in %s", name, in.name, home.name)
			return
		}
	}
	f.fail(at, "unknown field %q: %s has %s", name, in.name, strings.Join(in.fields, ", "))
}

func (m fields) has(name string) bool { return m.byName[name] != nil }

// at returns the value of a field, or the mapping if it has none.
func (m fields) at(name string) *yaml.Node { return cmp.Or(m.byName[name], m.node) }

// text returns a scalar as it is written, so 007 and true stay text.
func (m fields) text(name string) (text string) {
	if m.has(name) && m.at(name).Decode(&text) != nil {
		m.fail(m.at(name), "%s has to be text: put it in quotes if it has brackets or braces", name)
	}
	return text
}

func (m fields) flag(name string) (set bool) {
	if m.has(name) && m.at(name).Decode(&set) != nil {
		m.fail(m.at(name), "%s has to be true or false, with no quotes", name)
	}
	return set
}

func (m fields) number(name string, least uint32) uint32 {
	if !m.has(name) {
		return least
	}
	if quoted, err := strconv.ParseUint(m.at(name).Value, 10, 32); err == nil && m.at(name).ShortTag() == "!!str" && quoted >= uint64(least) {
		return uint32(quoted) // as templates often write it
	}
	var n float64 // decoding an integer would round 1.5 down
	if m.at(name).Decode(&n) != nil || n != math.Trunc(n) || n < float64(least) || n > math.MaxUint32 {
		m.fail(m.at(name), "%s is %q: want a whole number from %d to %d", name, m.at(name).Value, least, uint32(math.MaxUint32))
		return least
	}
	if written := m.at(name); written.ShortTag() == "!!float" && strings.HasSuffix(written.Value, ".000") {
		m.fail(written, "%s is %s, which could mean %.0f or %.0f: write one of those", name, written.Value, n, 1000*n)
	}
	return uint32(n)
}

func (m fields) list(name string) []*yaml.Node {
	if !m.has(name) {
		return nil
	}
	if m.at(name).Kind != yaml.SequenceNode {
		m.fail(m.at(name), "%s has to be a list: begin each item with a dash", name)
		return nil
	}
	return m.at(name).Content
}
