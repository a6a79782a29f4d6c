package interop

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resptest"
)

// sharedUsers is an rlserver and a Redis that read one ACL file.
type sharedUsers struct {
	t              *testing.T
	path, protocol string
	ours, theirs   *server
	admin          pair
}

const adminUser = "user default on nopass ~* &* +@all\n"

func withSharedUsers(t *testing.T, test func(*testing.T, *sharedUsers)) {
	t.Helper()
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			s := &sharedUsers{t: t, path: filepath.Join(t.TempDir(), "users.acl"), protocol: protocol}
			require.NoError(t, os.WriteFile(s.path, []byte(adminUser), 0o600))
			s.ours, s.theirs = start(t, rlserver, "--aclfile", s.path), start(t, "redis-server", "--save", "", "--aclfile", s.path)
			s.admin = s.dial()
			test(t, s)
		})
	}
}

func (s *sharedUsers) dial() pair {
	p := pair{s.ours.dial(), s.theirs.dial()}
	p.call("HELLO", s.protocol)
	return p
}

// load gives both servers some users, and reports whether they took them.
func (s *sharedUsers) load(users string) bool {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(s.path, []byte(adminUser+users), 0o600))
	ours, theirs := s.admin.call("ACL", "LOAD")
	require.Equal(s.t, string(theirs.Kind), string(ours.Kind), "%s\nrlserver: %v\n   Redis: %v", users, ours, theirs)
	return theirs.Kind != '-'
}

// agree sends each line to both servers, and wants the same replies.
func (p pair) agree(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		words := strings.Fields(line)
		ours, theirs := p.call(words...)
		assert.Equal(t, normal(words, theirs).String(), normal(words, ours).String(), line)
	}
}

func randomRules(s stream) string {
	rules := strings.Fields(`allcommands +@read +@write +@fast +@slow +@string +@hash +@keyspace +@scripting +@connection
		-@read -@write -@slow -@set -@sortedset -@list -@dangerous -@pubsub -@admin -@stream
		+get -get +SET -set -del -eval +client -client +client|getname -client|setname -script|load -command +command|getkeys -xadd
		~s* ~s1 ~h? ~[zl]* ~*1 ~*2 ~e[^1] ~none %R~s* %W~s* %R~z* %W~e* %RW~l2 %R~*2 %W~*2 %W~?? resetkeys
		&a &[bc] &1* resetchannels >q >r <q resetpass off on`)
	chosen := []string{"+@all"}[:min(1, s.IntN(4))]
	for range 5 + s.IntN(20) {
		chosen = append(chosen, pick(s, rules))
	}
	return strings.Join(chosen, " ") + " on >p +@transaction"
}

func TestRandomUsersGetTheSameReplies(t *testing.T) {
	withSharedUsers(t, func(t *testing.T, servers *sharedUsers) {
		denied, ran := 0, 0
		for seed := range 5 * *seeds {
			s := stream{rand.New(rand.NewPCG(seed, 1))}
			rules := randomRules(s)
			if !servers.load("user u " + rules) {
				continue
			}
			servers.admin.agree(t, "ACL LIST", "ACL GETUSER u", "FLUSHALL", "SCRIPT FLUSH")
			user := servers.dial()
			user.agree(t, "AUTH u p")
			var queued [][]string
			for range 500 {
				words := s.next()
				name := strings.ToUpper(words[0])
				// Here rlserver keeps a user from others' keys and scripts, and Redis does not.
				if name == "KEYS" || name == "SCAN" || name == "SCRIPT" && len(words) > 1 && strings.EqualFold(words[1], "FLUSH") {
					continue
				}
				if len(queued) > 3 {
					words, name = []string{"EXEC"}, "EXEC"
				}
				ours, theirs := user.call(words...)
				require.True(t, same(words, ours, theirs, queued), "%s\n%q, after %q\nrlserver: %.900v\n   Redis: %.900v", rules, words, queued, ours, theirs)
				switch {
				case theirs.Text == "QUEUED":
					queued = append(queued, words)
				case name == "EXEC", name == "DISCARD" && len(words) == 1:
					queued = nil
				case strings.HasPrefix(theirs.Text, "NOPERM"):
					denied++
				case theirs.Kind != '-':
					ran++
				}
			}
		}
		assert.Greater(t, min(denied, ran), 100*int(*seeds), "%d calls were denied and %d ran", denied, ran)
	})
}

