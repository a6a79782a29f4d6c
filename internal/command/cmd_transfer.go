package command

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"strconv"

	"github.com/tidwall/redcon"

	"rlserver/cluster/slotmap"
	"rlserver/engine"
)

// These commands are the server's half of rlserver export and rlserver import.
// docs/storage.md has the protocol.

const (
	// exportChunkBytes is about how much one READ gathers.
	exportChunkBytes = 128 << 10
	// exportPieceBytes is the most of it that one reply has. Only large keys need more.
	exportPieceBytes = 512 << 10
)

func transferCommands() []*command {
	const transfers = ownLocking | notInScripts | notInTransactions
	begin := func(access flags) *command {
		return &command{
			name: "begin", arity: 2, flags: access | audited, run: beginTransfer, route: toAllShards, merge: itemsOfAll,
			summary: "Returns each shard's ticket and number of keys.",
		}
	}
	step := func(name string, arity int, access flags, run ticketHandler, syntax, summary string) *command {
		return &command{name: name, arity: arity, flags: access, run: withTicket(run), route: toAllShards, merge: toTicketsShard, syntax: syntax, summary: summary}
	}
	return []*command{
		{name: "rl.export", arity: -2, flags: transfers, summary: "Reads every key, for rlserver export.", subcommands: []*command{
			begin(reads),
			step("read", 4, reads, exportRead, "ticket cursor", "Returns the next cursor, and a chunk's number of keys, length and first piece."),
			step("part", 4, reads, exportPart, "ticket offset", "Returns another piece of that chunk."),
		}},
		{name: "rl.import", arity: -2, flags: transfers, summary: "Adds exported keys, for rlserver import.", subcommands: []*command{
			begin(writes),
			step("part", 5, writes, importPart, "ticket offset piece", "Takes a piece of a chunk."),
			step("put", 5, writes, importPut, "ticket offset piece", "Takes the last piece, and returns how many keys were added, were kept, and had expired."),
			step("end", 3, writes, importEnd, "ticket", "Confirms that the shard has not been flushed or restarted."),
		}},
	}
}

// A ticket ties the commands of one transfer to one shard, as it was at the start.
type ticket struct {
	shard      int
	generation uint64 // of the shard's engine
	id         uint64 // tells transfers apart
	seal       uint64 // see sealOf
}

const ticketForm = "%d-%x-%x-%x"

var sealSeed = maphash.MakeSeed()

// sealOf ties a ticket to the user that began its transfer, and to RL.EXPORT or
// RL.IMPORT. Only BEGIN is in the audit log, so no transfer may run without its own.
func sealOf(c *Context, id uint64) uint64 {
	return maphash.String(sealSeed, fmt.Sprint(id, " ", c.cmd.parent, " ", c.user.Name()))
}

var (
	errTicket      = errors.New("invalid ticket")
	errStaleTicket = errors.New("the server was restarted or flushed, or a shard changed leader, since the transfer began")
)

func parseTicket(word []byte, shards int) (t ticket, err error) {
	if _, err := fmt.Sscanf(string(word), ticketForm, &t.shard, &t.generation, &t.id, &t.seal); err != nil || t.shard < 0 || t.shard >= shards {
		return t, errTicket
	}
	return t, nil
}

func toTicketsShard(r *router, args [][]byte) error {
	t, err := parseTicket(args[2], r.shards)
	if err != nil {
		return err
	}
	return r.ask(t.shard, t.shard+1, args, func(replies []redcon.RESP) { r.wire.Raw(replies[0].Raw) })
}

func beginTransfer(c *Context, _ [][]byte) error {
	id := rand.Uint64()
	c.out.Array(2)
	c.out.String(fmt.Sprintf(ticketForm, c.site.Shard, c.site.Engine.Generation(), id, sealOf(c, id)))
	c.out.Int(int64(c.tx.Stats().Keys()))
	return nil
}

// A ticketHandler gets the arguments that follow the ticket.
type ticketHandler func(c *Context, t ticket, args [][]byte) error

