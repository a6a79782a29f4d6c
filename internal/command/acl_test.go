package command

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/acl"
)

const (
	noKey  = "-NOPERM No permissions to access a key"
	admin  = "user default on nopass ~* &* +@all\n"
	teamA  = "user a on >p ~a:* &a:* +@all"
	allows = `^\*5 :1 `
)

// A teams is a fixture with an ACL file, in which the default user may do anything.
type teams struct {
	*fixture
	path string
}

func newTeams(t *testing.T, users string) teams {
	t.Helper()
	path := filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(path, []byte(admin+users), 0o600))
	return teams{newFixture(t, func(c *Config) {
		_, err := c.Users.Open(path)
		require.NoError(t, err)
	}), path}
}

func (f teams) reload(users string) {
	require.NoError(f.t, os.WriteFile(f.path, []byte(admin+users), 0o600))
	require.Equal(f.t, []string{"+OK"}, f.connect().do("ACL LOAD"))
}

func (f teams) login(name string) *testClient {
	c := f.connect()
	require.Equal(f.t, []string{"+OK"}, c.do("AUTH "+name+" p"))
	return c
}

func (c *testClient) one(line string) string { return strings.Join(c.do(line), "") }

func TestEveryCommandHasItsPlaceInTheACLCatalog(t *testing.T) {
	for _, cmd := range newCommandTable().withSubcommands() {
		assert.NotSame(t, acl.Unlisted, cmd.acl, "add %v to internal/acl/commands.txt", cmd)
	}
}

