package command

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAResetIsLoggedOnlyIfItLiftsABan(t *testing.T) {
	f := newTeams(t, "user ops on >p ~* +@all")
	ops := f.login("ops")
	for _, length := range []string{"1h", "FOREVER"} {
		ops.do("RL.BAN k " + length)
		f.log.Reset()
		ops.do("RL.RESET k")
		assert.Contains(t, f.log.String(), `msg=audit command=rl.reset user=ops client="a test" db=0 key=k`, length)
	}

	f.log.Reset()
	ops.do("RL.FIXED k 1 1h", "RL.RESET k", "RL.RESET missing")
	assert.Empty(t, f.log.String())
}
