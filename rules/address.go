package rules

import (
	"bytes"
	"math/bits"
	"strconv"
)

// This file reads addresses out of keys. Package netip allocates an error for each
// text that is no address, and a key may well be none.

const (
	ipv4Bits = 32
	ipv6Bits = 128
	// longestAddress is the length of a range with every digit written and a zone.
	longestAddress = len("ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255%an-interface-name/128")
)

// An address is 128 bits. Those of an IPv4 address come first, and zeros after them.
type address struct{ high, low uint64 }

// below returns 1 if a is below b, and otherwise 0.
func (a address) below(b address) int {
	_, borrow := bits.Sub64(a.low, b.low, 0)
	_, borrow = bits.Sub64(a.high, b.high, borrow)
	return int(borrow)
}

// first returns the first n bits of a, and zeros after them.
func (a address) first(n uint8) address {
	const ones = ^uint64(0)
	return address{a.high &^ (ones >> n), a.low &^ (ones >> (max(n, 64) - 64))}
}

// An addressRange is the addresses that share their first bits with start. One
// address is a range with all its bits fixed.
type addressRange struct {
	start address
	bits  uint8
	ipv6  bool
}

// fixedCharacters returns the length of the whole groups that all the addresses
// begin with, such as "10.1." for 10.1.0.0/20. By it a range ranks against a pattern
// that spells a part of an address.
func (r addressRange) fixedCharacters() (n int) {
	size, base := uint8(8), 10
	if r.ipv6 {
		size, base = 16, 16
	}
	for a, left := r.start, r.bits; left >= size; left -= size {
		n += len(strconv.FormatUint(a.high>>(64-size), base)) + len(".")
		a = address{a.high<<size | a.low>>(64-size), a.low << size}
	}
	return n
}

// inUse reports whether r starts in a part of the address space that has been given out.
func (r addressRange) inUse() bool {
	group := r.start.high >> 48
	return !r.ipv6 || group == 0 || group == 0x64 || group>>13 == 1 || group>>9 == 0xfc>>1 || group>>6 == 0xfe80>>6 || group>>8 == 0xff
}

// cutAddress finds the address or range that text ends with.
//
// Colons part the words of a key and the groups of an IPv6 address alike, so in
// "db:2001:db8::1" it could start at three places. It is the longest that is in
// use, or else the longest.
func cutAddress(text []byte) (start int, found addressRange, ok bool) {
	for i := max(len(text)-longestAddress, 0); i < len(text); i++ {
		if i > 0 && isDigit(text[i-1]) {
			continue
		}
		r, isRange := parseRange(text[i:])
		switch {
		case !isRange, r.ipv6 && i > 0 && isLetter(text[i-1]):
		case r.inUse():
			return i, r, true
		case !ok:
			start, found, ok = i, r, true
		}
	}
	return start, found, ok
}

// parseRange reads an address, or a range in CIDR form. An IPv4 address that is
// mapped into IPv6 is read as IPv4.
func parseRange(text []byte) (r addressRange, ok bool) {
	if len(text) > longestAddress {
		return r, false
	}
	if v4, rest, ok := cutIPv4(text); ok {
		r.bits, ok = parseBits(rest, ipv4Bits)
		r.start = address{high: v4 << ipv4Bits}.first(r.bits)
		return r, ok
	}
	a, rest, ok := cutIPv6(text)
	if !ok {
		return r, false
	}
	if len(rest) > 1 && rest[0] == '%' { // a zone
		if slash := bytes.IndexByte(rest, '/'); slash < 0 {
			rest = nil
		} else {
			rest = rest[slash:]
		}
	}
	n, ok := parseBits(rest, ipv6Bits)
	if a.high == 0 && a.low>>ipv4Bits == 0xffff {
		const mappedBits = ipv6Bits - ipv4Bits
		n -= mappedBits
		return addressRange{start: address{high: a.low << ipv4Bits}.first(n), bits: n}, ok && n <= ipv4Bits
	}
	return addressRange{a.first(n), n, true}, ok
}

// parseBits reads what follows an address: nothing, or a slash and a number up to most.
func parseBits(text []byte, most uint8) (uint8, bool) {
	if len(text) == 0 {
		return most, true
	}
	n, rest, ok := cutByte(text[1:])
	return n, ok && text[0] == '/' && len(rest) == 0 && n <= most
}

// cutByte reads a decimal number up to 255, with no zero before it.
func cutByte(text []byte) (b uint8, rest []byte, ok bool) {
	n, i := 0, 0
	for ; i < len(text) && i <= 3 && isDigit(text[i]); i++ {
		n = n*10 + int(text[i]-'0')
	}
	return uint8(n), text[i:], n <= 255 && (i == 1 || i > 1 && text[0] != '0')
}

func cutIPv4(text []byte) (v4 uint64, rest []byte, ok bool) {
	for i := range 4 {
		if i > 0 {
			if len(text) == 0 || text[0] != '.' {
				return 0, nil, false
			}
			text = text[1:]
		}
		var b uint8
		if b, text, ok = cutByte(text); !ok {
			return 0, nil, false
		}
		v4 = v4<<8 | uint64(b)
	}
	return v4, text, true
}

func cutIPv6(text []byte) (a address, rest []byte, ok bool) {
	var groups [8]uint16
	count, gap := 0, -1 // gap is how many groups come before "::"
	for count < len(groups) {
		next := text
		switch {
		case gap < 0 && len(text) > 1 && text[0] == ':' && text[1] == ':':
			gap, text, next = count, text[2:], text[2:]
		case count > 0 && len(text) > 0 && text[0] == ':':
			next = text[1:]
		case count > 0:
			next = nil
		}
		group, digits := leadingHex(next)
		if digits == 0 {
			break
		}
		if digits < len(next) && next[digits] == '.' {
			v4, after, ok := cutIPv4(next)
			if !ok || count+2 > len(groups) {
				return a, nil, false
			}
			groups[count], groups[count+1] = uint16(v4>>16), uint16(v4)
			count, text = count+2, after
			break
		}
		groups[count] = group
		count, text = count+1, next[digits:]
	}
	if (gap < 0) != (count == len(groups)) {
		return a, nil, false
	}
	for i, group := range groups[:count] {
		if i >= gap {
			i += len(groups) - count
		}
		if shifted := uint64(group) << (48 - i%4*16); i < 4 {
			a.high |= shifted
		} else {
			a.low |= shifted
		}
	}
	return a, text, true
}

// leadingHex reads up to four hexadecimal digits.
func leadingHex(text []byte) (n uint16, digits int) {
	for ; digits < min(len(text), 4); digits++ {
		switch c := text[digits]; {
		case isDigit(c):
			n = n<<4 | uint16(c-'0')
		case c|0x20-'a' < 6:
			n = n<<4 | uint16(c|0x20-'a'+10)
		default:
			return n, digits
		}
	}
	return n, digits
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