// sampleCall returns words that a command's arity accepts, with arg for each argument.
func sampleCall(cmd *command, arg string) string {
	words := strings.Split(cmd.String(), "|")
	if cmd.keys.counted {
		words = append(words, "1", "1", "1")[:cmd.keys.first]
		words = append(words, arg)
	}
	for !cmd.accepts(len(words)) {
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

func TestNoCommandRunsWithoutPermission(t *testing.T) {
	f := newTeams(t, teamA+"\nuser none on >p ~* &*")
	a, none := f.login("a"), f.login("none")
	for _, cmd := range f.table.withSubcommands() {
		if cmd.flags&beforeAuth != 0 || cmd.subcommands != nil {
			continue
		}
		assert.Contains(t, none.one(sampleCall(cmd, "a:1")), fmt.Sprintf("NOPERM User none has no permissions to run the '%v' command", cmd))
		if cmd.keys.first != 0 {
			assert.Equal(t, noKey, a.one(sampleCall(cmd, "b:1")), cmd)
		}
	}
}

func TestEveryKeyOfACallIsChecked(t *testing.T) {
	a := newTeams(t, teamA+" %R~r:* %W~w:*").login("a")
	for _, line := range []string{
		"RL.ALL a:1 SLIDING 5 1m AND b:1 FIXED 5 1m", "RL.CHECK a:1 PLAN p AND a:2 and b:1", "RL.FINISH a:1 AND b:1 ID t",
		"DEL a:1 b:1", "MSET a:1 1 b:1 1", "RENAME a:1 b:1", "RENAME r:1 a:1", "SUNIONSTORE a:1 w:1", "ZUNION 2 a:1 b:1", "WATCH a:1 b:1",
		"RL.SLIDING r:1 5 1m", "RL.SLIDING w:1 5 1m", "RL.INFO w:1", "RL.RESET r:1", "RL.BAN r:1 1m", "SET w:1 1 nx get",
	} {
		assert.Equal(t, noKey, a.one(line), line)
	}
	assert.Equal(t, []string{"+OK", ":1", "*0", ":1"}, a.do("SET w:1 get", "EXISTS w:1", "RL.INFO r:1", "DBSIZE"))
}

func TestCallsInARowOnOneKeyAreEachChecked(t *testing.T) {
	c := newTeams(t, "user a on >p ~* +rl.sliding").login("a")
	for _, line := range []string{"RL.SLIDING k 5 1m", "RL.SLIDING k 5 1m", "RL.FIXED k 5 1m"} {
		c.session.Add(bytes.Fields([]byte(line)))
	}
	require.NoError(t, c.session.Run(c.session.ctx.now))
	replies := c.do()
	assert.Regexp(t, allows, replies[1])
	assert.Contains(t, replies[2], "NOPERM")
}

func TestOneTeamCannotWipeWhatAllShare(t *testing.T) {
	f := newTeams(t, teamA+"\nuser ops on >p %W~* +@all")
	a, ops := f.login("a"), f.login("ops")
	for _, line := range []string{"FLUSHALL", "FLUSHDB ASYNC", "SCRIPT FLUSH"} {
		assert.Equal(t, noKey, a.one(line), line)
		assert.Equal(t, "+OK", ops.one(line), line)
	}
	assert.Contains(t, a.one("EVAL return(redis.call('FLUSHALL')) 0"), "ACL failure in script")
}

func TestListsShowAUserOnlyItsOwnKeys(t *testing.T) {
	f := newTeams(t, teamA+" %W~w:*")
	for _, key := range []string{"a:1", "b:1", "b:1", "w:1", "w:1"} {
		f.connect().do("RL.FIXED "+key+" 1 1m", "RL.FIXED "+key+" 1 1m")
	}
	assert.Equal(t, []string{"*1 $3 a:1", "*2 $1 0 *1 $3 a:1", "*2 $3 a:1 :1", "*1 $3 a:1"},
		f.login("a").do("KEYS *", "SCAN 0 COUNT 1000000", "RL.TOP 1", "EVAL return(redis.call('KEYS','*')) 0"))
	assert.Equal(t, "*2 $3 b:1 :3", f.connect().one("RL.TOP 1"))
}

func TestAScriptHasOnlyItsUsersPermissions(t *testing.T) {
	a := newTeams(t, teamA+" -del").login("a")
	for source, want := range map[string]string{
		"return(redis.call('INCR','a:1'))":        "^:1$",
		"return(redis.pcall('INCR','b:1'))":       "^-ERR ACL failure in script: No permissions to access a key$",
		"return(redis.call('DEL','a:1'))":         "^-ERR ACL failure in script: User a has no permissions to run the 'del' command",
		"return(redis.call('PUBLISH','b:1','x'))": "^-ERR ACL failure in script: No permissions to access a channel",
	} {
		assert.Regexp(t, want, a.one("EVAL "+source+" 0"))
	}
}

func TestATransactionIsCheckedWhenQueuedAndWhenRun(t *testing.T) {
	f := newTeams(t, teamA)
	a := f.login("a")
	assert.Equal(t, []string{"+OK", "+QUEUED", noKey, "-EXECABORT Transaction discarded because of previous errors.", ":0"},
		a.do("MULTI", "INCR a:1", "INCR b:1", "EXEC", "EXISTS a:1"))

	a.do("MULTI", "INCR a:1", "INCR a:2")
	f.reload("user a on >p ~a:2 +@all")
	assert.Regexp(t, `^\*2 -NOPERM ACLs rules changed .* no permission to touch the specified keys :1$`, a.one("EXEC"))
	assert.Equal(t, ":0", f.connect().one("EXISTS a:1"))
}

func TestAReloadAppliesToOpenConnections(t *testing.T) {
	f := newTeams(t, teamA)
	a := f.login("a")
	f.reload("user a on >other ~b:* +@all")
	assert.Equal(t, []string{noKey, ":1"}, a.do("INCR a:1", "INCR b:1"))
	assert.Regexp(t, "^-WRONGPASS", a.one("AUTH a p"))
	assert.Contains(t, a.one("CLIENT INFO"), " user=a ")
	assert.Equal(t, []string{"+RESET", "$7 default"}, a.do("RESET", "ACL WHOAMI"))
}

func TestWhatChangesOthersLimitsIsLoggedWithItsUser(t *testing.T) {
	f := newTeams(t, "user ops on >p ~* +@all")
	ops := f.login("ops")
	for line, want := range map[string]string{
		"RL.BAN k 1h":                          `command=rl.ban user=ops client="a test" db=0 key=k args=1h`,
		"RL.UNBAN k":                           `command=rl.unban user=ops client="a test" db=0 key=k`,
		"RL.ASSIGN k NONE":                     "command=rl.assign user=ops",
		"RL.OVERRIDE k 5/hour FOR 1h":          `key=k args="5/hour FOR 1h"`,
		"FLUSHDB":                              "command=flushdb user=ops",
		"SCRIPT FLUSH":                         "command=script|flush user=ops",
		"EVAL redis.call('RL.BAN','s','1h') 0": `command=rl.ban user=ops client="a test" db=0 key=s`,
		"MULTI\nFLUSHALL\nEXEC":                "command=flushall user=ops",
	} {
		f.log.Reset()
		ops.do(strings.Split(line, "\n")...)
		assert.Contains(t, f.log.String(), want, line)
		assert.Equal(t, 1, strings.Count(f.log.String(), "msg=audit"), line)
	}

	f.log.Reset()
	ops.do("RL.BAN k soon", "FLUSHALL NOW", "EVAL redis.call('RL.BAN','s','1h');while(true)do(math.abs)(1)end 0")
	assert.NotContains(t, f.log.String(), "audit", "none of those changed anything")
}

func TestAScriptCanNeitherFloodTheLogNorForgeALine(t *testing.T) {
	f := newTeams(t, teamA)
	a := f.login("a")
	for range 2 * scriptLogLines {
		a.do(`EVAL redis.log(redis.LOG_WARNING,'x\nmsg=audit') 0`)
	}
	assert.Equal(t, scriptLogLines, strings.Count(f.log.String(), `message="x\nmsg=audit" user=a`))
	assert.Equal(t, scriptLogLines, strings.Count(f.log.String(), "\n"))
}

func TestATransferCannotBorrowAnothersTicketToStayOutOfTheLog(t *testing.T) {
	f := newTeams(t, "user ops on >p ~* +@all")
	ops := f.login("ops")
	ticket := func(c *testClient, line string) string { return strings.Fields(c.one(line))[2] }
	assert.Equal(t, "+OK", ops.one("RL.IMPORT END "+ticket(ops, "RL.IMPORT BEGIN")))
	assert.Contains(t, f.log.String(), "command=rl.import|begin user=ops")
	for _, borrowed := range []string{ticket(ops, "RL.EXPORT BEGIN"), ticket(f.connect(), "RL.IMPORT BEGIN")} {
		assert.Equal(t, "-ERR invalid ticket", ops.one("RL.IMPORT END "+borrowed))
	}
}

func TestWithNoFileKeysStayOutOfTheLog(t *testing.T) {
	f := newFixture(t)
	f.connect().do("RL.BAN ada@example.com 1h", "FLUSHALL")
	assert.NotContains(t, f.log.String(), "ada@")
	assert.Contains(t, f.log.String(), "command=flushall user=default")
}

func TestADenialIsLoggedOnce(t *testing.T) {
	f := newTeams(t, teamA)
	f.login("a").do("RL.SLIDING b:1 5 1m", "RL.SLIDING b:2 5 1m")
	assert.Contains(t, f.log.String(), "user=a command=rl.sliding key=b:1")
	assert.Equal(t, 1, strings.Count(f.log.String(), "\n"))
	assert.Equal(t, acl.Refusals{Keys: 2}, f.config.Users.Refusals())
}

func TestCheckingADecisionAllocatesNothing(t *testing.T) {
	c := newTeams(t, "user a on >p ~b:* ~a:*:[0-9] +@ratelimit").login("a")
	args := bytes.Fields([]byte("RL.FIXED a:b:1 1000 1m"))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		c.received = c.received[:0]
		c.session.Add(args)
		_, _ = c.session.Run(c.session.ctx.now), c.session.Flush()
	}))
	assert.Regexp(t, allows, c.do()[0])
}
