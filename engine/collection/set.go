package collection

import (
	"bytes"
	"math/rand/v2"
)

// A Set is distinct members, in no promised order.
type Set struct{ *Value }

// Len returns the number of members.
func (s Set) Len() int { return s.len(1) }

// Has reports whether member is in the set.
func (s Set) Has(member []byte) (ok bool) {
	if large, isLarge := s.large.(*largeSet); isLarge {
		_, ok = large.indexes.Get(stringOf(member))
	} else {
		_, ok = s.find(member)
	}
	return ok
}

// find returns the offset of a member in the small form.
func (s Set) find(member []byte) (at int, ok bool) {
	for at := firstItem; at < s.small.end(); {
		item, next := s.small.item(at)
		if bytes.Equal(item, member) {
			return at, true
		}
		at = next
	}
	return 0, false
}

// Add stores a member, and reports whether it is new.
func (s Set) Add(member []byte) (added bool) {
	if s.Has(member) {
		return false
	}
	s.changed = true
	if s.large == nil && !s.small.fits(1, len(member)) {
		large := new(largeSet)
		s.Each(func(member []byte) { large.add(string(member), nil) })
		s.large = large
	}
	if large, ok := s.large.(*largeSet); ok {
		large.add(string(member), s.undo)
	} else {
		s.small.insert(s.small.end(), member, nil)
	}
	return true
}

// Remove deletes a member, and reports whether it was there.
func (s Set) Remove(member []byte) (ok bool) {
	if large, isLarge := s.large.(*largeSet); isLarge {
		ok = large.remove(stringOf(member), s.undo)
	} else {
		var at int
		if at, ok = s.find(member); ok {
			s.small.remove(at, 1)
		}
	}
	s.changed = s.changed || ok
	return ok
}

// Each calls visit for every member.
func (s Set) Each(visit func(member []byte)) {
	if large, ok := s.large.(*largeSet); ok {
		for i := range large.len() {
			visit(bytesOf(*large.members.At(i)))
		}
		return
	}
	for at := firstItem; at < s.small.end(); {
		var member []byte
		member, at = s.small.item(at)
		visit(member)
	}
}

// Sample returns n distinct members, chosen at random. The set must have that many.
// They stay good when the set changes.
func (s Set) Sample(n int) [][]byte {
	members, chosen := make([][]byte, 0, n), make(map[int]bool, n)
	for last := s.Len() - n; last < s.Len(); last++ { // Floyd's algorithm
		i := rand.IntN(last + 1)
		if chosen[i] {
			i = last
		}
		chosen[i] = true
		if large, ok := s.large.(*largeSet); ok {
			members = append(members, bytesOf(*large.members.At(i)))
		} else {
			member, _ := s.small.item(s.small.skip(firstItem, i))
			members = append(members, bytes.Clone(member))
		}
	}
	return members
}
