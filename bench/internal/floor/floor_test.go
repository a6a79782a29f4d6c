//go:build linux

package floor

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWholeCommandsAreCounted(t *testing.T) {
	const command = "*2\r\n$3\r\nGET\r\n$12\r\n*1\r\n$2\r\nab\r\n\r\n" // its key looks like a command
	stream := []byte(command + command + command)
	for end := range len(stream) + 1 {
		commands, rest := countCommands(stream[:end])
		assert.Equal(t, end/len(command), commands, "%q", stream[:end])
		assert.Equal(t, command[:end%len(command)], string(rest))
	}
}
