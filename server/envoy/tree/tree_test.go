package tree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const named = `domain: d
descriptors:
  - {key: k, rate_limit: {name: bare, unit: second, requests_per_unit: "1"}}
  - {key: k, value: "a*z", rate_limit: {name: middle, unit: Second, requests_per_unit: 1}}
  - {key: k, value: "a*", rate_limit: &prefix {name: prefix, unit: SECOND, requests_per_unit: 1}}
  - {key: k, value: "*x*x", rate_limit: {<<: *prefix, name: twice}}
  - {key: k, value: abz, rate_limit: {name: exact, unlimited: yes}}
  - {key: k, value: 007, rate_limit: {name: zeros, unlimited: true}}
  - {key: k, value: free, rate_limit: ~}
  - {key: "x-*", rate_limit: {name: header, unlimited: true}}
  - key: k
    value: nest
    descriptors:
      - {key: j, value: true, rate_limit: {name: nested, unlimited: true}}
`

func parse(text string) (*Domains, error) {
	d := new(Domains)
	return d, d.Add("f.yaml", []byte(text))
}

// match returns the name of the rule of "key=value key=value" in domain d.
func match(d *Domains, descriptor string) string {
	var entries []Entry
	for entry := range strings.FieldsSeq(descriptor) {
		key, value, _ := strings.Cut(entry, "=")
		entries = append(entries, Entry{[]byte(key), []byte(value)})
	}
	if rule := d.Find([]byte("d")).Match(entries); rule != nil {
		return rule.Name
	}
	return ""
}

func TestMatchingInAFileHoweverItWasSaved(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(named)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{named, "\uFEFF" + strings.ReplaceAll(named, "\n", "\r\n"), "\uFEFF# note\n---\n" + named + "---\n", string(wide)} {
		d, err := parse(text)
		require.NoError(t, err)
		for descriptor, want := range map[string]string{
			"k=abz": "exact", "k=aaz": "middle", "k=az": "middle", "k=ab": "prefix", "k=bxx": "twice", "k=bx": "bare", "k=": "bare",
			"k=007": "zeros", "k=7": "bare", "k=free": "", "k=nest": "", "k=nest j=true": "nested", "k=nest j=1": "", "k=b j=true": "",
			"x-a=1": "header", "k_abz=": "", "j=true": "", "": "",
		} {
			assert.Equal(t, want, match(d, descriptor), descriptor)
		}
	}
}

