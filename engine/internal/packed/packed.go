// Package packed provides a map from digests to short byte strings that takes
// only about a quarter more memory than its contents. Go's own map takes two to
// four times as much, and never shrinks.
//
// It uses linear hashing: entries lie end to end in pages of a few hundred
// bytes, and the map grows or shrinks by one page at a time. So every operation
// takes constant time, and a small map is one page that can be stored as it is.
package packed

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"unsafe"
)

// A Key must be uniformly distributed, whatever callers do: it is its own hash.
type Key [10]byte

const (
	// MaxSmallBytes is the most that a Small map holds.
	MaxSmallBytes = 768

	// A larger map keeps the mean length of its pages between these.
	minMeanBytes, maxMeanBytes = 224, 320
	// spareBytes is room for about one more entry.
	spareBytes = 32
	// blockPages is the length of each part of the list of pages, which is in
	// parts so that growing never copies all of it.
	blockPages = 256
)

// A page is entries: each a key, the length of a value as a varint, and the value.
type page []byte

// entry returns the bounds of the value of the entry that starts at p[i].
func (p page) entry(i int) (start, end int) {
	i += len(Key{})
	if length := p[i]; length < 0x80 {
		return i + 1, i + 1 + int(length)
	}
	length, size := binary.Uvarint(p[i:])
	return i + size, i + size + int(length)
}

// A Map maps keys to values that are not empty. The zero value is an empty map.
type Map struct {
	first     page
	rest      [][]page // the other pages, in blocks
	lastPage  int
	bytes     int // the lengths of the pages
	allocated int // their capacities, and those of the blocks
}

// Empty reports whether m has no entries.
func (m *Map) Empty() bool { return m.bytes == 0 }

// Size returns the bytes of memory that m refers to.
func (m *Map) Size() int { return m.allocated + cap(m.rest)*sliceBytes }

const sliceBytes = int(unsafe.Sizeof(page{}))

// Pages returns the number of pages, at least one. A new page is the last, and
// takes entries from another. When the last page goes, another takes its entries.
func (m *Map) Pages() int { return m.lastPage + 1 }

// PageOf returns the number of the page in which a key belongs.
func (m *Map) PageOf(k Key) int {
	mask := uint64(1)<<bits.Len(uint(m.lastPage)) - 1
	i := binary.LittleEndian.Uint64(k[:]) & mask
	if i > uint64(m.lastPage) {
		i &= mask >> 1
	}
	return int(i)
}

func (m *Map) page(i int) *page {
	if i == 0 {
		return &m.first
	}
	return &m.rest[(i-1)/blockPages][(i-1)%blockPages]
}

// Crowded reports whether another entry is likely to make a page grow.
func (m *Map) Crowded(i int) bool {
	p := *m.page(i)
	return cap(p)-len(p) < spareBytes
}

// Entries yields the entries of a page. m must not change meanwhile.
func (m *Map) Entries(i int) iter.Seq2[Key, []byte] {
	return func(yield func(Key, []byte) bool) {
		p := *m.page(i)
		for at := 0; at < len(p); {
			start, end := p.entry(at)
			if !yield(Key(p[at:]), p[start:end]) {
				return
			}
			at = end
		}
	}
}

// A Place is where a key is in a Map, or would go. It is good until the Map next changes.
type Place struct {
	Key  Key
	page *page
	// The entry is page[at:end], and its value page[start:end]. If there is
	// none, all three are the end of the page.
	at, start, end int
}

// Value returns the value at a place, which is empty if there is none.
func (p *Place) Value() []byte { return (*p.page)[p.start:p.end] }

// Find sets place to that of a key.
func (m *Map) Find(k Key, place *Place) {
	place.Key, place.page = k, m.page(m.PageOf(k))
	p, low := *place.page, binary.LittleEndian.Uint64(k[:])
	for at := 0; at < len(p); {
		head := (*[len(Key{}) + 1]byte)(p[at : at+len(Key{})+1])
		if length := head[len(Key{})]; length < 0x80 && binary.LittleEndian.Uint64(head[:]) != low {
			at += len(head) + int(length) // as for nearly every entry, with one check of bounds
			continue
		}
		start, end := p.entry(at)
		if Key(head[:]) == k {
			place.at, place.start, place.end = at, start, end
			return
		}
		at = end
	}
	place.at, place.start, place.end = len(p), len(p), len(p)
}

