package collection

import (
	"encoding/binary"
	"math"

	"rlserver/engine/internal/codec"
)

// The rest of this package trusts a stored collection. This file is for one that
// comes from outside. A small form is built again, an item at a time, so that it
// has the invariants whatever its bytes were.

// Restore makes h the hash whose small form is given, and reports whether that was sound.
func (h Hash) Restore(small []byte) bool {
	return h.restore(small, 2, func(r *codec.Reader) bool { return h.Set(r.Bytes(), r.Bytes()) })
}

// Restore is as for a Hash.
func (l List) Restore(small []byte) bool {
	return l.restore(small, 1, func(r *codec.Reader) bool {
		l.Push(Right, r.Bytes())
		return true
	})
}

// Restore is as for a Hash.
func (s Set) Restore(small []byte) bool {
	return s.restore(small, 1, func(r *codec.Reader) bool { return s.Add(r.Bytes()) })
}

// Restore is as for a Hash.
func (z SortedSet) Restore(small []byte) bool {
	return z.restore(small, 1, func(r *codec.Reader) bool {
		item := r.Bytes()
		if len(item) < scoreBytes {
			return false
		}
		e := Entry{math.Float64frombits(binary.LittleEndian.Uint64(item)), item[scoreBytes:]}
		if _, repeated := z.Score(e.Member); repeated || math.IsNaN(e.Score) {
			return false
		}
		z.Add(e)
		return true
	})
}

// restore empties v, and calls add for each element, which is this many items.
func (v *Value) restore(small []byte, itemsEach int, add func(*codec.Reader) bool) bool {
	v.Load(nil, nil, nil)
	r := codec.NewReader(small)
	items := int(r.Byte())
	for range items / itemsEach {
		if !add(r) {
			return false
		}
	}
	return items > 0 && items%itemsEach == 0 && !r.More() && r.Err() == nil
}

// Sound reports whether a large form that was loaded from outside has its invariants.
func Sound(large Large) bool {
	sound := large.len() > 0
	switch large := large.(type) {
	case *largeHash:
		for _, f := range large.fields.All() {
			sound = sound && 0 < f.serial && f.serial < math.MaxInt64/2
		}
		return sound && large.lastSerial < math.MaxInt64/2
	case *largeSortedSet:
		var last node
		members := 0
		large.tree.Scan(func(n node) bool {
			score, ok := large.scores.Get(n.member)
			sound = sound && ok && score == n.score && (members == 0 || last.entry().Before(n.entry()))
			last, members = n, members+1
			return sound
		})
		return sound && members == large.len()
	}
	return sound
}