func TestAFaultNamesItsFileAndLine(t *testing.T) {
	const head, limit = "domain: d\ndescriptors:\n- key: k\n", "domain: d\ndescriptors:\n- key: k\n  rate_limit:\n    "
	for text, want := range map[string]string{
		"# nothing\n":                       "f.yaml:1: the file is empty",
		"descriptors: []":                   "f.yaml:1: the file needs a domain",
		"hello":                             "f.yaml:1: a file has to be a mapping",
		"domain: d\ndescriptors:\n  key: k": "f.yaml:3: descriptors has to be a list",
		head + "\tvalue: v":                 "f.yaml:3: found a tab",
		head + "- value: v":                 "f.yaml:4: a descriptor needs a key",
		head + "- key: k":                   `f.yaml:4: the descriptor with key "k" and value "" is already at f.yaml:3`,
		head + "  key: j":                   `f.yaml:4: mapping key "key" already defined at line 3`,
		head + "  ratelimit:\n    unit: x":  `f.yaml:4: unknown field "ratelimit": a descriptor has key, value, rate_limit`,
		head + "  value: [a]":               "f.yaml:4: value has to be text",
		head + "  shadow_mode: maybe":       "f.yaml:4: shadow_mode has to be true or false",
		head + "  share_threshold: true":    "f.yaml:4: share_threshold needs a value with a *",
		head + "  metadata: [1]":            "f.yaml:4: metadata has to be a mapping",

		"domain: d\ndescriptors: &a\n- {key: k, descriptors: *a}": "f.yaml:3: a file can have at most 250000 descriptors, nested 64 deep",

		limit + "unit: minutes":                           `f.yaml:5: the unit is "minutes": want second`,
		limit + "{unlimited: true, unit: day}":            "f.yaml:5: a limit that is unlimited cannot also have a unit",
		limit + "{unit: day, requests_per_unit: 1.5}":     `f.yaml:5: requests_per_unit is "1.5": want a whole number`,
		limit + "{unit: day, requests_per_unit: 1.000}":   "f.yaml:5: requests_per_unit is 1.000, which could mean 1 or 1000",
		limit + "{unit: day, requests_per_unit: -1}":      `f.yaml:5: requests_per_unit is "-1"`,
		limit + "{unit: day, requests_per_unit: 5e9}":     `f.yaml:5: requests_per_unit is "5e9"`,
		limit + "{unit: day, unit_multiplier: 0}":         `f.yaml:5: unit_multiplier is "0"`,
		limit + "{unit: year, unit_multiplier: 2}":        "f.yaml:5: the window is too long",
		limit + "{unit: day, algorithm: leaky}":           "f.yaml:5: invalid algorithm",
		limit + "{unit: month, algorithm: sliding}":       "f.yaml:5: a month has no one length",
		limit + "{unit: day, burst: 5}":                   "f.yaml:5: only a limit with algorithm: bucket has a burst",
		limit + "{name: a, replaces: [{name: a}]}":        "f.yaml:5: an item of replaces needs the name of another limit",
		limit + "{name: a, replaces: [b], unlimited: on}": "f.yaml:5: an item of replaces has to be a mapping",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestWhatEnvoysServiceTakesInSilenceIsAWarning(t *testing.T) {
	d, err := parse("domain: d\ndescriptors:\n- key: k\n  rate_limit:\n    unit: day\n    shadow_mode: true\n")
	require.NoError(t, err)
	assert.Equal(t, []string{
		"f.yaml:6: shadow_mode is ignored in rate_limit: it belongs in a descriptor",
		"f.yaml:5: the limit has no requests_per_unit, so it refuses everything",
	}, d.Warnings)
}

func TestADirectoryIsReadAsKubernetesMountsIt(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	read := func() (*Domains, error) {
		paths, err := List(dir)
		require.NoError(t, err)
		return Read(paths)
	}
	write("..2027/a.yaml", named)
	write("a.yaml~", "rubbish")
	_, err := read()
	assert.ErrorContains(t, err, "no files")

	require.NoError(t, os.Symlink("..2027/a.yaml", filepath.Join(dir, "a.yaml")))
	write("more/b", "domain: d\ndescriptors: [{key: b, rate_limit: {name: merged, unlimited: true}}]\n---\ndomain: e")
	d, err := read()
	require.NoError(t, err)
	assert.Equal(t, 2, d.Len())
	assert.Equal(t, "merged", match(d, "b=1"))
	assert.Equal(t, "bare", match(d, "k=1"))
}

func TestWindowsFollowTheCalendar(t *testing.T) {
	now := time.Date(2028, time.February, 10, 13, 14, 15, 0, time.UTC) // a Thursday
	for rate, want := range map[Rate]string{
		{1, Second, 20}: "2028-02-10 13:14:00 2028-02-10 13:14:20",
		{1, Week, 1}:    "2028-02-07 00:00:00 2028-02-14 00:00:00",
		{1, Month, 1}:   "2028-02-01 00:00:00 2028-03-01 00:00:00",
		{1, Month, 3}:   "2028-01-01 00:00:00 2028-04-01 00:00:00",
		{1, Year, 1}:    "2028-01-01 00:00:00 2029-01-01 00:00:00",
	} {
		start, end := rate.Window(now.UnixMilli())
		assert.Equal(t, want, time.UnixMilli(start).UTC().Format(time.DateTime)+" "+time.UnixMilli(end).UTC().Format(time.DateTime))
	}
}

func FuzzAdd(f *testing.F) {
	f.Add(named)
	f.Add("domain: d\ndescriptors: [{key: k, value: '*', share_threshold: true, metadata: {a: [1]}, rate_limit: {unit: week, unit_multiplier: 2, algorithm: bucket, burst: 3}}]")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parse(text)
		if err != nil {
			require.Regexp(t, `^f\.yaml:\d+: `, err.Error())
			return
		}
		var check func(n *Node, depth int)
		check = func(n *Node, depth int) {
			if n.rule != nil && !n.rule.Unlimited {
				require.NoError(t, n.rule.Limit.ValidateLimit())
				require.Len(t, n.rule.Shared, depth)
			}
			for _, byValue := range n.children {
				for _, child := range byValue {
					check(child, depth+1)
				}
			}
		}
		for _, root := range d.byName {
			check(root, 0)
		}
	})
}
