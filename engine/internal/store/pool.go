package store

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	pageBytes  = 16 << 10
	arenaBytes = 64 * pageBytes
)

// A block is the memory of one page: records of one size, or an index segment.
//
// A pointer to an array would be smaller, but Go checks one for nil by reading
// through it, which here is a cache miss on every use.
type block []byte

// A system is the calls by which a Pool gets memory and gives it back.
type system struct {
	pageBytes int
	allocate  func(size int) ([]byte, error)
	release   func([]byte) // acts on whole pages of the system's
	free      func([]byte)
}

var thisSystem = &system{os.Getpagesize(), mapMemory, releaseMemory, unmapMemory}

// A Pool hands out blocks of memory to tables. It is safe for concurrent use.
//
// The memory comes straight from the system. On the Go heap it would invite as
// much garbage again before a collection, and would go back only slowly, or
// through debug.FreeOSMemory, which holds a core until it is done.
//
// Memory goes back a frame at a time. A frame is one block, or where the system's
// pages are larger, the blocks that share one. Its addresses stay mapped for as long
// as the Pool is reachable, since prefetching reads them with no lock.
type Pool struct {
	// Resident counts the bytes that are backed by memory. Pools may share one.
	Resident *atomic.Int64

	system *system // nil for thisSystem

	mu       sync.Mutex
	frames   int                 // in all
	partial  map[uintptr][]block // the free blocks of frames that are in use, by frame
	resident [][]byte            // frames that are free, and still backed by memory
	released [][]byte            // frames that are free, and cost only address space
}

func (p *Pool) frameBytes() int { return max(pageBytes, cmp.Or(p.system, thisSystem).pageBytes) }

// get returns a block with arbitrary contents.
func (p *Pool) get() block {
	p.mu.Lock()
	defer p.mu.Unlock()
	for frame, free := range p.partial {
		b := pop(&free)
		if p.partial[frame] = free; len(free) == 0 {
			delete(p.partial, frame)
		}
		return b
	}
	frame := p.takeFrame()
	for end := len(frame); end > pageBytes; end -= pageBytes {
		p.putLocked(frame[end-pageBytes : end : end])
	}
	return frame[:pageBytes:pageBytes]
}

func (p *Pool) takeFrame() []byte {
	if len(p.resident) > 0 {
		return pop(&p.resident)
	}
	if len(p.released) == 0 {
		p.grow()
	}
	p.Resident.Add(int64(p.frameBytes()))
	return pop(&p.released)
}

func (p *Pool) grow() {
	system, size := cmp.Or(p.system, thisSystem), p.frameBytes()
	arena, err := system.allocate(arenaBytes)
	if err != nil {
		panic(fmt.Errorf("store: out of memory: %w", err))
	}
	runtime.AddCleanup(p, system.free, arena)
	for end := len(arena); end > 0; end -= size {
		p.released = append(p.released, arena[end-size:end:end])
		p.frames++
	}
}

func (p *Pool) put(b block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.putLocked(b)
}

func (p *Pool) putLocked(b block) {
	size := p.frameBytes()
	if size == pageBytes {
		p.resident = append(p.resident, b)
		return
	}
	at := unsafe.Pointer(&b[0])
	start := unsafe.Add(at, -int(uintptr(at)%uintptr(size))) // an arena starts on a page of the system's
	free := p.partial[uintptr(start)]
	free = append(free, b)
	if len(free)*pageBytes == size {
		delete(p.partial, uintptr(start))
		p.resident = append(p.resident, unsafe.Slice((*byte)(start), size))
		return
	}
	if p.partial == nil {
		p.partial = make(map[uintptr][]block)
	}
	p.partial[uintptr(start)] = free
}

// Release gives one free frame back to the system, and reports whether there
// was one to give.
func (p *Pool) Release() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.resident) == 0 {
		return false
	}
	frame := pop(&p.resident)
	cmp.Or(p.system, thisSystem).release(frame)
	p.Resident.Add(int64(-len(frame)))
	p.released = append(p.released, frame)
	return true
}

// Close gives back all of the pool's memory. Its tables must have been released.
func (p *Pool) Close() {
	for p.Release() {
	}
}

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = (*stack)[:last]
	return top
}
