package command

import (
	"fmt"
	"maps"
	"slices"

	"rlserver/engine"
	"rlserver/internal/pubsub"
)

func pubsubCommands() []*command {
	const flags = whileSubscribed | notInScripts
	return []*command{
		{name: "subscribe", arity: -2, flags: flags, route: toSession, run: subscribe, syntax: "channel ...", summary: "Listens for messages."},
		{name: "unsubscribe", arity: -1, flags: flags, route: toSession, run: unsubscribe, syntax: "[channel ...]", summary: "Stops listening."},
		{
			name: "publish", arity: 3, flags: publishes, route: toSubscribers, run: publish,
			syntax: "channel message", summary: "Sends a message to those who listen, and counts them.",
		},
	}
}

const maxChannels = 1 << 16

func subscribe(c *Context, args [][]byte) error {
	s, channels := c.session, args[1:]
	if len(s.channels())+len(channels) > maxChannels ||
		slices.ContainsFunc(channels, func(name []byte) bool { return len(name) > engine.MaxKeyBytes }) {
		return fmt.Errorf("a connection can listen to %d channels, with names of up to %d bytes", maxChannels, engine.MaxKeyBytes)
	}
	if !s.reserve(channels) {
		return errNoClientMemory
	}
	for _, name := range channels {
		channel := string(name)
		s.join(channel)
		confirm(c, "subscribe", &channel)
	}
	return nil
}

func unsubscribe(c *Context, args [][]byte) error {
	var channels []string
	for _, name := range args[1:] {
		channels = append(channels, string(name))
	}
	if channels == nil {
		channels = slices.Sorted(maps.Keys(c.session.channels()))
	}
	if channels == nil {
		confirm(c, "unsubscribe", nil)
	}
	for _, channel := range channels {
		c.session.leave(channel)
		if !c.atomic {
			c.session.writeInbox() // no message may follow the confirmation
		}
		confirm(c, "unsubscribe", &channel)
	}
	return nil
}

// confirm reports a change that has been made, so its reply has to fit.
func confirm(c *Context, what string, channel *string) {
	const framing = 128
	c.wire.Reserve(framing)
	c.wire.Push(3)
	c.wire.String(what)
	if channel == nil {
		c.wire.Null()
	} else {
		c.wire.Reserve(len(*channel) + framing)
		c.wire.String(*channel)
	}
	c.wire.Int(int64(len(c.session.channels())))
}

func publish(c *Context, args [][]byte) error {
	listeners := c.service.config.Broker.Count(args[1])
	c.out.Int(int64(listeners))
	if listeners == 0 && c.service.config.Cluster == nil { // in a cluster, another node may have some
		return nil
	}
	m, deliver := pubsub.Message{Channel: string(args[1]), Text: string(args[2])}, c.site.Publish
	c.tx.Then(func() { deliver(m) })
	return nil
}
