package acl

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/logging"
)

// A fixture is Users with a file and a log.
type fixture struct {
	*Users
	t      *testing.T
	path   string
	logged bytes.Buffer
}

func newFixture(t *testing.T, password string) *fixture {
	t.Helper()
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "users.acl")}
	f.Users = WithPassword(password, slog.New(slog.NewTextHandler(&f.logged, nil)))
	return f
}

func openUsers(t *testing.T, text string) *fixture {
	t.Helper()
	f := newFixture(t, "")
	require.NoError(t, f.load(text))
	return f
}

func (f *fixture) load(text string) error {
	require.NoError(f.t, os.WriteFile(f.path, []byte(text), 0o600))
	if f.HasFile() {
		return f.Reload()
	}
	_, err := f.Open(f.path)
	return err
}

func nameOf(user *User, err error) string {
	if err != nil {
		return ""
	}
	return user.Name()
}

func TestWhoMayLogIn(t *testing.T) {
	f := openUsers(t, "user a on >one #"+hashOfP+"\nuser off off >one\nuser open on nopass\nuser none on")
	for credentials, want := range map[string]string{
		"a one": "a", "a p": "a", "a two": "", "a ": "", "A one": "", "a " + hashOfP: "",
		"off one": "", "open anything": "open", "none ": "", "nobody one": "", " one": "",
	} {
		name, password, _ := strings.Cut(credentials, " ")
		assert.Equal(t, want, nameOf(f.Login(name, password, "a test")), credentials)
	}
}

func TestWhoseATokenIs(t *testing.T) {
	for file, tokens := range map[string]map[string]string{
		"user a on >x:y\nuser default on >p >a:b >c:d": {
			"p": "default", "default:p": "default", "a:b": "default", "c:d": "default", "a:x:y": "a",
			"a:p": "", "x:y": "", "a": "", "": "", ":p": "",
		},
		"user a on >p\nuser default on nopass": {"a:p": "a", "a:wrong": "", "anything": "default", "any:thing": "default"},
		"user a on nopass":                     {"a:": "a", "a": "", "p": ""},
	} {
		f := openUsers(t, file)
		for token, want := range tokens {
			assert.Equal(t, want, nameOf(f.LoginToken(token, "a test")), "%q in %q", token, file)
		}
		assert.NotContains(t, f.logged.String(), "user=x", "half of a password")
	}
}

func TestAFileWithNoDefaultUserDoesNotLeaveTheServerOpen(t *testing.T) {
	f := openUsers(t, "user a on >p")
	assert.Nil(t, f.Anonymous())
	assert.True(t, f.Guarded())
	assert.Empty(t, nameOf(f.Login(DefaultUser, "", "a test")))
}

func TestTheServersPasswordIsTheDefaultUsers(t *testing.T) {
	f := newFixture(t, "with a space")
	require.NoError(t, f.load("user a on >p"))
	user, err := f.Login("", "with a space", "a test")
	require.NoError(t, err)
	assert.True(t, user.Unrestricted())
	assert.Nil(t, f.Anonymous())
	assert.ErrorContains(t, f.load("user default on >p"), "keep one of them")

	f.SetPasswords([]string{"new", "newer"})
	assert.Empty(t, nameOf(f.Login("", "with a space", "a test")))
	assert.Equal(t, "default", nameOf(f.Login("", "newer", "a test")))
	assert.Equal(t, "a", nameOf(f.Login("a", "p", "a test")))
}

func TestAReloadReplacesOnlyWhatChanged(t *testing.T) {
	f, changes := openUsers(t, "user same on\nuser changed on\nuser gone on"), 0
	f.OnChange(func() { changes++ })
	same, changed, gone := f.Find("same"), f.Find("changed"), f.Find("gone")

	assert.ErrorContains(t, f.load("user same on\nuser changed (+get)"), "users.acl: line 2")
	assert.Same(t, gone, gone.Current())
	assert.Zero(t, changes)

	require.NoError(t, f.load("user same on\nuser changed on +get\nuser new on"))
	assert.Same(t, same, same.Current())
	assert.Equal(t, "-@all +get", changed.Current().CommandRules())
	assert.Nil(t, gone.Current())
	assert.Equal(t, 1, changes)
	assert.Contains(t, f.logged.String(), "added=[new] changed=[changed] removed=[gone]")

	require.NoError(t, f.load("user gone on"))
	assert.Nil(t, gone.Current(), "whoever has the name now is somebody else")
}

func TestAReloadCannotOpenAServerThatStrangersCanReach(t *testing.T) {
	for rules, guarded := range map[string]bool{
		"on >p ~* +@all": true, "off nopass ~* +@all": true, "on nopass +ping +hello": true,
		"on nopass +get": false, "on nopass +client|list": false, "on nopass +info": false,
	} {
		assert.Equal(t, guarded, openUsers(t, "user a "+rules).Guarded(), rules)

		f := openUsers(t, "user a on >q")
		require.True(t, f.KeepGuarded())
		assert.Equal(t, guarded, f.load("user a "+rules) == nil, rules)
		assert.True(t, f.Guarded(), rules)
	}
}

func TestFailedLoginsCannotFillTheLogOrHideEachOther(t *testing.T) {
	f, now := newFixture(t, "secret"), time.Unix(1, 0)
	f.log.now = func() time.Time { return now }
	lines := func() int { return strings.Count(f.logged.String(), "\n") }
	for port := range 100 {
		_, _ = f.Login("ada", "hunter2", fmt.Sprint("192.0.2.1:", port))
	}
	assert.Equal(t, 1, lines())
	_, _ = f.Login("ada", "hunter2", "192.0.2.2:5")
	assert.Contains(t, f.logged.String(), "user=ada client=192.0.2.2:5 skipped=99")

	for i := range 100 {
		_, _ = f.Login(fmt.Sprint(i, "\n", strings.Repeat("x", 1000)), "hunter2", "192.0.2.1:5")
	}
	assert.Equal(t, linesPerPeriod, lines())
	assert.Less(t, f.logged.Len(), 300*linesPerPeriod)
	_, _ = f.Login(DefaultUser, "hunter2", "192.0.2.1:5")
	assert.Contains(t, f.logged.String(), "user=default client=192.0.2.1:5", "names that no user has must not hide a real one")

	now = now.Add(logging.Period)
	_, _ = f.Login("ada", "hunter2", "192.0.2.1:5")
	assert.Contains(t, f.logged.String(), "client=192.0.2.1:5 skipped=82")
	assert.NotContains(t, f.logged.String(), "hunter2")
	assert.EqualValues(t, 203, f.Refusals().Logins)
}

func TestAReloadOfManyUsersLogsAShortLine(t *testing.T) {
	f := openUsers(t, "user a on")
	var text strings.Builder
	for i := range 500 {
		fmt.Fprintf(&text, "user u%d on\n", i)
	}
	require.NoError(t, f.load(text.String()))
	assert.Contains(t, f.logged.String(), "and 450 more")
	assert.Less(t, f.logged.Len(), 1000)
}
