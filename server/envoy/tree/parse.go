package tree

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"rlserver/engine/limit"
)

// With aliases, a small file can describe a tree of any size.
const (
	maxNodes = 250_000
	maxDepth = 64
)

// Add parses one file, before d is used. An error begins with the name and a line,
// and leaves d unfit for use.
func (d *Domains) Add(name string, text []byte) error {
	if len(text) > MaxFileBytes {
		return fmt.Errorf("%s: a file can have at most %d MiB", name, MaxFileBytes>>20)
	}
	f := &file{Domains: d, name: name}
	decoder, empty := yaml.NewDecoder(bytes.NewReader(text)), true
	for f.err == nil {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && empty:
			return fmt.Errorf("%s:1: the file is empty: it needs a domain, and descriptors", name)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			f.failYAML(err, 1)
		case document.Content[0].ShortTag() != "!!null":
			empty = false
			f.readDomain(f.fieldsOf(document.Content[0], fileSection))
		}
	}
	return f.err
}

func (f *file) readDomain(m fields) {
	name := m.text("domain")
	if name == "" {
		f.fail(m.node, "the file needs a domain")
	}
	if f.byName == nil {
		f.byName = map[string]*Node{}
	}
	if f.byName[name] == nil {
		f.byName[name] = new(Node)
	}
	f.readChildren(f.byName[name], m, nil)
}

// readChildren adds the descriptors of m to parent. shared is Rule.Shared for parent.
func (f *file) readChildren(parent *Node, m fields, shared [][]byte) {
	for _, item := range m.list("descriptors") {
		if f.nodes++; f.nodes > maxNodes || len(shared) == maxDepth {
			f.fail(item, "a file can have at most %d descriptors, nested %d deep", maxNodes, maxDepth)
		}
		if f.err != nil {
			return
		}
		f.readNode(parent, f.fieldsOf(item, descriptorSection), shared)
	}
}

func (f *file) readNode(parent *Node, m fields, shared [][]byte) {
	key, value := m.text("key"), m.text("value")
	if key == "" {
		f.fail(m.node, "a descriptor needs a key")
	}
	if other := parent.children[key][value]; other != nil {
		f.fail(m.node, "the descriptor with key %q and value %q is already at %s", key, value, other.origin)
	}
	node := &Node{origin: f.place(m.node)}
	starred := parent.add(key, value, node)

	var pool []byte
	if m.flag("share_threshold") {
		if pool = []byte(cmp.Or(value, "*")); !starred {
			f.fail(m.at("share_threshold"), "share_threshold needs a value with a *, whose matches then share one count")
		}
	}
	shared = append(slices.Clip(shared), pool)
	_, _ = m.flag("detailed_metric"), m.flag("value_to_metric") // they only name metrics that rlserver does not have

	rule := Rule{Shadow: m.flag("shadow_mode"), Quota: m.flag("quota_mode"), Metadata: m.metadata(), Shared: shared}
	if m.has("rate_limit") {
		rule.read(f.fieldsOf(m.at("rate_limit"), limitSection))
		node.rule = &rule
		f.Rules++
	}
	f.readChildren(node, m, shared)
}

// add reports whether the child is a pattern.
func (n *Node) add(key, value string, child *Node) (starred bool) {
	if n.children == nil {
		n.children = map[string]map[string]*Node{}
	}
	if n.children[key] == nil {
		n.children[key] = map[string]*Node{}
	}
	n.children[key][value] = child
	switch {
	case strings.Contains(value, "*"):
		n.patterns = append(n.patterns, patternNode{pattern{[]byte(key)}, newPattern(value), child})
	case value == "" && strings.Contains(key, "*"):
		n.patterns = append(n.patterns, patternNode{newPattern(key), newPattern("*"), child})
	default:
		return false
	}
	return true
}

func (m fields) metadata() *structpb.Struct {
	if !m.has("metadata") {
		return nil
	}
	var decoded map[string]any
	errDecode := m.at("metadata").Decode(&decoded)
	metadata, err := structpb.NewStruct(decoded)
	if errDecode != nil || err != nil {
		m.fail(m.at("metadata"), "metadata has to be a mapping that JSON could hold: put dates, and names that are numbers, in quotes")
	}
	return metadata
}

func (r *Rule) read(m fields) {
	r.Name, r.Unlimited = m.text("name"), m.flag("unlimited")
	for _, item := range m.list("replaces") {
		name := m.fieldsOf(item, replacesSection).text("name")
		if name == "" || name == r.Name {
			m.fail(item, "an item of replaces needs the name of another limit")
		}
		r.Replaces = append(r.Replaces, name)
	}
	if m.has("charge_refused") {
		r.ChargeRefused = new(m.flag("charge_refused"))
	}

	unit := parseUnit(m.text("unit"))
	switch {
	case r.Unlimited && unit.Valid():
		m.fail(m.at("unit"), "a limit that is unlimited cannot also have a unit")
	case r.Unlimited:
	case !unit.Valid():
		m.fail(m.at("unit"), "the unit is %q: want second, minute, hour, day, week, month or year", m.text("unit"))
	default:
		r.readRate(m, unit)
		r.readAlgorithm(m)
	}
}

// parseUnit returns zero for a word that is no unit.
func parseUnit(word string) Unit {
	for u := Second; u.Valid(); u++ {
		if strings.EqualFold(strings.TrimSpace(word), u.String()) {
			return u
		}
	}
	return 0
}

func (r *Rule) readRate(m fields, unit Unit) {
	r.Rate = Rate{Requests: m.number("requests_per_unit", 0), Unit: unit, Multiplier: m.number("unit_multiplier", 1)}
	if !m.has("requests_per_unit") {
		m.warn(m.node, "the limit has no requests_per_unit, so it refuses everything")
	}
	if r.Rate != r.Rate.Capped() {
		m.fail(m.at("unit_multiplier"), "the window is too long: for a %v, unit_multiplier can be at most %d", unit, unit.mostUnits())
	}
	r.Limit = r.Rate.Fixed()
}

func (r *Rule) readAlgorithm(m fields) {
	algorithm, err := limit.ParseAlgorithm([]byte(cmp.Or(strings.TrimSpace(m.text("algorithm")), "fixed")))
	switch {
	case err != nil:
		m.fail(m.at("algorithm"), "%v", err)
	case m.has("burst") && algorithm != limit.Bucket:
		m.fail(m.at("burst"), "only a limit with algorithm: bucket has a burst")
	case algorithm == limit.Fixed:
	case r.Rate.Unit == Month || r.Rate.Unit == Year:
		m.fail(m.at("unit"), "a %v has no one length, which algorithm: %v needs: write unit: day, with a unit_multiplier", r.Rate.Unit, algorithm)
	default:
		r.Limit = limit.Limit{Algorithm: algorithm, Max: int64(r.Rate.Requests), Window: r.Rate.longest()}
		if m.has("burst") {
			r.Limit.Burst = int64(m.number("burst", 1))
		}
	}
}
