package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

const maxUnpackDepth = 1000

// msgpackUnpack returns up to limit values from an offset, after the offset of
// the next, or -1. With both at 0 it returns all the values, and no offset.
func msgpackUnpack(s state, limit, offset int) int {
	data, all := s.text(1), limit == 0 && offset == 0
	if limit < 0 || offset < 0 || offset > len(data) {
		return s.fail("Invalid request to unpack with offset of %d and limit of %d.", offset, limit)
	}
	d := msgpackDecoder{s, data[offset:]}
	var values []lua.LValue
	for d.rest != "" && (all || len(values) < limit) {
		if len(values) == maxResults {
			return s.fail("too many results to unpack")
		}
		values = append(values, d.decode(0))
	}
	switch {
	case all:
		return s.returns(values...)
	case d.rest == "":
		return s.returnNumber(-1) + s.returns(values...)
	}
	return s.returnNumber(float64(len(data)-len(d.rest))) + s.returns(values...)
}

type msgpackDecoder struct {
	state
	rest string
}

// need keeps a length in the input from claiming more than the input could hold.
func (d *msgpackDecoder) need(bytes uint64) {
	if bytes > uint64(len(d.rest)) {
		d.fail("Missing bytes in input.")
	}
}

func (d *msgpackDecoder) take(n uint64) (bytes string) {
	d.need(n)
	bytes, d.rest = d.rest[:n], d.rest[n:]
	return bytes
}

func (d *msgpackDecoder) unsigned(width uint64) (n uint64) {
	for _, b := range []byte(d.take(width)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *msgpackDecoder) decode(depth int) lua.LValue {
	if d.vm.work(64); depth > maxUnpackDepth {
		d.fail("Found too many nested data structures (%d)", depth)
	}
	switch first := d.unsigned(1); {
	case first < packShortMap || first >= packShortMinus:
		return numberValue(float64(int8(first)))
	case first < packShortArray:
		return d.fields(first-packShortMap, depth+1)
	case first < packShortString:
		return d.array(first-packShortArray, depth+1)
	case first < packNil:
		return lua.LString(d.take(first - packShortString))
	case first == packNil:
		return lua.LNil
	case first == packFalse, first == packTrue:
		return lua.LBool(first == packTrue)
	case first == packFloat32:
		return lua.LNumber(math.Float32frombits(uint32(d.unsigned(4))))
	case first == packFloat64:
		return lua.LNumber(math.Float64frombits(d.unsigned(8)))
	case first-packUint8 < 4: // Redis too reads the widest as signed
		return numberValue(float64(int64(d.unsigned(1 << (first - packUint8)))))
	case first-packInt8 < 4:
		width := uint64(1) << (first - packInt8)
		return numberValue(float64(int64(d.unsigned(width)<<(64-8*width)) >> (64 - 8*width)))
	case first-packString8 < 3:
		return lua.LString(d.take(d.unsigned(1 << (first - packString8))))
	case first-packArray16 < 2:
		return d.array(d.unsigned(2<<(first-packArray16)), depth+1)
	case first-packMap16 < 2:
		return d.fields(d.unsigned(2<<(first-packMap16)), depth+1)
	}
	d.fail("Bad data format in input.")
	return nil
}

func (d *msgpackDecoder) array(n uint64, depth int) *lua.LTable {
	if d.need(n); n >= maxArrayLength {
		d.vm.abort(errLongArray)
	}
	table := d.CreateTable(int(min(n, 16)), 0)
	for i := range int(n) {
		table.RawSetInt(i+1, d.decode(depth))
	}
	return table
}

func (d *msgpackDecoder) fields(n uint64, depth int) *lua.LTable {
	table := d.CreateTable(0, int(min(n, 16)))
	for range n {
		d.RawSet(table, d.decode(depth), d.decode(depth))
	}
	return table
}