// Put stores a copy of value under a key. An empty value removes the key.
func (m *Map) Put(k Key, value []byte) {
	var place Place
	m.Find(k, &place)
	m.PutAt(&place, value)
}

// PutAt is Put for a key that has been found.
func (m *Map) PutAt(place *Place, value []byte) {
	p := place.page
	if len(value) == place.end-place.start {
		copy(place.Value(), value)
		return
	}
	m.bytes -= len(*p)
	if place.at < place.end {
		*p = append((*p)[:place.at], (*p)[place.end:]...)
	}
	if len(value) > 0 {
		m.reserve(p, len(Key{})+binary.MaxVarintLen16+len(value))
		*p = append(binary.AppendUvarint(append(*p, place.Key[:]...), uint64(len(value))), value...)
	} else if m.lastPage > 0 {
		m.trim(p)
	}
	m.bytes += len(*p)
	for m.bytes > max(MaxSmallBytes, maxMeanBytes*m.Pages()) {
		m.addPage()
	}
	for m.lastPage > 0 && m.bytes < minMeanBytes*m.Pages() {
		m.removePage()
	}
}

// reserve makes room in a page for more bytes.
func (m *Map) reserve(p *page, more int) {
	if len(*p)+more > cap(*p) {
		m.resize(p, len(*p)+more+spareBytes/2)
	}
}

// trim gives back the room in a page that has much to spare.
func (m *Map) trim(p *page) {
	if cap(*p)-len(*p) > 2*spareBytes+len(*p)/8 {
		m.resize(p, len(*p)+spareBytes/2)
	}
}

func (m *Map) resize(p *page, size int) {
	resized := append(slices.Grow(page(nil), size), *p...) // unlike make, this tells the true capacity
	m.allocated += cap(resized) - cap(*p)
	*p = resized
}

// sibling returns the page that the last one was split from.
func (m *Map) sibling() *page { return m.page(m.lastPage &^ (1 << (bits.Len(uint(m.lastPage)) - 1))) }

func (m *Map) addPage() {
	if m.lastPage%blockPages == 0 {
		m.rest = append(m.rest, nil)
	}
	block := &m.rest[len(m.rest)-1]
	m.allocated -= cap(*block) * sliceBytes
	*block = append(*block, nil)
	m.allocated += cap(*block) * sliceBytes
	m.lastPage++

	from, to := m.sibling(), m.page(m.lastPage)
	all := *from
	m.reserve(to, len(all)/2)
	*from = all[:0]
	for at := 0; at < len(all); {
		_, end := all.entry(at)
		p := m.page(m.PageOf(Key(all[at:])))
		m.reserve(p, end-at)
		*p, at = append(*p, all[at:end]...), end
	}
	m.trim(from)
	m.trim(to)
}

func (m *Map) removePage() {
	from, to := m.page(m.lastPage), m.sibling()
	m.reserve(to, len(*from))
	*to = append(*to, *from...)
	m.allocated -= cap(*from)
	*from = nil

	m.lastPage--
	block := &m.rest[len(m.rest)-1]
	if *block = (*block)[:len(*block)-1]; len(*block) == 0 {
		m.allocated -= cap(*block) * sliceBytes
		m.rest = slices.Delete(m.rest, len(m.rest)-1, len(m.rest))
	}
}

// Small reports whether m is one page, of at most MaxSmallBytes.
func (m *Map) Small() bool { return m.lastPage == 0 }

// First returns the value that has been in a Small map the longest at its present length, if any.
func (m *Map) First() []byte {
	if m.Empty() {
		return nil
	}
	start, end := m.first.entry(0)
	return m.first[start:end]
}

// Bytes returns the entries of a Small map. They are good until it next changes.
func (m *Map) Bytes() []byte { return m.first }

// SetBytes replaces the entries of m with a copy of what Bytes returned.
func (m *Map) SetBytes(b []byte) {
	m.first = append(m.first[:0], b...)
	m.rest, m.lastPage, m.bytes, m.allocated = nil, 0, len(b), cap(m.first)
}
