package script

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

var tableFunctions = map[string]function{
	"insert": tableInsert, "remove": tableRemove, "concat": tableConcat, "sort": tableSort, "maxn": tableMaxN,
	"getn": func(s state) int { return s.returnNumber(float64(s.table().Len())) },
}

func tableInsert(s state) int {
	table := s.willWrite(s.table())
	end := table.Len() + 1
	at := end
	switch {
	case end == maxArrayLength:
		s.vm.abort(errLongArray)
	case s.GetTop() == 3:
		at = s.integer(2)
	case s.GetTop() != 2:
		return s.fail("wrong number of arguments to 'insert'")
	}
	s.vm.work(4 * max(0, end-at))
	for i := end; i > max(at, 0); i-- {
		table.RawSetInt(i, element(table, i-1))
	}
	table.RawSetInt(at, s.Get(-1))
	return 0
}

func tableRemove(s state) int {
	table := s.willWrite(s.table())
	last := table.Len()
	at := s.integerOr(2, last)
	if at < 1 || at > last {
		return 0
	}
	s.vm.work(last - at)
	return s.returns(table.Remove(at))
}

func tableConcat(s state) int {
	table, separator := s.table(), ""
	if s.Get(2) != lua.LNil {
		separator = s.text(2)
	}
	out := s.newText()
	for i, last := s.integerOr(3, 1), s.integerOr(4, table.Len()); i <= last; i++ {
		part := element(table, i)
		if !out.addValue(part) {
			return s.fail("invalid value (%s) at index %d in table for 'concat'", part.Type(), i)
		}
		if i < last {
			out.add(separator)
		}
	}
	return s.returns(out.finish())
}

func tableSort(s state) int {
	table, before := s.willWrite(s.table()), s.Get(2)
	elements := make([]lua.LValue, table.Len())
	for i := range elements {
		elements[i] = table.RawGetInt(i + 1)
	}
	sort.Slice(elements, func(i, j int) bool {
		s.vm.work(16)
		if before == lua.LNil {
			return s.LessThan(elements[i], elements[j])
		}
		return lua.LVAsBool(s.call(before, elements[i], elements[j]))
	})
	for i, e := range elements {
		table.RawSetInt(i+1, e)
	}
	return 0
}

func tableMaxN(s state) int {
	var most lua.LNumber
	for key := range pairs(s.table()) {
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	}
	return s.returns(most)
}