func TestUsersConversationsGetTheSameReplies(t *testing.T) {
	withSharedUsers(t, func(t *testing.T, s *sharedUsers) {
		require.True(t, s.load("user u on >p >q ~a:* %R~r:* &news +@all -del -client|id\nuser off off >p\nuser bare on >p"))
		s.admin.agree(t, "ACL USERS", "ACL WHOAMI", "ACL GETUSER nobody", "ACL CAT nothing", "ACL DRYRUN u GET a:1", "ACL DRYRUN u SET r:1 1",
			"ACL DRYRUN u DEL a:1", "ACL DRYRUN u PUBLISH b 1", "ACL DRYRUN u GET", "ACL DRYRUN u NOTHING", "ACL DRYRUN nobody PING")
		u, bare, listener := s.dial(), s.dial(), s.dial()
		bare.agree(t, "AUTH bare p", "PING", "ACL WHOAMI", "MULTI", "EXEC", "GET", "NOTHING", "RESET", "ACL WHOAMI", "AUTH bare p")
		listener.agree(t, "AUTH u p", "SUBSCRIBE news other", "SUBSCRIBE news")
		u.agree(t, "AUTH off p", "AUTH u wrong", "HELLO 3 AUTH u wrong", "AUTH u q", "ACL WHOAMI", "CLIENT ID", "PUBLISH other 1",
			"EVAL return(redis.pcall('GET','b')) 0", "EVAL return(redis.pcall('DEL','a:1')) 0", "EVAL return(redis.pcall('PUBLISH','b',1)) 0",
			"EVAL return(redis.acl_check_cmd('GET','r:1')) 0", "EVAL return(redis.acl_check_cmd('SET','r:1',1)) 0",
			"EVAL return(redis.acl_check_cmd('NOTHING')) 0", "EVAL return(redis.acl_check_cmd('GET')) 0", "EVAL return(redis.acl_check_cmd()) 0",
			"MULTI", "INCR a:2", "GET a:2", "PUBLISH news 1")

		// No queued key is taken away here: rlserver checks keys again at EXEC, and Redis 8.8 does not.
		require.True(t, s.load("user u off >new ~a:2 +@all -get"))
		u.agree(t, "EXEC", "INCR a:2", "INCR a:1")
		for _, c := range []*resptest.Client{bare.ours, bare.theirs, listener.ours, listener.theirs} {
			c.RequireClosed()
		}

		for _, bad := range []string{"user u +nothing", "user u -@nothing", "user u ~* ~a", "user u #12", "user u <p", "user u %~a", "user u\nuser u", "u on"} {
			assert.False(t, s.load(bad))
		}
		u.agree(t, "INCR a:2")
	})
}

func TestCommandsAreInTheCategoriesThatRedisHasThemIn(t *testing.T) {
	withSharedUsers(t, func(t *testing.T, s *sharedUsers) {
		ours, theirs := s.admin.call("COMMAND")
		our, their := categoriesByCommand(ours), categoriesByCommand(theirs)
		for name, categories := range our {
			if !strings.Contains(name, ".") {
				assert.Equal(t, their[name], categories, name)
			}
		}
		assert.Contains(t, our, "client|list")

		ours, theirs = s.admin.call("ACL", "CAT")
		assert.Equal(t, append(texts(theirs), "ratelimit"), texts(ours))
		for _, category := range texts(theirs) {
			ours, theirs := s.admin.call("ACL", "CAT", category)
			assert.ElementsMatch(t,
				slices.DeleteFunc(texts(theirs), func(name string) bool { return our[name] == nil }),
				slices.DeleteFunc(texts(ours), func(name string) bool { return their[name] == nil }), category)
		}

		var users strings.Builder
		for name := range their {
			fmt.Fprintf(&users, "user may-%s +%s\n", name, name)
		}
		assert.True(t, s.load(users.String()), "a file may name any of Redis's commands")
	})
}

func texts(r resptest.Reply) (list []string) {
	for _, item := range r.Items {
		list = append(list, item.Text)
	}
	return list
}

// categoriesByCommand reads the reply to COMMAND, with its subcommands.
func categoriesByCommand(commands resptest.Reply) map[string][]string {
	byName := make(map[string][]string)
	for _, cmd := range commands.Items {
		for _, entry := range append(cmd.Items[9].Items, cmd) {
			byName[entry.Items[0].Text] = texts(entry.Items[6])
		}
	}
	return byName
}
