// Package script runs the Lua of EVAL on gopher-lua, made to behave as the Lua
// 5.1 in Redis does.
//
// gopher-lua is used as it comes. Where it differs, or could not be stopped, the
// syntax tree is rewritten before it is compiled (rewrite.go), or the library
// function is replaced. All that scripts share is read-only, so one interpreter
// serves script after script and none can leave anything for the next.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"

	"rlserver/internal/ascii"
)

// SHABytes is the length of a script's SHA.
const SHABytes = 2 * sha1.Size

const (
	maxSourceBytes = 256 << 10 // gopher-lua compiles in quadratic time
	chunkName      = "user_script"
)

// A Script is compiled Lua. It is safe for concurrent use.
type Script struct {
	// SHA is the SHA-1 of the source, in lower-case hexadecimal.
	SHA string
	// ReadOnly is set by a first line of "#!lua flags=no-writes".
	ReadOnly bool

	source  string
	main    *lua.LFunction
	inputs  []input // the parameters of main
	watched bool    // needs the watchdog before every instruction

	overranAt atomic.Pointer[time.Time] // when it last ran out of time
}

// Compile compiles a script.
func Compile(source string) (*Script, error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("the script is longer than %d KiB", maxSourceBytes>>10)
	}
	s := &Script{SHA: sha1Hex(source), source: source}
	body, err := s.readShebang(strings.TrimPrefix(source, "\uFEFF"))
	if err != nil {
		return nil, err
	}
	r := newRewriter(body, false)
	proto, err := compile(body, r)
	if err != nil && r.readsElements { // the tables are needed, or leave more registers free
		r = newRewriter(body, true)
		proto, err = compile(body, r)
	}
	if err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	s.main = &lua.LFunction{Proto: proto, Env: sharedLibrary().globals}
	s.inputs = r.inputs
	s.watched = r.slowSteps > maxUnwatchedSteps
	return s, nil
}

func compile(body string, r *rewriter) (proto *lua.FunctionProto, err error) {
	defer func() { // the rewriter panics to report an error, and so does gopher-lua at times
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", chunkName, cause)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(body), chunkName)
	if err != nil {
		return nil, err
	}
	if proto, err = lua.Compile(r.chunk(chunk), chunkName); err != nil {
		return nil, err
	}
	r.link(proto)
	return proto.FunctionPrototypes[0], nil
}

// readShebang takes the flags from a first line that starts with "#!", and
// returns the source without that line's text.
func (s *Script) readShebang(source string) (body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return source, nil
	}
	line, _, ok := strings.Cut(source, "\n")
	if !ok {
		return "", errors.New("Invalid script shebang")
	}
	words := strings.Fields(line)
	if words[0] != "#!lua" {
		return "", fmt.Errorf("Unexpected engine in script shebang: %s", ascii.Quote([]byte(words[0])))
	}
	for _, option := range words[1:] {
		flags, ok := strings.CutPrefix(option, "flags=")
		if !ok {
			return "", fmt.Errorf("Unknown lua shebang option: %s", ascii.Quote([]byte(option)))
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.ReadOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys", "allow-key-locking":
			default:
				return "", fmt.Errorf("Unexpected flag in script shebang: %s", ascii.Quote([]byte(flag)))
			}
		}
	}
	return source[len(line):], nil
}

func sha1Hex(text string) string {
	sum := sha1.Sum([]byte(text))
	return hex.EncodeToString(sum[:])
}
