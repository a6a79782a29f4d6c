// Package syntax reads a command's synopsis, such as "key [COST cost] [PEEK]",
// into the tree from which redis-cli builds its hints. One line of the command
// table then serves for hints, errors, help and the manual.
//
// A word in capitals is a token, and names the word after it if that is in lower
// case. [a] is optional, <a b> is a group, a | b is a choice, and "..." repeats
// what is before it.
package syntax

import (
	"regexp"
	"strings"
)

// An Arg is an argument, or a group of them.
type Arg struct {
	Name string
	// Type is key, string, pure-token, oneof or block, as COMMAND DOCS has them.
	Type     string
	Token    string
	Optional bool
	Multiple bool
	Args     []Arg // of a oneof or a block
}

var words = regexp.MustCompile(`[][<>|]|\.\.\.|[\w-]+`)

// Parse reads a synopsis. It is for constants, and checks nothing.
func Parse(synopsis string) []Arg {
	p := parser{words.FindAllString(synopsis, -1)}
	return p.sequence()
}

type parser struct{ rest []string }

// peek returns the next word. At the end, every open group is closed.
func (p *parser) peek() string {
	if len(p.rest) == 0 {
		return "]"
	}
	return p.rest[0]
}

func (p *parser) next() string {
	word := p.peek()
	p.rest = p.rest[min(1, len(p.rest)):]
	return word
}

func (p *parser) sequence() []Arg {
	var args []Arg
	for !strings.Contains("]>|", p.peek()) {
		arg := p.item()
		if p.peek() == "..." {
			p.next()
			arg.Multiple = true
		}
		args = append(args, arg)
	}
	return args
}

func (p *parser) item() Arg {
	word := p.next()
	switch {
	case word == "[" || word == "<":
		choices := []Arg{group("block", p.sequence())}
		for p.next() == "|" {
			choices = append(choices, group("block", p.sequence()))
		}
		arg := group("oneof", choices)
		arg.Optional = word == "["
		return arg
	case word == "key" || word == "newkey":
		return Arg{Name: word, Type: "key"}
	case isName(word):
		return Arg{Name: word, Type: "string"}
	case isName(p.peek()):
		return Arg{Name: p.next(), Type: "string", Token: word}
	}
	return Arg{Name: strings.ToLower(word), Type: "pure-token", Token: word}
}

func isName(word string) bool { return 'a' <= word[0] && word[0] <= 'z' }

func group(kind string, args []Arg) Arg {
	if len(args) == 1 {
		return args[0]
	}
	return Arg{Name: args[0].Name + "-" + kind, Type: kind, Args: args}
}
