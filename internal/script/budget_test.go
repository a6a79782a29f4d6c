package script

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resp"
)

// nearlySpent keeps these tests short. Left alone, each script would take minutes.
var nearlySpent = Budget{spent: maxRunTime - 300*time.Millisecond, paused: true}

func TestSlowStepsDoNotOutlastTheBudget(t *testing.T) {
	const prelude = "local a = ('1'):rep(1.6e7) local b = a .. '2' local t = {} t[1e6] = 1 t[1e6] = nil "
	for name, source := range map[string]string{
		"comparing in a loop":           "while a < b do end",
		"a loop that calls the library": "for i = 1, 1e9 do local c = type(a < b) end",
		"a call that is optimised away": "while a < b do local n = tonumber(ARGV[1]) end",
		"comparing in one expression":   "return {" + strings.Repeat("a < b, ", 20_000) + "}",
		"comparing in nested blocks":    strings.Repeat("do "+strings.Repeat("t.x = a < b ", 30)+"end ", 500),
		"comparing on the way out":      "local function f(n) if n > 0 then f(n - 1) end return a < b, a < b, a < b, a < b, a < b end f(900)",
		"comparing in pcall":            "pcall(function() while a < b do end end)",
		"comparing in sort":             "for i = 1, 1e4 do t[i] = a end table.sort(t)",
		"the length of a hollow table":  "while true do local n = #t end",
		"hashing":                       "for i = 1, 20 do t['k' .. i] = 1 end while true do local v = t[a] end",
		"converting arguments":          "for i = 1, 7000 do t[i] = a end return math.max(unpack(t))",
		"packing shared tables":         "for i = 1, 15 do t = {t, t, t, t} end cmsgpack.pack(t)",
		"a long class in a pattern":     "return b:find('[' .. ('x'):rep(1e6) .. '1]*')",
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Compile(prelude + source)
			require.NoError(t, err)
			budget, start := nearlySpent, time.Now()
			assert.ErrorContains(t, s.Run(noHost{}, &budget, nil, nil, new(resp.Writer)), "ran for over 1s")
			assert.Less(t, time.Since(start), 10*time.Second)
		})
	}
}

func TestSparseArraysCountAsMemory(t *testing.T) {
	const arrays = 64 // of 16 MB each: nearly four times the cap
	for name, source := range map[string]string{
		"constructors": "local t = {" + strings.Repeat("{[1e6] = 1}, ", arrays) + "}",
		"assignments":  "local t = {} " + strings.Repeat("t = {t} t[1e6] = 1 ", arrays),
		"rawset":       "local t = {" + strings.Repeat("rawset({}, 1e6, 1), ", arrays) + "}",
	} {
		s, err := Compile(source)
		require.NoError(t, err, name)
		runtime.GC() // earlier garbage would raise the baseline that growth is measured from
		// With an hour to spare, only memory can stop the script, however slow the machine.
		budget := Budget{spent: -time.Hour}
		assert.ErrorContains(t, s.Run(noHost{}, &budget, nil, nil, new(resp.Writer)), "took over 256 MiB of memory", name)
	}
}

var errBusy = errors.New("a key is busy")

type busyHost struct{ noHost }

func (busyHost) Call([][]byte, resp.Replier) error {
	time.Sleep(maxRunTime / 20)
	return errBusy
}

func TestTriesShareOneBudget(t *testing.T) {
	s, err := Compile("redis.call('GET', 'undeclared')")
	require.NoError(t, err)
	var budget Budget
	for range 25 {
		if err = s.Run(busyHost{}, &budget, nil, nil, new(resp.Writer)); !errors.Is(err, errBusy) {
			break
		}
	}
	assert.ErrorContains(t, err, "ran for over 1s")
}

func TestAnInterpreterIsCleanAfterItsHostStopsAScript(t *testing.T) {
	stopped, err := Compile(`
		local a, b = 'old', redis.setresp(3)
		local function f() a = b; return pcall(function() redis.call('GET', a or 'k') end) end
		f()`)
	require.NoError(t, err)
	for range 3 {
		require.ErrorIs(t, stopped.Run(busyHost{}, new(Budget), nil, nil, new(resp.Writer)), errBusy)
		reply, err := run(t, `
			local a, b = 1, 2
			local function f() a = a + b end
			return {pcall(f), a, false}`)
		require.NoError(t, err)
		assert.Equal(t, "*3\r\n:1\r\n:3\r\n$-1\r\n", reply)
	}
}

func TestOnlyOnePauseIsForgiven(t *testing.T) {
	var b Budget
	b.spend(time.Hour)
	assert.Equal(t, pauseCost, b.spent)
	b.spend(time.Hour)
	assert.Equal(t, pauseCost+time.Hour, b.spent)
}

// longListHost answers every command with an array that is one element too long.
type longListHost struct{ noHost }

func (longListHost) Call(_ [][]byte, out resp.Replier) error {
	out.Array(maxArrayLength)
	for range maxArrayLength {
		out.Int(1)
	}
	return nil
}

func TestArrayThatIsTooLongIsNotTruncated(t *testing.T) {
	for _, source := range []string{
		"return #redis.call('LRANGE', 'k', 0, -1)",
		"return #ARGV",
		"local t = cjson.decode('[' .. ('1,'):rep(2^20 - 1) .. '7]') return t[2^20]",
	} {
		s, err := Compile(source)
		require.NoError(t, err)
		budget := Budget{spent: -time.Minute} // so that a busy machine does not run out of time first
		err = s.Run(longListHost{}, &budget, nil, make([][]byte, maxArrayLength), new(resp.Writer))
		assert.ErrorIs(t, err, errLongArray, source)
	}
}
