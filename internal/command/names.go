package command

import (
	"encoding/binary"
	"strings"
)

// A nameIndex finds a command by its name in upper or in lower case, as programs
// send it. It takes a fifth of the time of a map, whatever mix of commands a
// pipeline has (BenchmarkBatch/mixed in package server).
type nameIndex [1 << nameBits]struct {
	name shortName
	cmd  *command
}

const nameBits = 10

// A shortName is the length, and the first and last bytes, of a name. Up to 16
// bytes, that is all of it.
type shortName struct {
	first, last uint64
	length      int
}

const maxShortName = 16

func shortNameOf(b []byte) shortName {
	switch n := len(b); {
	case n >= 8:
		return shortName{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[n-8:]), n}
	case n >= 4:
		return shortName{uint64(binary.LittleEndian.Uint32(b)), uint64(binary.LittleEndian.Uint32(b[n-4:])), n}
	case n > 0:
		return shortName{uint64(b[0]) | uint64(b[n/2])<<8, uint64(b[n-1]), n}
	}
	return shortName{}
}

// place returns where a name is in the index, or the free place where it would go.
func (x *nameIndex) place(name shortName) int {
	const odd = 0x9e3779b97f4a7c15
	i := (name.first*odd + name.last) * odd >> (64 - nameBits)
	for x[i].name != name && x[i].cmd != nil {
		i = (i + 1) % uint64(len(x))
	}
	return int(i)
}

func (x *nameIndex) add(cmd *command) {
	if len(cmd.name) > maxShortName {
		return
	}
	for _, spelling := range [...]string{cmd.name, strings.ToUpper(cmd.name)} {
		name := shortNameOf([]byte(spelling))
		entry := &x[x.place(name)]
		entry.name, entry.cmd = name, cmd
	}
}

// find returns nil for a name that is not there.
func (x *nameIndex) find(name []byte) *command { return x[x.place(shortNameOf(name))].cmd }
