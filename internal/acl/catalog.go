package acl

import (
	_ "embed"
	"slices"
	"strings"
)

// An access is what a command does to a key, or what a pattern lets it do.
type access uint8

const (
	read access = 1 << iota
	write
)

// A Command is what the rules of an ACL file know of a command or a subcommand.
type Command struct {
	id         int    // its place in the catalog
	name       string // such as "get" or "client|id"
	categories []string

	// commands.txt explains these.
	firstKey, otherKeys access
	always, changes     bool
	extra               *extraNeeds // nil for most
}

// extraNeeds are those of a command that uses more than the keys that it names.
type extraNeeds struct {
	withGet, everyKey access
	channel, channels bool
}

// Categories returns the command's categories, each with its @. The caller must not change them.
func (c *Command) Categories() []string { return c.categories }

//go:embed commands.txt
var commandsText string

var (
	// Unlisted stands for a command that Lookup does not find. It is for administrators only.
	Unlisted = &Command{
		name: "unlisted", categories: []string{"@admin", "@slow", "@dangerous"},
		changes: true, extra: &extraNeeds{everyKey: read | write},
	}
	catalog, catalogByName = readCatalog(commandsText)
)

// Lookup returns the command with a name in lower case, such as "client|id", or nil.
func Lookup(name string) *Command { return catalogByName[name] }

// Categories returns the names of the categories, in Redis's order and without the @.
func Categories() []string {
	return strings.Fields("keyspace read write set sortedset list hash string array bitmap hyperloglog geo stream " +
		"pubsub admin fast slow blocking dangerous connection transaction scripting ratelimit")
}

// Redis ships with these modules, so a file that was written for it may name their
// categories and commands. rlserver has none of them.
var (
	moduleCategories = strings.Fields("search json timeseries bloom cuckoo cms topk tdigest")
	modulePrefixes   = strings.Fields("ft _ft search json ts timeseries bf cf cms topk tdigest")
)

func isModuleCommand(name string) bool {
	prefix, _, dotted := strings.Cut(name, ".")
	return dotted && slices.Contains(modulePrefixes, prefix)
}

func readCatalog(text string) (list []*Command, byName map[string]*Command) {
	list, byName = []*Command{Unlisted}, make(map[string]*Command)
	for line := range strings.Lines(text) {
		traits, names, ok := strings.Cut(line, ":")
		if !ok || line[0] == '#' {
			continue
		}
		model := readTraits(traits)
		for name := range strings.FieldsSeq(names) {
			cmd := model
			cmd.id, cmd.name = len(list), name
			list, byName[name] = append(list, &cmd), &cmd
		}
	}
	return list, byName
}

func readTraits(traits string) (cmd Command) {
	accesses := map[string]access{"R": read, "W": write, "RW": read | write}
	for word := range strings.FieldsSeq(traits) {
		switch trait, value, _ := strings.Cut(word, "="); trait {
		case "key":
			cmd.firstKey, cmd.otherKeys = accesses[value], accesses[value]
		case "other-keys":
			cmd.otherKeys = accesses[value]
		case "get":
			cmd.extra = &extraNeeds{withGet: accesses[value]}
		case "every-key":
			cmd.extra = &extraNeeds{everyKey: accesses[value]}
		case "channel":
			cmd.extra = &extraNeeds{channel: true}
		case "channels":
			cmd.extra = &extraNeeds{channels: true}
		case "always":
			cmd.always = true
		case "changes":
			cmd.changes = true
		default:
			cmd.categories = append(cmd.categories, word)
		}
	}
	return cmd
}
