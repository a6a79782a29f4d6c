package peer

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"rlserver/internal/beat"
)

// A connection may outlive the secret that it was made with. Leaving it open would keep
// in whoever stole that secret, and closing it would lose the commands under way on it.
//
// So while the secret is being changed, the two ends of each connection prove to each
// other which secrets they hold, by signing its ID with each key. The dialler sends its
// proofs in a call, and gets the listener's in the reply. A connection is closed when
// its other end has proved no key that this end still holds.

const (
	checkEvery = time.Second
	// graceChecks lets a connection wait for a proof, as when the nodes' files change a moment
	// apart. Checks are counted, not time, in case it is this process that was paused.
	graceChecks = 5
)

// proofs holds, by the ID of a connection, a signature made with each of the sender's keys.
type proofs map[string][][]byte

const proveCall Call[proofs, proofs] = "prove"

// statement is what one end of a connection signs. It names the end, so that a proof
// cannot be sent back to the end that made it.
func statement(id string, byDialler bool) []byte {
	if byDialler {
		return []byte("rlserver: I dialled " + id)
	}
	return []byte("rlserver: I accepted " + id)
}

func (ring keyring) sign(message []byte) (signatures [][]byte) {
	for _, k := range ring {
		signatures = append(signatures, ed25519.Sign(k.private, message))
	}
	return signatures
}

// holdsAny reports whether the ring has one of the keys.
func (ring keyring) holdsAny(keys []crypto.PublicKey) bool {
	return slices.ContainsFunc(keys, func(public crypto.PublicKey) bool { return ring.find(public) != nil })
}

// checkConns exchanges proofs, and closes the connections that lack them, until ctx ends.
func (n *Network) checkConns(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(beat.Until(checkEvery)):
			n.sendProofs(ctx)
			n.closeUnproven(logger)
		}
	}
}

// sendProofs calls each peer that may need proofs. With one secret that has not changed, none does.
func (n *Network) sendProofs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	var calls sync.WaitGroup
	for addr, ours := range n.proofsByAddr() {
		calls.Go(func() {
			theirs, _ := proveCall.Do(ctx, n, addr, ours) // the next check tries again
			n.noteProofs(theirs, false)
		})
	}
	calls.Wait()
}

func (n *Network) proofsByAddr() map[string]proofs {
	ring, byAddr := *n.keys.Load(), make(map[string]proofs)
	n.conns.mu.Lock()
	defer n.conns.mu.Unlock()
	for id, c := range n.conns.byID {
		if c.dialled == "" || len(ring) == 1 && ring.holdsAny(c.proven) {
			continue
		}
		if byAddr[c.dialled] == nil {
			byAddr[c.dialled] = make(proofs)
		}
		byAddr[c.dialled][id] = ring.sign(statement(id, true))
	}
	return byAddr
}

// answerProofs signs only for connections that this end accepted.
func (n *Network) answerProofs(_ context.Context, theirs proofs) (proofs, error) {
	ours := make(proofs)
	for _, id := range n.noteProofs(theirs, true) {
		ours[id] = n.keys.Load().sign(statement(id, false))
	}
	return ours, nil
}

// noteProofs records the keys that the other ends have proved. It returns the IDs of
// the connections that it knows, whether or not anything was proved about them.
func (n *Network) noteProofs(theirs proofs, byDialler bool) (known []string) {
	ring := *n.keys.Load()
	n.conns.mu.Lock()
	defer n.conns.mu.Unlock()
	for id, signatures := range theirs {
		c := n.conns.byID[id]
		if c == nil || (c.dialled == "") != byDialler {
			continue
		}
		known = append(known, id)
		for _, k := range ring {
			signedByKey := func(signature []byte) bool { return ed25519.Verify(k.public, statement(id, byDialler), signature) }
			if !slices.ContainsFunc(c.proven, k.public.Equal) && slices.ContainsFunc(signatures, signedByKey) {
				c.proven = append(c.proven, k.public)
			}
		}
	}
	return known
}

func (n *Network) closeUnproven(logger *slog.Logger) {
	ring, closed := *n.keys.Load(), []net.Addr(nil)
	n.conns.mu.Lock()
	for _, c := range n.conns.byID {
		if ring.holdsAny(c.proven) {
			c.unproven = 0
		} else if c.unproven++; c.unproven >= graceChecks {
			_ = c.socket.Close() // it may be closed already
			closed = append(closed, c.socket.RemoteAddr())
		}
	}
	n.conns.mu.Unlock()
	for _, addr := range closed {
		logger.Warn("closed a connection with a peer that knows only a secret that has been dropped", "peer", addr)
	}
}
