package limit

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/dchest/siphash"

	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/packed"
	"rlserver/engine/internal/undo"
)

// A tokenTable is the tokens of one key, for all its limits.
//
// A token is known by 80 bits of its SipHash under the table's own random
// secret. So its length does not matter, no caller can make two collide, and
// among a billion on one key the chance of any collision is one in two million.
type tokenTable struct {
	tokenHeader
	byDigest packed.Map
	steps    codec.Steps
	sweeps   [Urgencies]tokenSweep
	newDue   DueTimes // see TakeDueTimes
}

// A tokenHeader is the part of a table that is small enough to copy and save whole.
type tokenHeader struct {
	secret    uint64
	serial    int64 // the last place that was numbered; see algorithm.chargeAt
	keepUntil int64 // the latest of any token so far
	targets   []target
}

// A target is a limit that tokens were charged to. It has what is needed to
// charge that limit again after its state has ended.
type target struct {
	id, calendar stateID
	rateOrKeep   int64 // a bucket's rate, or a fixed window's Keep in milliseconds
	charges      int64 // how many refer to it; at zero, its index is free
}

// maxTargets bounds the limits that one key's tokens refer to. It is above
// MaxPerKey, since a token outlives a short window.
const maxTargets = 4 * MaxPerKey

// openTokens gives s an empty table if it has none.
func (s *Set) openTokens() *tokenTable {
	if s.tokens == nil {
		s.useSpareTokens().secret = rand.Uint64() // the runtime's ChaCha8, seeded by the system
	}
	return s.tokens
}

// useSpareTokens gives s an empty table, in the memory of the last one if s is
// reused from key to key.
func (s *Set) useSpareTokens() *tokenTable {
	t := s.spareTokens
	if t == nil {
		t = new(tokenTable)
	}
	t.byDigest.SetBytes(nil)
	t.tokenHeader, t.sweeps = tokenHeader{targets: t.targets[:0]}, [Urgencies]tokenSweep{}
	t.newDue, s.tokens = neverDue, t
	return t
}

// closeTokens drops the table if it is empty, along with what states keep only to refund tokens.
func (s *Set) closeTokens() {
	if !s.tokens.byDigest.Empty() {
		return
	}
	s.tokens = nil
	for i := range s.states {
		switch st := &s.states[i]; st.id.kind() {
		case Fixed:
			st.mark = 0
		case Bucket:
			st.mark, st.log = 0, log{}
		case shut:
			st.count = 0
		default:
		}
	}
}

// find sets place to that of the token with a name.
func (t *tokenTable) find(name string, place *packed.Place) {
	low, high := siphash.Hash128(t.secret, ^t.secret, unsafe.Slice(unsafe.StringData(name), len(name)))
	var k packed.Key
	binary.LittleEndian.PutUint64(k[:], low)
	binary.LittleEndian.PutUint16(k[8:], uint16(high))
	t.byDigest.Find(k, place)
}

// targetOf returns the index of a limit among the targets, or -1.
func (t *tokenTable) targetOf(id stateID) int {
	for i := range t.targets {
		if t.targets[i].id == id && t.targets[i].charges > 0 {
			return i
		}
	}
	return -1
}

// setTarget adds or updates a target, and returns its index. A new one is kept
// only if a charge is counted for it before the next call.
func (t *tokenTable) setTarget(to target) int {
	i := t.targetOf(to.id)
	if i < 0 {
		i = slices.IndexFunc(t.targets, func(free target) bool { return free.charges == 0 })
	}
	if i < 0 {
		i, t.targets = len(t.targets), append(t.targets, target{})
	}
	to.charges = t.targets[i].charges
	t.targets[i] = to
	return i
}

// targetRoom returns how many more limits the tokens may refer to. It may be called on nil.
func (t *tokenTable) targetRoom() int {
	room := maxTargets
	for i := 0; t != nil && i < len(t.targets); i++ {
		if t.targets[i].charges > 0 {
			room--
		}
	}
	return room
}

// put stores a token in place of any that is there. One with no charges is removed.
func (t *tokenTable) put(place *packed.Place, to *token, back *undo.Log) {
	if old := place.Value(); len(old) > 0 {
		var buf [usualCharges]charge
		t.countCharges(decodeToken(old, buf[:0]).charges, -1)
	}
	t.countCharges(to.charges, 1)
	t.write(place, to, back)
}

// remove is put for no token.
func (t *tokenTable) remove(k packed.Key, back *undo.Log) {
	var place packed.Place
	t.byDigest.Find(k, &place)
	t.put(&place, &token{}, back)
}

func (t *tokenTable) countCharges(charges []charge, delta int64) {
	for i := range charges {
		t.targets[charges[i].target].charges += delta
	}
}

// write is put for a caller that has kept the targets' counts itself.
func (t *tokenTable) write(place *packed.Place, to *token, back *undo.Log) {
	if back != nil {
		k, saved := place.Key, slices.Clone(place.Value())
		back.Add(func() { // Set.UndoWith restores the header
			var place packed.Place
			t.byDigest.Find(k, &place)
			t.writeEncoded(&place, saved)
		})
	}
	if len(to.charges) == 0 {
		t.writeEncoded(place, nil)
		return
	}
	t.keepUntil = max(t.keepUntil, to.keepUntil)
	var buf [64]byte
	t.writeEncoded(place, to.encode(buf[:0], t.targets))
}

func (t *tokenTable) writeEncoded(place *packed.Place, encoded []byte) {
	t.steps.Note(t.byDigest.Size(), func(b []byte) []byte { return appendTokenStep(b, place.Key, encoded) })
	pages := t.byDigest.Pages()
	if t.byDigest.PutAt(place, encoded); t.byDigest.Pages() < pages {
		t.tokensMovedBack()
	}
}

// short reports whether t, which may be nil, fits in a key's record.
func (t *tokenTable) short() bool {
	return t == nil || t.byDigest.Small() && len(t.targets) <= MaxPerKey
}

func (t *tokenTable) size() int {
	if t == nil {
		return 0
	}
	return int(unsafe.Sizeof(*t)) + cap(t.targets)*int(unsafe.Sizeof(target{})) + t.byDigest.Size()
}
