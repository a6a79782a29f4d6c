// Package tree reads the YAML files of envoyproxy/ratelimit, and finds the limit
// of a descriptor in them. Each domain is a tree with a level for each entry.
package tree

import (
	"bytes"

	"google.golang.org/protobuf/types/known/structpb"

	"rlserver/engine/limit"
)

// Domains are the trees of some files. They do not change once they are read.
type Domains struct {
	// Rules is how many nodes have a limit.
	Rules int
	// Warnings describe what was read but probably does not do what its author meant.
	Warnings []string

	byName map[string]*Node
}

// Len returns the number of domains.
func (d *Domains) Len() int { return len(d.byName) }

// Find returns the root of a domain, or nil.
func (d *Domains) Find(domain []byte) *Node { return d.byName[string(domain)] }

// An Entry is one key and value of a descriptor. Either may be any bytes.
type Entry struct{ Key, Value []byte }

// A Rule is the limit of a node, with the node's settings.
type Rule struct {
	// Rate and Limit are zero if the rule is Unlimited.
	Rate      Rate
	Limit     limit.Limit
	Unlimited bool

	Name string
	// Replaces has the names of the rules that this one drops from a call.
	Replaces      []string
	Shadow, Quota bool
	// ChargeRefused says whether hits are charged though they are refused. If it is
	// nil, that depends on the call.
	ChargeRefused *bool
	// Metadata may be nil.
	Metadata *structpb.Struct
	// Shared has an item for each entry: the pattern whose values have one count, or nil.
	Shared [][]byte
}

// A Node is a place in a domain's tree.
type Node struct {
	rule *Rule
	// children are by key, and then by value. That of a bare key has the empty value.
	children map[string]map[string]*Node
	// patterns are the children that have stars, in the order of the files.
	patterns []patternNode
	origin   string // the file and line
}

type patternNode struct {
	key, value pattern
	*Node
}

// Match returns the rule of the node that some entries lead to, or nil.
func (n *Node) Match(entries []Entry) *Rule {
	for i := range entries {
		if n = n.child(&entries[i]); n == nil {
			return nil
		}
	}
	return n.rule
}

// child prefers the exact value, then the first pattern, then the bare key.
func (n *Node) child(e *Entry) *Node {
	byValue := n.children[string(e.Key)]
	if exact := byValue[string(e.Value)]; exact != nil && len(e.Value) > 0 {
		return exact
	}
	for i := range n.patterns {
		if p := &n.patterns[i]; p.key.matches(e.Key) && p.value.matches(e.Value) {
			return p.Node
		}
	}
	return byValue[""]
}

// A pattern is literal texts, with a star between each and the next.
type pattern [][]byte

func newPattern(source string) pattern { return bytes.Split([]byte(source), []byte("*")) }

func (p pattern) matches(s []byte) bool {
	if len(p) == 1 {
		return bytes.Equal(s, p[0])
	}
	s, ok := bytes.CutPrefix(s, p[0])
	for i := 1; ok && i < len(p)-1; i++ {
		_, s, ok = bytes.Cut(s, p[i])
	}
	return ok && bytes.HasSuffix(s, p[len(p)-1])
}
