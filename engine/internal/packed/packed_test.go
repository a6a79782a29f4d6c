package packed

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMapMatchesGosOwnAsItGrowsAndShrinks(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng, keys := rand.New(source), make([]Key, 10_000)
	for i := range keys {
		_, _ = source.Read(keys[i][:]) // it never fails
	}
	var m Map
	want := map[Key]string{}
	for _, putsInTen := range []int{9, 1, 6, 0} {
		for _, i := range append(rng.Perm(len(keys)), rng.Perm(len(keys))...) {
			k := keys[i]
			var place Place
			m.Find(k, &place)
			require.Equal(t, want[k], string(place.Value()))
			var value []byte
			if delete(want, k); rng.IntN(10) < putsInTen {
				value = make([]byte, 1+rng.IntN(1+rng.IntN(200)))
				_, _ = source.Read(value)
				want[k] = string(value)
			}
			m.PutAt(&place, value)
		}

		got, size := map[Key]string{}, cap(m.rest)*sliceBytes
		for page := range m.Pages() {
			size += cap(*m.page(page))
			for k, value := range m.Entries(page) {
				got[k] = string(value)
			}
		}
		for _, block := range m.rest {
			size += cap(block) * sliceBytes
		}
		require.Equal(t, want, got)
		require.Equal(t, size, m.Size())
	}
	require.True(t, m.Empty() && m.Small())
}
