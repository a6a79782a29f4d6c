package script

import (
	"errors"
	"log/slog"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/number"
	"rlserver/internal/resp"
)

var redisFunctions = map[string]function{
	"call":         func(s state) int { return callCommand(s, raisesErrors) },
	"pcall":        func(s state) int { return callCommand(s, 0) },
	"error_reply":  errorReply,
	"status_reply": statusReply,
	"log":          redisLog,
	"setresp":      setResp,
	"sha1hex":      func(s state) int { text, _ := toText(s.value(1)); return s.returnText(sha1Hex(text)) },

	// These only ever concerned how Redis replicates a script.
	"replicate_commands": func(s state) int { return s.returns(lua.LTrue) },
	"set_repl":           func(state) int { return 0 },
}

var redisConstants = map[string]lua.LValue{
	"LOG_DEBUG": lua.LNumber(0), "LOG_VERBOSE": lua.LNumber(1), "LOG_NOTICE": lua.LNumber(2), "LOG_WARNING": lua.LNumber(3),
	"REPL_NONE": lua.LNumber(0), "REPL_AOF": lua.LNumber(1), "REPL_SLAVE": lua.LNumber(2), "REPL_REPLICA": lua.LNumber(2), "REPL_ALL": lua.LNumber(3),
	"REDIS_VERSION": lua.LString(resp.RedisVersion), "REDIS_VERSION_NUM": lua.LNumber(resp.RedisVersionNumber),
}

// callWork is the least that a command counts for in the budget.
const callWork = 512

type callMode uint8

const (
	raisesErrors callMode = 1 << iota
	ignoresReply
)

// opCallStatement is redis.call where it is a whole statement.
var opCallStatement = newFunction(func(s state) int { return callCommand(s, raisesErrors|ignoresReply) })

func callCommand(s state, mode callMode) int {
	v := s.vm
	reply := &v.reply
	reply.reset()
	reply.ignored = mode&ignoresReply != 0
	if problem := v.readWords(s); problem != "" {
		reply.Error(problem)
	} else if err := v.host.Call(v.words, reply); err != nil {
		v.stoppedByHost = true
		v.abort(err)
	}
	if reply.bytes > maxHeapBytes {
		v.abort(errors.New("a command's reply was too large"))
	}
	v.work(callWork + reply.bytes)
	if reply.failed && mode&raisesErrors != 0 {
		return s.raise(reply.value)
	}
	return s.returns(reply.value)
}

// readWords sets v.words to the arguments on the stack, or says why it cannot.
func (v *vm) readWords(s state) (problem string) {
	count := s.GetTop()
	if count == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	b, words := v.buffer[:0], v.words[:0]
	for i := range count {
		start := len(b)
		switch arg := s.Get(i + 1).(type) {
		case lua.LString:
			v.checkLength(len(b), len(arg))
			b = append(b, arg...)
		case lua.LNumber:
			b = number.AppendFloat(b, float64(arg)+0) // adding 0 makes -0 into 0
		default:
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
		words = append(words, b[start:])
	}
	v.buffer, v.words = b, words
	v.work(count + len(b)/bytesPerWork)
	return ""
}

const badReplyArguments = "ERR wrong number or type of arguments"

func errorReply(s state) int {
	text, ok := s.Get(1).(lua.LString)
	message := strings.TrimRight(strings.TrimPrefix(string(text), "-"), "\r\n")
	if !ok || s.GetTop() != 1 {
		message = badReplyArguments
	} else if !strings.Contains(message, " ") {
		message = "ERR " + message
	}
	return s.returns(s.vm.field("err", lua.LString(message)))
}

func statusReply(s state) int {
	text, ok := s.Get(1).(lua.LString)
	if !ok || s.GetTop() != 1 {
		return s.returns(s.vm.field("err", lua.LString(badReplyArguments)))
	}
	return s.returns(s.vm.field("ok", text))
}

func redisLog(s state) int {
	levels := [...]slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	level := s.integer(1)
	if s.value(2); level < 0 || level >= len(levels) {
		return s.fail("Invalid log level.")
	}
	var parts []string
	for i := 2; i <= s.GetTop(); i++ {
		if part, ok := toText(s.Get(i)); ok {
			parts = append(parts, part[:min(len(part), 1024)])
		}
	}
	s.vm.host.Log(levels[level], strings.Clone(strings.Join(parts, " "))) // a part may be in the arena
	return 0
}

func setResp(s state) int {
	if s.GetTop() != 1 {
		return s.fail("redis.setresp() requires one argument.")
	}
	version := s.integer(1)
	if version != 2 && version != 3 {
		return s.fail("RESP version must be 2 or 3.")
	}
	s.vm.resp3 = version == 3
	return 0
}
