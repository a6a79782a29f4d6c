package script

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"rlserver/internal/resp"
)

type noHost struct{}

func (noHost) Call(_ [][]byte, out resp.Replier) error {
	out.OK()
	return nil
}

func (noHost) MayCall([][]byte) (bool, error) { return true, nil }
func (noHost) CountError(string)              {}
func (noHost) Log(slog.Level, string)         {}

// run fails the test if a script meets a fault of ours, as opposed to its own.
func run(t *testing.T, source string, args ...string) (reply string, err error) {
	t.Helper()
	s, err := Compile(source)
	if err != nil {
		return "", err
	}
	var argv [][]byte
	for _, arg := range args {
		argv = append(argv, []byte(arg))
	}
	var out resp.Writer
	if err = s.Run(noHost{}, new(Budget), nil, argv, &out); err != nil {
		require.NotContains(t, err.Error(), "internal error")
	}
	return string(out.Bytes()), err
}

func TestCompileRefusesWhatIsTooLargeOrDeep(t *testing.T) {
	for want, source := range map[string]string{
		"longer than 256 KiB":    strings.Repeat(" ", maxSourceBytes+1),
		"too many syntax levels": "return " + strings.Repeat("not ", 50_000) + "1",
		"over 25550 items":       "return {" + strings.Repeat("1,", 25_551) + "}",
		"Unexpected flag":        "#!lua flags=fast\nreturn 1",
	} {
		_, err := Compile(source)
		assert.ErrorContains(t, err, want)
	}
}

func TestConstructorsOfAnyLength(t *testing.T) {
	for _, n := range []int{0, 1, 49, 50, 51, 99, 100, 101, 150, 25_500} {
		var items strings.Builder
		for i := range n {
			fmt.Fprint(&items, i%7, ",")
		}
		for ending, added := range map[string]int{
			"": 0, "x = 1": 0, "x = f(), [-1] = {f()}": 0, "f(), x = 1": 1, "x = 1, (f())": 1,
			"f()": 3, "...": 3, "x = 1, f()": 3, "x = 1, y = 2, ...": 3, "unpack({})": 0,
		} {
			reply, err := run(t, fmt.Sprintf(`
				local function f() return 'a', 'b', 'c' end
				local t, n = (function(...) return {%s %s} end)(f()), %d
				for i = 1, n do assert(t[i] == (i - 1) %% 7, i) end
				return table.concat(t, '', n + 1)`, &items, ending, n))
			require.NoError(t, err, "%d items, then %s", n, ending)
			assert.Equal(t, fmt.Sprintf("$%d\r\n%s\r\n", added, "abc"[:added]), reply, "%d items, then %s", n, ending)
		}
	}
}

func TestCallingWhatTheLibraryLacksNamesIt(t *testing.T) {
	for name, source := range map[string]string{
		"'foreach'":                 "return table.foreach({}, type)",
		"'encode_number_precision'": "cjson.encode_number_precision(14)",
		"'loadstring'":              "loadstring('')",
	} {
		_, err := run(t, source)
		assert.ErrorContains(t, err, name)
	}
}

func TestUpstashsShebangIsAccepted(t *testing.T) {
	reply, err := run(t, "#!lua flags=allow-key-locking\nreturn 1")
	require.NoError(t, err)
	assert.Equal(t, ":1\r\n", reply)
}

func TestValuesStayIntactWhenTheArenaIsFull(t *testing.T) {
	for _, length := range []int{0, 1, 31, 32, 33, 2047, 2048, 5000} {
		_, err := run(t, `
			local texts, numbers = {}, {}
			for i = 1, 200 do texts[i], numbers[i] = ARGV[1] .. i, math.abs(i + 0.5) end
			for i = 1, 200 do
				assert(texts[i] == string.rep('x', #ARGV[1]) .. i and numbers[i] == i + 0.5, i)
			end`, strings.Repeat("x", length))
		assert.NoError(t, err, length)
	}
}

func TestAScriptSeesNothingOfTheOneBefore(t *testing.T) {
	for _, before := range []string{
		"return #ARGV", "ARGV[5], ARGV.x = 'secret', 'secret'", "table.insert(ARGV, 'secret')",
		"rawset(ARGV, 'x', 'secret')", "setmetatable(ARGV, {__index = {x = 'secret'}})",
	} {
		_, err := run(t, before, "secret", "secret", "secret")
		require.NoError(t, err, before)
		reply, err := run(t, "return {#ARGV, ARGV.x or next(ARGV, 1) or ARGV[1]}", "a")
		require.NoError(t, err, before)
		assert.Equal(t, "*2\r\n:1\r\n$1\r\na\r\n", reply, before)
	}
}

