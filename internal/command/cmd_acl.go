package command

import (
	"fmt"
	"slices"

	"rlserver/internal/acl"
	"rlserver/internal/ascii"
)

func aclCommands() []*command {
	return []*command{{
		name: "acl", arity: -2, flags: notInScripts, route: toSession, summary: "Describes users, and reloads their file.",
		subcommands: []*command{
			{name: "whoami", arity: 2, run: aclWhoAmI, summary: "Returns the name of the connection's user."},
			{name: "users", arity: 2, run: aclEach((*acl.User).Name), summary: "Names the users."},
			{name: "list", arity: 2, run: aclEach((*acl.User).String), summary: "Lists each user's rules, with its passwords hashed."},
			{name: "getuser", arity: 3, run: aclGetUser, syntax: "username", summary: "Describes a user."},
			{name: "cat", arity: -2, run: aclCat, syntax: "[category]", summary: "Names the categories, or the commands in one."},
			{
				name: "dryrun", arity: -4, run: aclDryRun,
				syntax: "username command [arg ...]", summary: "Says whether a user may make a call, and does not make it.",
			},
			{name: "load", arity: 2, flags: ownLocking | audited, run: aclLoad, summary: "Reads the ACL file now, and says what is wrong with it."},
		},
	}}
}

func aclWhoAmI(c *Context, _ [][]byte) error {
	c.out.String(c.user.Name())
	return nil
}

func aclEach(describe func(*acl.User) string) handler {
	return func(c *Context, _ [][]byte) error {
		users := c.service.config.Users.All()
		c.out.Array(len(users))
		for _, user := range users {
			c.out.String(describe(user))
		}
		return nil
	}
}

func aclGetUser(c *Context, args [][]byte) error {
	user := c.service.config.Users.Find(string(args[2]))
	if user == nil {
		c.out.Null()
		return nil
	}
	flags, hashes := user.Flags(), user.PasswordHashes()
	c.out.Map(6)
	c.out.String("flags")
	c.out.Set(len(flags))
	c.out.Strings(flags...)
	c.out.String("passwords")
	c.out.Array(len(hashes))
	c.out.Strings(hashes...)
	c.out.Strings("commands", user.CommandRules(), "keys", user.KeyRules(), "channels", user.ChannelRules(), "selectors")
	c.out.Array(0)
	return nil
}

func aclCat(c *Context, args [][]byte) error {
	names := acl.Categories()
	if len(args) > 3 {
		return arityError(c.cmd)
	}
	if len(args) == 3 {
		category := string(ascii.AppendLower(nil, args[2]))
		if !slices.Contains(names, category) {
			return fmt.Errorf("Unknown category %s", ascii.Quote(args[2]))
		}
		names = nil
		for _, cmd := range c.service.table.withSubcommands() {
			if slices.Contains(cmd.acl.Categories(), "@"+category) {
				names = append(names, cmd.String())
			}
		}
	}
	c.out.Array(len(names))
	c.out.Strings(names...)
	return nil
}

func aclDryRun(c *Context, args [][]byte) error {
	user := c.service.config.Users.Find(string(args[2]))
	if user == nil {
		return fmt.Errorf("User %s not found", ascii.Quote(args[2]))
	}
	tried := c.service.table.parse(args[3:])
	switch {
	case tried.cmd == nil:
		return fmt.Errorf("Command %s not found", ascii.Quote(args[3]))
	case tried.err != nil:
		return tried.err
	}
	if denial := user.Check(tried.cmd.acl, tried.args, tried.keys); denial != nil {
		c.out.String(denial.Detail())
	} else {
		c.out.OK()
	}
	return nil
}

func aclLoad(c *Context, _ [][]byte) error {
	if err := c.service.config.Users.Reload(); err != nil {
		return err
	}
	c.session.refreshUser() // for the rest of the pipeline
	c.out.OK()
	return nil
}
