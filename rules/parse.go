package rules

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rlserver/engine/limit"
	"rlserver/internal/ascii"
)

// MaxFileBytes is the size of the largest file of rules.
const MaxFileBytes = 16 << 20

// Parse reads a file of rules. An error names the line that is at fault.
//
// It walks the TOML parser's own tree. Decoding into a map would lose the lines.
func Parse(text []byte) (*Rules, error) {
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB", MaxFileBytes>>20)
	}
	rs := &Rules{version: versionOf(text), planByName: make(map[string]*Plan), units: make(map[string]bool)}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	p := parser{text: text, line: 1}
	for p.Reset(text); p.NextExpression(); {
		if err := p.expression(p.Expression()); err != nil {
			return nil, fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](p.Error()); ok {
		// What it points at is a part of text, and shares the end of its array.
		before := text[:min(max(cap(text)-cap(syntax.Highlight), 0), len(text))]
		return nil, fmt.Errorf("line %d: %w; %s", 1+bytes.Count(before, []byte("\n")), syntax, p.example())
	} else if p.Error() != nil {
		return nil, p.Error()
	}
	if len(p.rules) == 0 && len(p.plans) == 0 {
		return nil, errors.New(`line 1: there are no rules: want [rules], and under it lines such as "login:*" = "sliding 5 1m"`)
	}
	if err := rs.define(p.plans, p.rules); err != nil {
		return nil, err
	}
	if err := rs.defineRoutes(p.routes); err != nil {
		return nil, err
	}
	return rs, nil
}

// A definition is a rule or a plan as the file has it: a name, and one string or a list.
type definition struct {
	name   string
	line   int
	values []value
}

type value struct {
	text string
	line int
}

// A parser collects the definitions of a file.
type parser struct {
	unstable.Parser
	text         []byte
	offset, line int // of what was read last, which is what an error is about

	table        *[]definition // the one being read; nil before the first, and in a route
	rules, plans []definition
	routes       []routeDefinition
}

// moveTo goes forward to a node. It counts lines from the last one, since the TOML
// parser counts them from the start of the file each time.
func (p *parser) moveTo(n *unstable.Node) {
	if to := int(n.Raw.Offset); to > p.offset {
		p.line += bytes.Count(p.text[p.offset:to], []byte("\n"))
		p.offset = to
	}
}

func (p *parser) expression(e *unstable.Node) error {
	var names []string
	for key := e.Key(); key.Next(); {
		p.moveTo(key.Node())
		names = append(names, string(key.Node().Data))
	}
	name := strings.Join(names, ".")
	switch {
	case e.Kind == unstable.Table && ascii.Is([]byte(name), "rules"):
		p.table = &p.rules
	case e.Kind == unstable.Table && ascii.Is([]byte(name), "plans"):
		p.table = &p.plans
	case e.Kind == unstable.ArrayTable && ascii.Is([]byte(name), "routes"):
		p.table, p.routes = nil, append(p.routes, routeDefinition{line: p.line, fieldLines: make(map[string]int), trustedProxies: 1})
	case e.Kind == unstable.ArrayTable:
		return fmt.Errorf("unknown table [[%s]]: want [[routes]], or [rules] or [plans] in single brackets", name)
	case e.Kind == unstable.Table && ascii.Is([]byte(name), "routes"):
		return errors.New("each route starts with [[routes]], in double brackets")
	case e.Kind != unstable.KeyValue:
		return fmt.Errorf(`unknown table %q: want [rules] or [plans], and under it lines such as name = ["10/second", "1000/day"]`, name)
	case p.table == nil && len(p.routes) > 0:
		return p.routeField(name, e.Value())
	case p.table == nil:
		return fmt.Errorf("%q comes before [rules] or [plans]", name)
	case len(names) > 1 && p.table == &p.plans:
		return fmt.Errorf("a name with a dot needs quotes: %q", name)
	case len(names) > 1:
		return fmt.Errorf("a pattern with a dot needs quotes: %q", name)
	default:
		return p.definition(name, e.Value())
	}
	return nil
}

// example shows a good line for the table that is being read.
func (p *parser) example() string {
	if p.table == nil && len(p.routes) > 0 {
		return `a route has lines like match = "POST /login" and keys = ["login:$ip"]`
	}
	return `a rule looks like "login:*" = "sliding 5 1m"`
}

func (p *parser) definition(name string, right *unstable.Node) error {
	d := definition{name: name, line: p.line}
	var ok bool
	if d.values, ok = p.values(right); !ok {
		return fmt.Errorf(`%q needs a limit in quotes, such as "sliding 5 1m", or a list of them`, name)
	}
	if len(d.values) == 0 || len(d.values) > limit.MaxPerKey {
		return fmt.Errorf("%q needs from 1 to %d limits, or %q", name, limit.MaxPerKey, wordUnlimited)
	}
	*p.table = append(*p.table, d)
	return nil
}

// values reads one string or a list of them. It reports false for anything else.
func (p *parser) values(right *unstable.Node) (values []value, ok bool) {
	nodes := []*unstable.Node{right}
	if right.Kind == unstable.Array {
		nodes = nil
		for items := right.Children(); items.Next(); {
			nodes = append(nodes, items.Node())
		}
	}
	for _, n := range nodes {
		if n.Kind != unstable.String {
			return nil, false
		}
		p.moveTo(n)
		values = append(values, value{string(n.Data), p.line})
	}
	return values, true
}