func TestParametersLeaveAScriptItsLocals(t *testing.T) {
	var source strings.Builder
	for i := range 190 {
		fmt.Fprintf(&source, "local v%d = ARGV[%d] ", i, i%maxInputs+1)
	}
	reply, err := run(t, source.String()+"return v176", "a")
	require.NoError(t, err)
	assert.Equal(t, "$1\r\na\r\n", reply)
}

func TestABigNumberIsAString(t *testing.T) {
	reply, err := run(t, "return {big_number = '123'}")
	require.NoError(t, err)
	assert.Equal(t, "$3\r\n123\r\n", reply)
}

func TestTheCacheKeepsBusyScripts(t *testing.T) {
	var c Cache
	get := func(source string) []byte {
		s, err := c.Get([]byte(source))
		require.NoError(t, err)
		return []byte(s.SHA)
	}
	busy, idle := get("return 'busy'"), get("return 'idle'")
	require.NotNil(t, c.Find(idle))
	for i := range 3 * maxCacheBytes / overheadBytes {
		get(fmt.Sprint("return ", i))
		require.NotNil(t, c.Find(busy))
	}
	assert.Nil(t, c.Find(idle))
	assert.LessOrEqual(t, c.Len(), maxCacheBytes/overheadBytes)
	c.Flush()
	assert.Nil(t, c.Find(busy))
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":[1,2.5,"x\u00e9\n",true,null],"b":{"c":-1e3}}`)
	f.Fuzz(func(t *testing.T, text string) {
		reply, err := run(t, "return cjson.encode(cjson.decode(ARGV[1]))", text)
		// cjson writes [] as {}, keeps 14 digits, and refuses half a surrogate pair.
		lossy := regexp.MustCompile(`\[\s*\]|[\d.]{15}|[eE][-+]?\d{3}|\\u[dD]`)
		if json.Valid([]byte(text)) && utf8.ValidString(text) && len(text) < maxJSONDepth && !lossy.MatchString(text) {
			require.NoError(t, err)
			_, encoded, _ := strings.Cut(reply, "\n")
			require.JSONEq(t, text, encoded)
		}
	})
}

// Whatever unpacks must pack to something that a second round trip leaves alone.
func FuzzMessagePack(f *testing.F) {
	f.Add("\x93\x01\xa1a\x82\xa1k\xcb\x3f\xb9\x99\x99\x99\x99\x99\x9a\xd1\xff\x00\xc3\xcd\x01\x00")
	f.Add("\xdd\xff\xff\xff\xff")
	f.Add(strings.Repeat("\x91", 2*maxUnpackDepth))
	f.Fuzz(func(t *testing.T, data string) {
		_, err := run(t, `
			local function again(data) return cmsgpack.pack((cmsgpack.unpack(data))) end
			pcall(cmsgpack.unpack_limit, ARGV[1], 2, 1)
			-- Tables that are too deep become nil, so the first trips may lose some.
			local ok, packed = pcall(function() return again(again(ARGV[1])) end)
			assert(not ok or again(packed) == packed)`, data)
		if err != nil {
			require.ErrorContains(t, err, "cut short")
		}
	})
}

func FuzzFormatsAndPatterns(f *testing.F) {
	f.Add("^(%a+)[%s-]-%f[%w](%b())()%1$", "ab (x)ab")
	f.Add(">!4i3c0Bs %5.2s %d", "\x01\x02\x03abc\x00")
	f.Fuzz(func(t *testing.T, format, text string) {
		_, err := run(t, `
			local format, text = ARGV[1], ARGV[2]
			pcall(string.gsub, text, format, text)
			pcall(string.find, text, format, -3)
			pcall(string.format, format, text, 1.5, -3)
			pcall(struct.pack, format, 1, text, 2)
			pcall(struct.unpack, format, text)
			pcall(struct.size, format)`, format, text)
		if err != nil {
			require.ErrorContains(t, err, "cut short")
		}
	})
}

func FuzzScripts(f *testing.F) {
	f.Add("local a, t = 1, {2, x = 3} a, t[a] = t.x, a .. 'b' for k, v in pairs(t) do a = a % 2 end return {a, t, ...}")
	f.Fuzz(func(t *testing.T, source string) { _, _ = run(t, source, "1") })
}
