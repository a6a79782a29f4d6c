package cluster

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/rewrite"
)

// Leaders write change sets, and are lost at random points. Wherever a snapshot then
// divides the log, exactly the change sets that were written to their end come back.
func TestAChangeSetTakesEffectWholeOrNotAtAll(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng, logs := rand.New(source), raft.NewInmemStore()
	var want [][]byte
	var index uint64
	w := entryWriter{term: 1}
	for _, size := range slices.Repeat([]int{1, maxEntryBytes, maxEntryBytes + 1, 0, 2*maxEntryBytes + 7}, 3) {
		changeSet := make([]byte, size)
		_, _ = source.Read(changeSet)
		w.begin(rewrite.Step{})
		for chunk := range slices.Chunk(changeSet, 300<<10) {
			w.write(chunk)
		}
		entries := w.end(rewrite.Step{})
		lostAt := len(entries)
		if lostAt > 1 && rng.IntN(2) == 0 {
			lostAt = 1 + rng.IntN(lostAt-1)
		} else if size > 0 {
			want = append(want, changeSet)
		}
		for i, data := range entries {
			require.LessOrEqual(t, len(data), entryHeaderBytes+maxEntryBytes)
			if i == lostAt { // the rest are appended in a later term, and so are void
				w.term++
			}
			index++
			require.NoError(t, logs.StoreLog(&raft.Log{Index: index, Term: w.term, Data: data}))
		}
	}
	require.Greater(t, w.term, uint64(1))

	r := &replica{logs: logs, snapshots: raft.NewInmemSnapshotStore(), machine: new(machine)}
	for cut := uint64(1); cut <= index; cut++ {
		// An InmemSnapshotStore forgets its snapshot as soon as it starts another.
		next := raft.NewInmemSnapshotStore()
		sink, err := next.Create(1, cut, 1, raft.Configuration{}, 0, nil)
		require.NoError(t, err)
		require.NoError(t, snapshot{r, 0, cut}.Persist(sink))
		r.snapshots = next
		require.NoError(t, logs.DeleteRange(cut, cut))

		var changeSets assembler
		got := 0
		require.NoError(t, r.readEntries(0, index, func(e entry) error {
			return changeSets.add(e, func(changeSet []byte) error {
				require.True(t, bytes.Equal(want[got], changeSet), "change set %d, with a snapshot at %d", got, cut)
				got++
				return nil
			})
		}))
		require.Equal(t, len(want), got)
	}
}

func TestASmallEntryTakesOneAllocation(t *testing.T) {
	w, changes := entryWriter{term: 1}, make([]byte, 4<<10)
	assert.Equal(t, 1, int(testing.AllocsPerRun(100, func() {
		w.begin(rewrite.Step{})
		w.write(changes)
		w.end(rewrite.Step{})
	})))
}
