package resp

import "encoding/binary"

const (
	// A short command has at most this many words, of under 100 bytes each.
	maxShortArgs = 16

	crlf = '\r' | '\n'<<8
)

// splitShort puts the words of the command that b starts with in args, and returns
// how many there are and its length. It returns zeros unless the command is short,
// well formed and all there.
//
// Nearly every command is. Checking its frame and then having redcon parse it
// reads each header twice; this takes a third of the time (BenchmarkBatch in
// package server). FuzzFraming holds the two ways to the same result.
func splitShort(b []byte, args *[maxShortArgs][]byte) (count, length int) {
	count, at := shortHeader(b, 0, '*')
	if count > maxShortArgs {
		return 0, 0
	}
	for i := range args[:count] {
		size, start := shortHeader(b, at, '$')
		at = start + size + len("\r\n")
		if start == 0 || at > len(b) || binary.LittleEndian.Uint16(b[at-2:]) != crlf {
			return 0, 0
		}
		args[i] = b[start : start+size]
	}
	return count, at
}

// shortHeader reads a line such as "$12\r\n" at b[at], and returns its number and
// the offset after it. It returns zeros unless there are one or two digits.
func shortHeader(b []byte, at int, kind byte) (n, next int) {
	if len(b)-at < len("$00\r\n") {
		return 0, 0
	}
	// With the bytes that are expected taken away, only the digits are left.
	h := binary.LittleEndian.Uint32(b[at:]) ^ (uint32(kind) | '0'<<8)
	if one := h ^ crlf<<16; one&^0xf00 == 0 && one < 10<<8 {
		return int(one >> 8), at + 4
	}
	two := h ^ ('0'<<16 | '\r'<<24)
	if first, second := two>>8&0xff, two>>16; two&0xff == 0 && first < 10 && second < 10 && b[at+4] == '\n' {
		return int(first*10 + second), at + 5
	}
	return 0, 0
}
