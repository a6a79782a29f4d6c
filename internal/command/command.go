package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rlserver/internal/acl"
	"rlserver/internal/ascii"
)

// A command is a row of the command table, which drives dispatch, routing,
// locking, COMMAND, help and the check that the manual is complete.
type command struct {
	name string // in lower case
	// arity counts the name too. If negative, it is the least number of words.
	arity int
	keys  keySpec
	flags flags
	route route
	run   handler
	merge merger // for toAllShards
	// across is the handler of a toShard command whose keys are on several shards. It runs
	// on the client's node, and holds no lock. If it is nil, the keys must be in one slot.
	across  handler
	syntax  string // of the arguments, as package syntax reads it
	summary string

	subcommands []*command

	// A row leaves these out. They are set when the Service is made.
	group  string
	parent *command
	index  int          // of its counters
	acl    *acl.Command // its entry in internal/acl/commands.txt
}

// A handler writes a reply to c.out. It is called with the keys in c.keys and
// their locks held. If it returns an error it must have changed nothing, and the
// error takes the place of whatever it wrote. A reply with stored strings in it may
// not fit in memory, so a handler writes that reply, checks c.overflow, and only
// then changes keys.
type handler func(c *Context, args [][]byte) error

// keyed returns the row of a command whose first argument is its only key.
func keyed(name string, arity int, flags flags, run handler, syntax, summary string) *command {
	return &command{name: name, arity: arity, keys: oneKey, flags: flags, run: run, syntax: syntax, summary: summary}
}

// A route says where a command runs in a cluster, and whether its reply has to
// wait until it is durable.
type route uint8

const (
	// anywhere is for a command that needs neither keys nor the session. A row
	// that reads or writes gets toShard in its place.
	anywhere route = iota
	// toSession is the client's own node, for a command that uses c.session. In a cluster
	// it cannot be part of a transaction, since that runs on a leader.
	toSession
	// toNode is the client's own node, after the commands before it have finished.
	toNode
	// toSubscribers is every node.
	toSubscribers
	// toClock is the leader of the first shard, whose time is the cluster's.
	toClock

	// The routes from here on use keys.

	// toShard is the leader of the shard that has the keys.
	toShard
	// toAllShards is every leader. The command's merger makes one reply of theirs.
	toAllShards
	// toWatch is toShard, for a command that starts to watch its keys.
	toWatch
	// toTransaction is the leader of the shard that has the queued and watched keys.
	toTransaction
)

func (r route) usesKeys() bool { return r >= toShard }

type flags uint32

const (
	writes    flags = 1 << iota // may change keys
	reads                       // only reads keys
	publishes                   // changes no key, but a read-only script may not run it
	// locksAll is for a command that may use any key.
	locksAll
	// ownLocking is for a handler that is called with no lock, and calls Tx.Run itself.
	// Inside a transaction or a script, its keys are locked for it all the same.
	ownLocking
	selects         // changes the database
	beforeAuth      // runs without the password
	whileSubscribed // runs on a RESP2 connection that listens to channels
	skipsQueue      // runs at once after MULTI
	notInScripts
	notInTransactions
	// byRules is for a command whose keys' rules may have shared counts, which are
	// keys that it does not name.
	byRules
	// brief is for a decision on one key, whose reply never has to wait for memory.
	// So several in a row can run under one taking of the key's lock.
	brief
	// explains adds the command's syntax to a complaint about its arguments.
	// Redis's own commands keep Redis's wording.
	explains
	// audited is for a command that is logged with who ran it.
	audited
	// needsUser is for a handler that reads c.user, which a node then sends to the
	// leader with the command. A row that is audited or is routed toAllShards has it already.
	needsUser
)

// String returns the name that Redis would give the command: "client|id".
func (cmd *command) String() string {
	switch {
	case cmd == nil:
		return "NULL"
	case cmd.parent != nil:
		return cmd.parent.name + "|" + cmd.name
	}
	return cmd.name
}

// usage returns the command as a person would type it.
func (cmd *command) usage() string {
	return strings.TrimSpace(strings.ToUpper(strings.ReplaceAll(cmd.String(), "|", " ")) + " " + cmd.syntax)
}

func (cmd *command) accepts(words int) bool {
	return words == cmd.arity || cmd.arity < 0 && words >= -cmd.arity
}

