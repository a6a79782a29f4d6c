package command

import (
	"rlserver/internal/ascii"
)

func backupCommands() []*command {
	return []*command{
		{
			name: "save", arity: 1, flags: ownLocking | notInScripts | notInTransactions, route: toNode, run: save,
			summary: "Makes a backup, and waits for it. Other clients do not wait.",
		},
		{name: "bgsave", arity: -1, flags: notInScripts, route: toSession, run: backgroundSave, syntax: "[SCHEDULE]", summary: "Starts to make a backup."},
		{name: "lastsave", arity: 1, run: lastSave, summary: "Returns the Unix time of the last backup, or of the start."},
	}
}

func save(c *Context, _ [][]byte) error {
	done, err := c.service.config.Host.Backup()
	if err != nil {
		return err
	}
	c.out.OK()
	return <-done
}

func backgroundSave(c *Context, args [][]byte) error {
	if len(args) > 2 || len(args) == 2 && !ascii.Is(args[1], "SCHEDULE") {
		return errSyntax
	}
	_, err := c.service.config.Host.Backup()
	c.out.Status("Background saving started")
	return err
}

func lastSave(c *Context, _ [][]byte) error {
	c.out.Int(c.service.config.Host.LastBackup().Unix())
	return nil
}
