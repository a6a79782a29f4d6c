package collection

import (
	"rlserver/engine/internal/codec"
	"rlserver/engine/internal/deque"
	"rlserver/engine/internal/names"
	"rlserver/engine/internal/undo"
)

// A largeSet keeps its members in a row with no gaps, so that one can be drawn at
// random, and finds a member's index in a map.
type largeSet struct {
	members deque.Deque[string]
	indexes names.Map[int]
	steps   codec.Steps
}

// NewLargeSet returns an empty set to load into.
func NewLargeSet() Large { return new(largeSet) }

func (s *largeSet) len() int { return s.members.Len() }

func (s *largeSet) Size() int {
	const perSlot = 16
	return s.indexes.Size() + perSlot*s.members.Cap()
}

// add stores a member that is not in the set.
func (s *largeSet) add(member string, back *undo.Log) {
	if back != nil {
		back.Add(func() { s.remove(member, nil) })
	}
	s.steps.Note(s.Size(), func(b []byte) []byte { return appendMember(b, true, member) })
	s.indexes.Set(member, s.len())
	s.members.PushBack(member)
}

// remove moves the last member into the place of the one that it deletes.
func (s *largeSet) remove(member string, back *undo.Log) bool {
	i, ok := s.indexes.Get(member)
	if !ok {
		return false
	}
	place, last := s.members.At(i), s.members.At(s.len()-1)
	own := *place
	if back != nil {
		back.Add(func() { s.add(own, nil) })
	}
	s.steps.Note(s.Size(), func(b []byte) []byte { return appendMember(b, false, own) })
	s.indexes.Set(*last, i)
	s.indexes.Delete(own)
	*place = *last
	*last = ""
	s.members.DropBack(1)
	return true
}

func appendMember(b []byte, add bool, member string) []byte {
	return codec.AppendBytes(codec.AppendBool(b, add), member)
}

func (s *largeSet) Save(b []byte, whole bool) []byte {
	return s.steps.Save(b, whole, func(b []byte) []byte {
		for i := range s.len() {
			b = appendMember(b, true, *s.members.At(i))
		}
		return b
	})
}

func (s *largeSet) Load(saved []byte) error {
	return s.steps.Load(saved, func() { *s = largeSet{} }, func(r *codec.Reader) {
		add, member := r.Bool(), string(r.Bytes())
		if s.remove(member, nil); add {
			s.add(member, nil)
		}
	})
}
