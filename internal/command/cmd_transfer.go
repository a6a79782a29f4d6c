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
			step("put", 5, writes, importPut, "ticket offset piece", "Takes the last piece, and returns how many keys were added, merged and kept, and had expired."),
			step("end", 3, writes, importEnd, "ticket", "Confirms that the shard has not been flushed or restarted."),
		}},
	}
}

// A ticket ties the commands of one transfer to one shard, as it was at the start.
type ticket struct {
	shard      int
	term       uint64 // of the shard's leader
	generation uint64 // of the shard's engine
	id         uint64 // tells transfers apart
	seal       uint64 // see sealOf
}

const ticketForm = "%d-%x-%x-%x-%x"

var sealSeed = maphash.MakeSeed()

// sealOf ties a ticket to the user that began its transfer, and to RL.EXPORT or
// RL.IMPORT. Only BEGIN is in the audit log, so no transfer may run without its own.
func sealOf(c *Context, id uint64) uint64 {
	return maphash.String(sealSeed, fmt.Sprint(id, " ", c.cmd.parent, " ", c.user.Name()))
}

var (
	errTicket      = errors.New("invalid ticket")
	errStaleTicket = errors.New("the server was restarted or flushed since the transfer began")
)

// errNewLeader is no reason to give up: a cluster has lost nothing, and the client asks for a new ticket.
const errNewLeader codedError = "TRYAGAIN the shard changed leader since the transfer began"

func parseTicket(word []byte, shards int) (t ticket, err error) {
	if _, err := fmt.Sscanf(string(word), ticketForm, &t.shard, &t.term, &t.generation, &t.id, &t.seal); err != nil || t.shard < 0 || t.shard >= shards {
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
	c.out.String(fmt.Sprintf(ticketForm, c.site.Shard, c.site.Term, c.site.Engine.Generation(), id, sealOf(c, id)))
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
		if t.term != c.site.Term && c.service.config.Cluster != nil {
			c.service.transfers.drop(t)
			return errNewLeader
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

// exportRead takes the number of a chunk as its cursor. The last chunk can be asked for
// again, since a command whose reply finds no memory is run again.
func exportRead(c *Context, t ticket, args [][]byte) error {
	number, err := parseCursor(args[0])
	if err != nil {
		return err
	}
	var start func() *spooled
	if number == 0 { // every shard has every loaded script, so only the first exports them
		start = func() *spooled { return &spooled{export: c.site.Engine.NewExport(c.site.Shard == 0)} }
	}
	x := c.service.transfers.get(t, start)
	if x == nil || x.export == nil {
		return errNoChunk
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if number == x.chunks {
		if x.chunk, x.keys, x.more, err = x.export.Next(c.tx, exportChunkBytes); err != nil {
			c.service.transfers.drop(t)
			return err
		}
		x.chunks++
	}
	if number != x.chunks-1 || x.chunk == nil {
		return errNoChunk
	}
	var next uint64
	if x.more {
		next = x.chunks
	}
	c.out.Array(4)
	c.out.Int(int64(next))
	c.out.Int(int64(x.keys))
	c.out.Int(int64(len(x.chunk)))
	return sendPiece(c, t, x, 0)
}

func exportPart(c *Context, t ticket, args [][]byte) error {
	offset, err := strconv.Atoi(string(args[0]))
	x := c.service.transfers.get(t, nil)
	if err != nil || x == nil || x.export == nil {
		return errNoChunk
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if offset < 0 || offset >= len(x.chunk) {
		return errNoChunk
	}
	return sendPiece(c, t, x, offset)
}

// sendPiece replies with a piece of an export's chunk, and frees the chunk after its last.
func sendPiece(c *Context, t ticket, x *spooled, offset int) error {
	end := min(offset+exportPieceBytes, len(x.chunk))
	c.out.Bulk(x.chunk[offset:end])
	if err := c.overflow(); err != nil || end < len(x.chunk) {
		return err
	}
	if x.chunk = nil; !x.more {
		c.service.transfers.drop(t)
	}
	return nil
}

// importPart adds a piece to the chunk that a ticket has sent so far.
func importPart(c *Context, t ticket, args [][]byte) error {
	if _, err := addPiece(c, t, args); err != nil {
		return err
	}
	c.out.OK()
	return nil
}

func addPiece(c *Context, t ticket, args [][]byte) (chunk []byte, err error) {
	x := c.service.transfers.get(t, func() *spooled { return new(spooled) })
	x.mu.Lock()
	defer x.mu.Unlock()
	// A chunk that no command could hold has to fit where its keys are going.
	const largestCommand = 16 << 20
	m, size := c.site.Engine.Memory(), int64(len(x.chunk)+len(args[1]))
	switch {
	case string(args[0]) != strconv.Itoa(len(x.chunk)) || x.export != nil:
		err = errNoChunk
	case m.Limit() > 0 && size > max(largestCommand, m.Limit()-m.Used()):
		err = errImportFull
	default:
		x.chunk = append(x.chunk, args[1]...)
		return x.chunk, nil
	}
	c.service.transfers.drop(t)
	return nil, err
}

const errImportFull codedError = "OOM the keys do not fit in --maxmemory, and no live key is evicted"

func importPut(c *Context, t ticket, args [][]byte) (err error) {
	chunk := args[1]
	if string(args[0]) != "0" {
		if chunk, err = addPiece(c, t, args); err != nil {
			return err
		}
		c.service.transfers.drop(t)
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
	c.out.Ints(counts.Added, counts.Merged, counts.Kept, counts.Expired)
	// Writing each chunk at once also keeps change sets small. Half a second's worth
	// of chunks would hold up a server on one core for 70 ms.
	return c.service.config.Host.Persist()
}

// importEnd has nothing to do but have its ticket checked.
func importEnd(c *Context, _ ticket, _ [][]byte) error {
	c.out.OK()
	return nil
}
