package resp

import "encoding/binary"

const crlf = '\r' | '\n'<<8

// splitShort puts the words of the command that b starts with in args, and returns
// how many there are and its length. It returns zeros unless the command is well
// formed, all there and short: its words fit in args, and are under 100 bytes each.
//
// Nearly every command is. Checking its frame and then having redcon parse it
// reads each header twice; this takes a third of the time (BenchmarkBatch in
// package server). Tests hold the two paths to the same result.
func splitShort(b []byte, args [][]byte) (count, length int) {
	count, at := shortCount(b)
	if count == 0 || count > len(args) {
		return 0, 0
	}
	// One load has the end of the line before, and all of a word's header. With the
	// bytes that are expected taken away, only the digits are left.
	const (
		oneDigit  = crlf | '$'<<16 | '0'<<24 | crlf<<32
		twoDigits = crlf | '$'<<16 | '0'<<24 | '0'<<32 | crlf<<40
	)
	args = args[:count]
	for i := range args {
		if len(b)-at < 8 {
			return 0, 0
		}
		h := binary.LittleEndian.Uint64(b[at : at+8])
		var size uint64
		if one := (h ^ oneDigit) << 16; one&^(0xf<<40) == 0 && one < 10<<40 {
			size, at = one>>40, at+len("\r\n$0\r\n")
		} else {
			two := (h ^ twoDigits) << 8
			tens, ones := two>>32&0xff, two>>40
			if uint32(two) != 0 || tens > 9 || ones > 9 {
				return 0, 0
			}
			size, at = tens*10+ones, at+len("\r\n$00\r\n")
		}
		end := at + int(size)
		if end > len(b) {
			return 0, 0
		}
		args[i], at = b[at:end], end
	}
	if len(b)-at < 2 || binary.LittleEndian.Uint16(b[at:]) != crlf {
		return 0, 0
	}
	return count, at + 2
}

// shortCount reads the start of a line such as "*12\r\n", and returns its number and
// the offset after its digits, of which it reads one or two. Without any, it returns zeros.
func shortCount(b []byte) (count, next int) {
	if len(b) < 3 || b[0] != '*' || b[1]-'0' > 9 {
		return 0, 0
	}
	if b[2]-'0' > 9 {
		return int(b[1] - '0'), 2
	}
	return int(b[1]-'0')*10 + int(b[2]-'0'), 3
}
