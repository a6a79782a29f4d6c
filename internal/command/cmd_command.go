package command

import (
	"bytes"
	"errors"
	"slices"

	"rlserver/internal/ascii"
	"rlserver/internal/glob"
	"rlserver/internal/number"
	"rlserver/internal/resp"
	"rlserver/internal/syntax"
)

func introspectionCommands() []*command {
	return []*command{{
		name: "command", arity: -1, run: commandInfo, summary: "Describes every command.",
		subcommands: []*command{
			{name: "count", arity: 2, run: commandCount, summary: "Counts the commands."},
			{
				name: "info", arity: -2, run: commandInfo,
				syntax: "[name ...]", summary: "Returns the arity, flags and key positions of commands.",
			},
			{
				name: "docs", arity: -2, run: commandDocs,
				syntax: "[name ...]", summary: "Returns the summary and arguments of commands.",
			},
			{
				name: "list", arity: -2, run: commandList,
				syntax: "[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]", summary: "Names the commands.",
			},
			{
				name: "getkeys", arity: -3, run: commandGetKeys,
				syntax: "command [arg ...]", summary: "Returns the keys that a call would use.",
			},
		},
	}}
}

// named returns the commands that the words after a subcommand name, with nil
// for those unknown, or every command if there are no such words.
func (t *commandTable) named(args [][]byte) []*command {
	if len(args) <= 2 {
		return slices.Clone(t.list)
	}
	var commands []*command
	for _, name := range args[2:] {
		parent, sub, nested := bytes.Cut(name, []byte("|"))
		cmd := t.find(parent)
		if cmd != nil && nested {
			cmd = cmd.subcommand(sub)
		}
		commands = append(commands, cmd)
	}
	return commands
}

func commandCount(c *Context, _ [][]byte) error {
	c.out.Int(int64(len(c.service.table.list)))
	return nil
}

func commandInfo(c *Context, args [][]byte) error {
	commands := c.service.table.named(args)
	c.out.Array(len(commands))
	for _, cmd := range commands {
		if c.wire.Needed() > resp.MaxBytes {
			return errReplyTooLong
		}
		writeInfo(c.out, cmd)
	}
	return nil
}

func writeInfo(w resp.Replier, cmd *command) {
	if cmd == nil {
		w.Null()
		return
	}
	w.Array(10)
	w.String(cmd.String())
	w.Int(int64(cmd.arity))
	names := cmd.flags.pick(map[flags]string{writes: "write", reads: "readonly", beforeAuth: "no_auth", notInScripts: "noscript"})
	positions := cmd.keys
	if positions.counted || positions.cut != nil {
		names = append(names, "movablekeys")
	}
	if positions.counted {
		positions = keySpec{}
	}
	writeStatuses(w, names)
	w.Int(int64(positions.first))
	w.Int(int64(positions.last))
	w.Int(int64(positions.step))
	writeStatuses(w, cmd.acl.Categories())
	w.Set(0) // tips
	writeKeySpecs(w, cmd)
	w.Set(len(cmd.subcommands))
	for _, sub := range cmd.subcommands {
		writeInfo(w, sub)
	}
}

// pick returns the names of the flags that are set, in order.
func (f flags) pick(names map[flags]string) []string {
	var picked []string
	for flag, name := range names {
		if f&flag != 0 {
			picked = append(picked, name)
		}
	}
	slices.Sort(picked)
	return picked
}

func writeStatuses(w resp.Replier, names []string) {
	w.Set(len(names))
	for _, name := range names {
		w.Status(name)
	}
}

func writeKeySpecs(w resp.Replier, cmd *command) {
	if cmd.keys.first == 0 {
		w.Set(0)
		return
	}
	w.Set(1)
	w.Map(3)
	w.String("flags")
	writeStatuses(w, cmd.flags.pick(map[flags]string{writes: "RW", reads: "RO"}))
	k := cmd.keys
	if k.counted {
		writeSpec(w, "begin_search", "index", []string{"index"}, k.first-1)
		writeSpec(w, "find_keys", "keynum", []string{"keynumidx", "firstkey", "keystep"}, 0, 1, k.step)
		return
	}
	if k.last > 0 {
		k.last -= k.first
	}
	writeSpec(w, "begin_search", "index", []string{"index"}, k.first)
	writeSpec(w, "find_keys", "range", []string{"lastkey", "keystep", "limit"}, k.last, k.step, 0)
}

