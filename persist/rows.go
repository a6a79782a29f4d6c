package persist

import (
	"encoding/binary"
	"fmt"

	"rlserver/internal/datadir"
)

// Format is the version of what is stored: these rows, and the engine's chunks in them.
const Format = 2

var kind = datadir.Kind{Database: datadir.OfSingle, Format: Format, MemTableBytes: 2 << 20}

var (
	beforeRows = []byte("p")
	afterRows  = []byte("q")
)

// rowBytes bounds a row. Pebble makes several copies of each, as garbage, and one chunk can
// hold a value of any size.
const rowBytes = 64 << 10

// An ending is what ends with a row.
type ending byte

const (
	endsChunk ending = iota
	endsChangeSet
	endsNothing // the next row has more of its chunk
)

func rowKey(number uint64, ends ending) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{'p'}, number), byte(ends))
}

// firstKey returns a key that is before the row with a number, and after all earlier ones.
func firstKey(number uint64) []byte { return rowKey(number, 0) }

func parseRowKey(key []byte) (number uint64, ends ending, err error) {
	if len(key) != len(firstKey(0)) {
		return 0, 0, fmt.Errorf("it has a row named %q", key)
	}
	return binary.BigEndian.Uint64(key[1:]), ending(key[len(key)-1]), nil
}
