package script

import (
	"log/slog"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"rlserver/internal/resp"
)

var redisFunctions = map[string]function{
	"call":          (&commandCall{raisesErrors: true}).run,
	"pcall":         new(commandCall).run,
	"acl_check_cmd": aclCheckCmd,
	"error_reply":   errorReply,
	"status_reply":  statusReply,
	"log":           redisLog,
	"setresp":       setResp,
	"sha1hex":       func(s state) int { text, _ := toText(s.value(1)); return s.returnText(sha1Hex(text)) },

	// These only ever concerned how Redis replicates a script.
	"replicate_commands": func(s state) int { return s.returns(lua.LTrue) },
	"set_repl":           func(state) int { return 0 },
}

var redisConstants = map[string]lua.LValue{
	"LOG_DEBUG": lua.LNumber(0), "LOG_VERBOSE": lua.LNumber(1), "LOG_NOTICE": lua.LNumber(2), "LOG_WARNING": lua.LNumber(3),
	"REPL_NONE": lua.LNumber(0), "REPL_AOF": lua.LNumber(1), "REPL_SLAVE": lua.LNumber(2), "REPL_REPLICA": lua.LNumber(2), "REPL_ALL": lua.LNumber(3),
	"REDIS_VERSION": lua.LString(resp.RedisVersion), "REDIS_VERSION_NUM": lua.LNumber(resp.RedisVersionNumber),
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

func aclCheckCmd(s state) int {
	v := s.vm
	if problem := v.readWords(s, nil); problem != "" {
		return s.raise(v.field("err", lua.LString(problem)))
	}
	v.work(callWork)
	may, err := v.host.MayCall(v.words)
	if err != nil {
		return s.raise(v.field("err", lua.LString("ERR "+err.Error())))
	}
	return s.returns(lua.LBool(may))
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
