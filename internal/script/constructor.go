package script

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

// Where the operands are in one of gopher-lua's instructions.
const (
	opcodeShift, aShift, cShift = 26, 18, 9
	aMask, bMask, cMask         = 0xff, 0x1ff, 0x1ff
)

// emptyTableRoom is the capacity of the array of {}. With none, gopher-lua would
// allocate 32 elements for the first.
const emptyTableRoom = 4

// repairConstructors corrects the code of table constructors, which no rewriting
// of their syntax could do without changing their order of evaluation or their cost.
//
// Items are stored in blocks of 50, each by a SETLIST in which A is the table's
// register, B the number of items (0 for all that a call returned) and C the
// number of the block. Straight after a full block, gopher-lua stores that block
// again, from stale registers, for each keyed field, and stores the results of a
// last call over it.
func repairConstructors(code []uint32) {
	var stored [aMask + 1]uint32 // blocks, by the table's register
	for i, instruction := range code {
		table, items, block := instruction>>aShift&aMask, instruction&bMask, instruction>>cShift&cMask
		switch int(instruction >> opcodeShift) {
		case lua.OP_NEWTABLE:
			stored[table] = 0
			if items == 0 && block == 0 { // here B and C are the sizes of the array and the hash
				code[i] |= emptyTableRoom
			}
		case lua.OP_SETLIST:
			switch {
			case block == stored[table] && items != 0:
				code[i] = uint32(lua.OP_NOP) << opcodeShift
			case stored[table] == cMask: // gopher-lua loses a number that does not fit
				panic(fmt.Sprintf("a table constructor has over %d items", cMask*lua.FieldsPerFlush))
			default:
				stored[table]++
				code[i] = instruction&^(cMask<<cShift) | stored[table]<<cShift
			}
		}
	}
}
