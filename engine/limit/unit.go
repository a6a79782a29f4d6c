package limit

import (
	"fmt"
	"strings"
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
