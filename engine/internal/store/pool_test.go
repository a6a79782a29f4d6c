package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// systemWithPages acts as Linux does: it refuses to release from an address
// inside a page, and rounds a length up.
func systemWithPages(size int) *system {
	past := func(b []byte) int { return int(uintptr(unsafe.Pointer(&b[0])) % uintptr(size)) }
	return &system{
		pageBytes: size,
		allocate: func(n int) ([]byte, error) {
			b := make([]byte, n+size)
			return b[size-past(b):][:n], nil
		},
		release: func(b []byte) {
			if past(b) == 0 {
				clear(unsafe.Slice(&b[0], (len(b)+size-1)/size*size))
			}
		},
		free: func([]byte) {},
	}
}

func TestFreeingABlockTouchesNoOtherWhateverTheSystemsPages(t *testing.T) {
	for _, size := range []int{4 << 10, 16 << 10, 64 << 10, 256 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			pool, rng := Pool{Resident: new(atomic.Int64), system: systemWithPages(size)}, rand.New(rand.NewPCG(1, 1))
			var live []block
			free := func(i int) {
				require.Equal(t, pageBytes, bytes.Count(live[i], []byte{1}), "a block in use was changed")
				clear(live[i])
				pool.put(live[i])
				live = slices.Delete(live, i, i+1)
				pool.Release()
			}
			for range 2000 {
				if len(live) > 0 && rng.IntN(9) < 4 {
					free(rng.IntN(len(live)))
					continue
				}
				b := pool.get()
				require.Zero(t, b[0], "a block was handed out twice")
				copy(b, bytes.Repeat([]byte{1}, pageBytes))
				live = append(live, b)
			}
			for len(live) > 0 {
				free(rng.IntN(len(live)))
			}
			assert.Zero(t, pool.Resident.Load(), "all of the memory goes back")
		})
	}
}
