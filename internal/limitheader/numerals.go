package limitheader

import (
	"strconv"
	"sync/atomic"
)

// numerals caches the header values of recent numbers. Responses repeat the same
// limit and the same few reset times, and formatting them is a good part of what
// the middleware costs. See BenchmarkAdmitted in httplimit.
//
// The zero value is ready, and safe for concurrent use.
type numerals [256]atomic.Pointer[numeral]

type numeral struct {
	n    int64
	text [1]string
}

// values returns n as a header's values. Responses share the slice. Its capacity
// is one, so Header.Add copies it, and Header.Set replaces it.
func (ns *numerals) values(n int64) []string {
	slot := &ns[uint64(n)%uint64(len(ns))]
	known := slot.Load()
	if known == nil || known.n != n {
		known = &numeral{n, [1]string{strconv.FormatInt(n, 10)}}
		slot.Store(known)
	}
	return known.text[:]
}

// smallCounts extends strconv's table, which ends at 99, to the size of most limits.
var smallCounts = func() (texts [1000]string) {
	for n := range texts {
		texts[n] = strconv.Itoa(n)
	}
	return texts
}()

// formatCount formats a number that changes too often to be worth caching.
func formatCount(n int64) string {
	if 0 <= n && n < int64(len(smallCounts)) {
		return smallCounts[n]
	}
	return strconv.FormatInt(n, 10)
}