// withTicket returns a handler that fails unless the ticket holds throughout.
func withTicket(run ticketHandler) handler {
	return func(c *Context, args [][]byte) error {
		t, err := parseTicket(args[2], c.site.Shards)
		if err != nil {
			return err
		}
		if t.generation == c.site.Engine.Generation() {
			if t.seal != sealOf(c, t.id) {
				return errTicket
			}
			err = run(c, t, args[3:])
		}
		if t.generation != c.site.Engine.Generation() {
			c.service.transfers.drop(t)
			return errStaleTicket
		}
		return err
	}
}

func exportRead(c *Context, t ticket, args [][]byte) error {
	cursor, err := parseCursor(args[0])
	if err != nil {
		return err
	}
	// Every shard has every loaded script, so the first speaks for all.
	chunk, keys, next := c.tx.Export(cursor, exportChunkBytes, c.site.Shard == 0)
	c.out.Array(4)
	c.out.Int(int64(next))
	c.out.Int(int64(keys))
	c.out.Int(int64(len(chunk)))
	c.out.Bulk(chunk[:min(len(chunk), exportPieceBytes)])
	if err := c.overflow(); err != nil || len(chunk) <= exportPieceBytes {
		return err
	}
	return c.service.transfers.keep(t, chunk)
}

func exportPart(c *Context, t ticket, args [][]byte) error {
	offset, err := strconv.Atoi(string(args[0]))
	chunk := c.service.transfers.get(t)
	if err != nil || offset < 0 || offset >= len(chunk) {
		return errNoChunk
	}
	end := min(offset+exportPieceBytes, len(chunk))
	c.out.Bulk(chunk[offset:end])
	if end == len(chunk) && c.overflow() == nil {
		c.service.transfers.drop(t)
	}
	return nil
}

// joinPieces returns the chunk that a ticket has sent so far, with one more piece.
func joinPieces(c *Context, t ticket, args [][]byte) ([]byte, error) {
	offset, err := strconv.Atoi(string(args[0]))
	if err == nil && offset == 0 {
		return args[1], nil
	}
	chunk := c.service.transfers.drop(t)
	if err != nil || offset != len(chunk) {
		return nil, errNoChunk
	}
	// A chunk that no command could hold has to fit where its keys are going.
	const largestCommand = 16 << 20
	if m, size := c.site.Engine.Memory(), int64(len(chunk)+len(args[1])); m.Limit() > 0 && size > max(largestCommand, m.Limit()-m.Used()) {
		return nil, errImportFull
	}
	return append(chunk, args[1]...), nil
}

const errImportFull codedError = "OOM the keys do not fit in --maxmemory, and no live key is evicted"

func importPart(c *Context, t ticket, args [][]byte) error {
	chunk, err := joinPieces(c, t, args)
	if err != nil {
		return err
	}
	if len(chunk) == len(args[1]) { // it is still the client's buffer
		chunk = append([]byte(nil), chunk...)
	}
	c.out.OK()
	return c.service.transfers.keep(t, chunk)
}

func importPut(c *Context, t ticket, args [][]byte) error {
	chunk, err := joinPieces(c, t, args)
	if err != nil {
		return err
	}
	counts, err := c.tx.Import(chunk, func(db int, key, text []byte) error {
		switch {
		case db == engine.Private && (text == nil || fmt.Sprintf("%x", sha1.Sum(text)) != string(key)):
			return errors.New("it is not a script under its own SHA-1")
		case db != engine.Private && c.site.Shards > 1 && slotmap.ShardOf(slotmap.SlotOf(key), c.site.Shards) != c.site.Shard:
			return errors.New("it belongs to another shard")
		}
		return nil
	})
	if errors.Is(err, engine.ErrFull) {
		return errImportFull
	}
	if err != nil {
		return err
	}
	c.out.Ints(counts.Added, counts.Kept, counts.Expired)
	// Writing each chunk at once also keeps change sets small. Half a second's worth
	// of chunks would hold up a server on one core for 70 ms.
	return c.service.config.Host.Persist()
}

// importEnd has nothing to do but have its ticket checked.
func importEnd(c *Context, _ ticket, _ [][]byte) error {
	c.out.OK()
	return nil
}