func (cmd *command) subcommand(name []byte) *command {
	for _, sub := range cmd.subcommands {
		if ascii.Is(name, sub.name) {
			return sub
		}
	}
	return nil
}

// A commandTable is every command that a server knows.
type commandTable struct {
	list   []*command
	byName map[string]*command
	// plain has those with no subcommands again, for speed.
	plain nameIndex
}

func newCommandTable() *commandTable {
	t := &commandTable{byName: make(map[string]*command)}
	t.add("ratelimit", limitCommands())
	t.add("ratelimit", checkCommands())
	t.add("ratelimit", planCommands())
	t.add("ratelimit", inspectCommands())
	t.add("generic", keyCommands())
	t.add("generic", scanCommands())
	t.add("generic", expiryCommands())
	t.add("string", stringCommands())
	t.add("string", incrCommands())
	t.add("hash", hashCommands())
	t.add("list", listCommands())
	t.add("set", setCommands())
	t.add("sorted-set", sortedSetCommands())
	t.add("sorted-set", sortedSetRangeCommands())
	t.add("transactions", transactionCommands())
	t.add("scripting", scriptCommands())
	t.add("pubsub", pubsubCommands())
	t.add("connection", connectionCommands())
	t.add("connection", clientCommands())
	t.add("server", serverCommands())
	t.add("server", backupCommands())
	t.add("server", diagnosticCommands())
	t.add("server", transferCommands())
	t.add("server", aclCommands())
	t.add("cluster", clusterCommands())
	t.add("server", introspectionCommands())
	return t
}

func (t *commandTable) add(group string, commands []*command) {
	for _, cmd := range commands {
		cmd.group = group
		if cmd.route == anywhere && cmd.flags&(reads|writes) != 0 {
			cmd.route = toShard
		}
		if cmd.subcommands != nil {
			cmd.subcommands = append(cmd.subcommands,
				&command{name: "help", arity: 2, run: helpFor(cmd), summary: "Lists these subcommands."})
		}
		for _, sub := range cmd.subcommands {
			sub.group, sub.parent, sub.flags = group, cmd, sub.flags|cmd.flags
			sub.route = cmp.Or(sub.route, cmd.route)
			sub.bindAccess()
		}
		cmd.bindAccess()
		t.list = append(t.list, cmd)
		t.byName[cmd.name] = cmd
		if cmd.subcommands == nil {
			t.plain.add(cmd)
		}
	}
}

// bindAccess gives a row what it needs to be authorized and audited.
func (cmd *command) bindAccess() {
	cmd.acl = cmp.Or(acl.Lookup(cmd.String()), acl.Unlisted)
	if cmd.flags&audited != 0 || cmd.route == toAllShards {
		cmd.flags |= needsUser
	}
	if cmd.flags&audited != 0 && cmd.run != nil {
		cmd.run = withAudit(cmd.run)
	}
}

// parse returns the call that some words would be, for looking at and not for running.
func (t *commandTable) parse(args [][]byte) *call {
	c, p := new(call), parser{table: t}
	p.prepare(c, args)
	return c
}

// find returns the command with this name, in any letter case, or nil.
func (t *commandTable) find(name []byte) *command {
	var lower [32]byte
	if len(name) > len(lower) {
		return nil
	}
	return t.byName[string(ascii.AppendLower(lower[:0], name))]
}

// resolve returns the command or subcommand that args name.
func (t *commandTable) resolve(args [][]byte) (*command, error) {
	cmd := t.find(args[0])
	if cmd == nil {
		return nil, unknownCommandError(args)
	}
	if cmd.subcommands == nil || len(args) == 1 {
		return cmd, nil
	}
	if sub := cmd.subcommand(args[1]); sub != nil {
		return sub, nil
	}
	return nil, fmt.Errorf("unknown subcommand %s. Try %s HELP.", ascii.Quote(args[1]), strings.ToUpper(cmd.name))
}

// withSubcommands returns every command, each followed by its subcommands.
func (t *commandTable) withSubcommands() []*command {
	var all []*command
	for _, cmd := range t.list {
		all = slices.Concat(all, []*command{cmd}, cmd.subcommands)
	}
	return all
}

func helpFor(cmd *command) handler {
	return func(c *Context, _ [][]byte) error {
		c.out.Array(2 * len(cmd.subcommands))
		for _, sub := range cmd.subcommands {
			c.out.Status(sub.usage())
			c.out.Status("    " + sub.summary)
		}
		return nil
	}
}