func writeSpec(w resp.Replier, step, kind string, names []string, values ...int) {
	w.String(step)
	w.Map(2)
	w.Strings("type", kind, "spec")
	w.Map(len(names))
	for i, name := range names {
		w.String(name)
		w.Int(int64(values[i]))
	}
}

func commandDocs(c *Context, args [][]byte) error {
	var commands []*command
	for _, cmd := range c.service.table.named(args) {
		if cmd != nil && !slices.Contains(commands, cmd) {
			commands = append(commands, cmd)
		}
	}
	writeDocs(c.out, commands)
	return nil
}

func writeDocs(w resp.Replier, commands []*command) {
	w.Map(len(commands))
	for _, cmd := range commands {
		args := syntax.Parse(cmd.syntax)
		w.String(cmd.String())
		w.Map(int(2 + number.OneIf(args != nil) + number.OneIf(cmd.subcommands != nil)))
		w.Strings("summary", cmd.summary, "group", cmd.group)
		writeArgs(w, args)
		if cmd.subcommands != nil {
			w.String("subcommands")
			writeDocs(w, cmd.subcommands)
		}
	}
}

// writeArgs writes the "arguments" entry of a map, if there are any.
func writeArgs(w resp.Replier, args []syntax.Arg) {
	if args == nil {
		return
	}
	w.String("arguments")
	w.Array(len(args))
	for _, arg := range args {
		var flags []string
		if arg.Optional {
			flags = append(flags, "optional")
		}
		if arg.Multiple {
			flags = append(flags, "multiple")
		}
		w.Map(int(2 + number.OneIf(arg.Token != "") + number.OneIf(flags != nil) + number.OneIf(arg.Args != nil)))
		w.Strings("name", arg.Name, "type", arg.Type)
		if arg.Token != "" {
			w.Strings("token", arg.Token)
		}
		if flags != nil {
			w.String("flags")
			writeStatuses(w, flags)
		}
		writeArgs(w, arg.Args)
	}
}

func commandList(c *Context, args [][]byte) error {
	var wanted func(*command) bool
	switch {
	case len(args) == 2:
		wanted = func(*command) bool { return true }
	case len(args) != 5 || !ascii.Is(args[2], "FILTERBY"):
		return errSyntax
	case ascii.Is(args[3], "MODULE"):
		wanted = func(*command) bool { return false }
	case ascii.Is(args[3], "ACLCAT"):
		category := string(ascii.AppendLower([]byte("@"), args[4]))
		wanted = func(cmd *command) bool { return slices.Contains(cmd.acl.Categories(), category) }
	case ascii.Is(args[3], "PATTERN"):
		pattern := ascii.AppendLower(nil, args[4])
		wanted = func(cmd *command) bool { return glob.Match(pattern, []byte(cmd.String())) }
	default:
		return errSyntax
	}
	commands := slices.DeleteFunc(c.service.table.withSubcommands(), func(cmd *command) bool { return !wanted(cmd) })
	c.out.Array(len(commands))
	for _, cmd := range commands {
		c.out.String(cmd.String())
	}
	return nil
}

func commandGetKeys(c *Context, args [][]byte) error {
	call := args[2:]
	cmd, err := c.service.table.resolve(call)
	switch {
	case err != nil:
		return errors.New("Invalid command specified")
	case cmd.keys.first == 0:
		return errors.New("The command has no key arguments")
	case !cmd.accepts(len(call)):
		return errors.New("Invalid number of arguments specified for command")
	}
	keys := cmd.keys.append(nil, call)
	c.out.Array(len(keys))
	for _, key := range keys {
		c.out.Bulk(key.Name())
	}
	return nil
}
