package command

import (
	"bytes"
	"context"
	"log/slog"
	"time"
)

// withAudit returns a handler that logs who ran a command, if it succeeded and was
// not rolled back with its script. In a cluster, the shard's leader logs it.
func withAudit(run handler) handler {
	return func(c *Context, args [][]byte) error {
		err := run(c, args)
		if err == nil {
			c.audit(args)
		}
		return err
	}
}

func (c *Context) audit(args [][]byte) {
	if c.wire.Full() {
		return // the command will be run again, once there is memory for its reply
	}
	config, level := &c.service.config, slog.LevelInfo
	if len(c.keys) > 0 && !config.Users.HasFile() {
		level = slog.LevelDebug // keys identify people, and here there is no user to tell from another
	}
	if !config.Logger.Enabled(context.Background(), level) {
		return
	}
	record := slog.NewRecord(time.Now(), level, "audit", 0)
	record.Add("command", c.cmd.String(), "user", c.user.Name(), "client", string(c.clientAddr()), "db", c.tx.DB())
	if len(c.keys) > 0 {
		const enough = 256
		rest := bytes.Join(args[2:], []byte(" "))
		record.Add("key", string(args[1]), "args", string(rest[:min(len(rest), enough)]))
	}
	if c.site.Shards > 1 {
		record.Add("shard", c.site.Shard)
	}
	c.tx.Then(func() { c.audits = append(c.audits, record) })
}

// logAudits is called with no lock held, so that a slow log holds up no other client.
func (c *Context) logAudits() {
	for _, record := range c.audits {
		_ = c.service.config.Logger.Handler().Handle(context.Background(), record) // there is nowhere else to report it
	}
	c.audits = nil
}
