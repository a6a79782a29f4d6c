package limit

import (
	"fmt"
	"slices"
	"strings"
	"unique"
	"unsafe"

	"rlserver/engine/internal/codec"
)

// MaxUnitBytes is the length of the longest name of a unit.
const MaxUnitBytes = 32

var errUnit = fmt.Errorf("want a name such as tokens: a lower-case letter, then letters, digits, _, - or ., and at most %d in all", MaxUnitBytes)

// ParseUnit returns the unit with a name, which may be in any letter case.
func ParseUnit(name []byte) (string, error) {
	unit := strings.ToLower(strings.TrimSpace(string(name)))
	if unit == "" || !validUnit(unit) {
		return "", errUnit
	}
	return unit, nil
}

// ValidateUnit reports what is wrong with the name of a unit. The empty name is no unit, and is valid.
func ValidateUnit(unit string) error {
	if !validUnit(unit) {
		return invalid("unit", []byte(unit), errUnit)
	}
	return nil
}

func validUnit(unit string) bool {
	for i := range len(unit) {
		c := unit[i]
		letter, other := 'a' <= c && c <= 'z', '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
		if !letter && (!other || i == 0) {
			return false
		}
	}
	return len(unit) <= MaxUnitBytes
}

// A state's ID has no room for the name of its unit. It has a number instead: the
// place of that name, from 1, among the strings in annex.units.

// unknownUnit stands for a unit that a key does not have. No state has it, since
// a key's states and targets are far fewer.
const unknownUnit stateID = idUnit

// idOf returns the ID that the state of a limit has in s, if s has one.
func (s *Set) idOf(l *Limit) stateID {
	if l.Unit == "" {
		return l.stateID()
	}
	return l.stateID() | s.findUnit(l.Unit)
}

// findUnit returns the bits that a unit adds to an ID.
func (s *Set) findUnit(unit string) stateID {
	if unit == "" {
		return 0
	}
	for bits, name := range s.unitNames {
		if string(name) == unit {
			return bits
		}
	}
	return unknownUnit
}

// unitNames yields the bits and the name of each unit.
func (s *Set) unitNames(yield func(stateID, []byte) bool) {
	for i, bits := 0, stateID(1<<idUnitShift); i < len(s.annex.units); bits += 1 << idUnitShift {
		var name []byte
		if name, i = readBytes(s.annex.units, i); !yield(bits, name) {
			return
		}
	}
}

func (s *Set) unitOf(id stateID) string {
	for bits, name := range s.unitNames {
		if bits == id&idUnit {
			return intern(name)
		}
	}
	return ""
}

// intern returns a name as a string. It allocates only for one that it has not seen lately.
func intern(name []byte) string {
	if len(name) == 0 {
		return ""
	}
	return unique.Make(unsafe.String(&name[0], len(name))).Value()
}

// withUnit completes an ID from idOf whose unit s does not have yet. The unit takes
// the first number that nothing refers to, so the ID must be used before the next call.
func (s *Set) withUnit(id stateID, unit string) stateID {
	if id&idUnit != unknownUnit {
		return id
	}
	units := make([]byte, 0, len(s.annex.units)+1+len(unit))
	var taken, last stateID
	for bits, name := range s.unitNames {
		if last = bits; taken == 0 && !s.usesUnit(bits) {
			taken, units = bits, codec.AppendBytes(units, unit)
		} else {
			units = codec.AppendBytes(units, name)
		}
	}
	if taken == 0 {
		taken, units = last+1<<idUnitShift, codec.AppendBytes(units, unit)
	}
	s.annex.units = units
	s.annex.changed()
	return id&^idUnit | taken
}

func (s *Set) usesUnit(bits stateID) bool {
	for i := range s.states {
		if s.states[i].id&idUnit == bits {
			return true
		}
	}
	return s.tokens != nil && slices.ContainsFunc(s.tokens.targets, func(to target) bool { return to.charges > 0 && to.id&idUnit == bits })
}

// limitOf returns the Limit of a stored ID.
func (s *Set) limitOf(stored stateID) Limit {
	l := stored.limit()
	l.Unit = s.unitOf(stored)
	return l
}
