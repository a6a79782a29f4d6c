package envoy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/server/envoy/tree"
)

const usual = `
- {key: ten, rate_limit: {name: ten, unit: minute, requests_per_unit: 10}, metadata: {m: {a: 1}}}
- {key: one, rate_limit: {unit: hour, requests_per_unit: 1}, metadata: {m: {a: 2, b: 2}}}
- {key: shadow, shadow_mode: true, rate_limit: {unit: hour, requests_per_unit: 1}}
- {key: quota, quota_mode: true, rate_limit: {unit: hour, requests_per_unit: 2}}
- {key: vip, rate_limit: {unlimited: true, replaces: [{name: ten}]}}
- {key: file, value: "*.pdf", share_threshold: true, rate_limit: {unit: hour, requests_per_unit: 5}}
- {key: strict, rate_limit: {unit: hour, requests_per_unit: 10, charge_refused: false}}
- {key: always, rate_limit: {unit: hour, requests_per_unit: 10, charge_refused: true}}
- {key: sliding, rate_limit: {algorithm: sliding, unit: second, unit_multiplier: 30, requests_per_unit: 2}}
- {key: bucket, rate_limit: {algorithm: Bucket, unit: minute, requests_per_unit: 6, burst: 2}}
`

func TestCalls(t *testing.T) {
	for name, transcript := range map[string]string{
		"a refused call charges nothing": `
			ten=a x8       -> OK 2
			ten=a x5       -> OVER_LIMIT over
			one=a | ten=a  -> OK 0 1
			one=a | ten=a  -> OVER_LIMIT over 1
			ten=a          -> OK 0`,
		"a descriptor's own hits are always charged": `
			one=a             -> OK 0
			one=a | ten=a +10 -> OVER_LIMIT over 0
			ten=a +0          -> OK 0
			ten=a +7          -> OVER_LIMIT over
			ten=a +0          -> OVER_LIMIT over`,
		"hits that follow a call of 0 hits are always charged": `
			one=a +0 | ten=a +0 -> OK 1 10
			one=a | ten=a x4    -> OVER_LIMIT over 6
			ten=a +0            -> OK 6
			one=a +0            -> OVER_LIMIT over
			one=b x2 | ten=a    -> OVER_LIMIT over 6`,
		"a limit can say how refused hits are charged": `
			strict=a +0  -> OK 10
			strict=a +11 -> OVER_LIMIT over
			strict=a     -> OK 9
			always=a x11 -> OVER_LIMIT over
			always=a     -> OVER_LIMIT over`,
		"negative hits give back no more than was used": `
			ten=a +14 -> OVER_LIMIT over
			ten=a -1  -> OK 0
			ten=a -5  -> OK 2
			ten=a -99 -> OK 10
			ten=b -5  -> OK 10
			ten=a x11 -> OVER_LIMIT over`,
		"a descriptor that is repeated is charged each time": `
			ten=a | ten=a x4 -> OK 6 2
			one=a | one=a    -> OVER_LIMIT 1 over
			one=a            -> OK 0`,
		"quotas refuse only together": `
			quota=a x2                -> OK 0
			quota=a | quota=b x2      -> OK over 0
			quota=a | quota=b | ten=a -> OVER_LIMIT over over 10`,
		"a shadow never refuses": `
			shadow=a | ten=a -> OK 0 9
			shadow=a | ten=a -> OK 0 8`,
		"a limit that is replaced is not charged": `
			ten=a | vip=a | none=a -> OK - 4294967295 -
			ten=a                  -> OK 9`,
		"the values of a shared pattern have one count": `
			file=a.pdf | file=b.pdf -> OK 4 3`,
		"an override skips the tree, and shares the count of its window": `
			ten=a x5           -> OK 5
			ten=a @20/MINUTE   -> OK 14
			ten=a @20/MINUTE/2 -> OK 19
			none=a @0/DAY      -> OVER_LIMIT over
			ten=a @20/UNKNOWN  -> OK 3`,
		"huge numbers are decided": `
			ten=a @1/YEAR/4294967295    -> OK 0
			ten=a +18446744073709551615 -> OVER_LIMIT over`,
	} {
		t.Run(name, func(t *testing.T) { newFixture(t, settings{}, usual).expect(transcript) })
	}
}

func TestGlobalShadowAndQuotaModes(t *testing.T) {
	f := newFixture(t, settings{Options: Options{Shadow: true}}, usual)
	f.expect("one=a x2 | ten=a -> OK over 10\n none=a -> OK -")
	status := f.shared.Status()
	assert.Equal(t, engine.Outcomes{WouldRefuse: 1}, status.Keys.Decisions[limit.Fixed])
	assert.Equal(t, engine.Outcomes{Admitted: 1}, status.Keys.Decisions[0])
	assert.NotZero(t, status.Latency.Counts)

	newFixture(t, settings{Options: Options{Quota: true}}, usual).expect("one=a x2 | ten=a -> OK over 8\n one=a x2 -> OVER_LIMIT over")
}

func TestEachWindowEndsWhenItsStatusSays(t *testing.T) {
	const day = 24 * time.Hour
	for rate, length := range map[string]time.Duration{
		"unit: minute": time.Minute, "unit: second, unit_multiplier: 30": 30 * time.Second,
		"unit: week": 3 * day, "unit: week, unit_multiplier: 2": 10 * day,
		"unit: month": 31 * day, "unit: month, unit_multiplier: 3": 90 * day, "unit: year": 365 * day,
	} {
		f := newFixture(t, settings{}, "- {key: k, rate_limit: {requests_per_unit: 1, "+rate+"}}")
		f.clock.Advance(time.Millisecond)
		assert.Equal(t, length, f.ask("k=a").GetStatuses()[0].GetDurationUntilReset().AsDuration(), "%s, rounded up", rate)
		f.clock.Advance(length - 2*time.Millisecond)
		f.expect("k=a -> OVER_LIMIT over")
		f.clock.Advance(time.Millisecond)
		f.expect("k=a -> OK 0")
	}
}

func TestALimitMayNameAnAlgorithm(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	f.clock.Advance(20 * time.Second)
	f.expect("sliding=a | bucket=a x2 -> OK 0 0")
	f.clock.Advance(10 * time.Second) // where a fixed window would end
	response := f.ask("sliding=a | bucket=a")
	assert.Equal(t, "OVER_LIMIT over 1", summary(response))
	assert.Equal(t, 20*time.Second, response.GetStatuses()[0].GetDurationUntilReset().AsDuration())
	assert.Equal(t, uint32(30), response.GetStatuses()[0].GetCurrentLimit().GetUnitMultiplier().GetValue())
}

func TestACountOutlastsAChangeToItsLimit(t *testing.T) {
	f := newFixture(t, settings{}, "- {key: k, shadow_mode: true, rate_limit: {unit: hour, requests_per_unit: 10}}")
	f.expect("k=a x6 -> OK 4")
	f.load("- {key: k, value: 'a*', rate_limit: {unit: hour, requests_per_unit: 5}}")
	f.expect("k=a -> OVER_LIMIT over")
	f.load("- {key: k, rate_limit: {unit: hour, requests_per_unit: 20}}")
	f.expect("k=a -> OK 13")
}

func TestHeadersAndMetadata(t *testing.T) {
	f := newFixture(t, settings{Options: Options{Headers: true, Metadata: true}}, usual)
	for _, want := range []string{`{"a": 1, "b": 2}`, `{"a": 1}`} {
		response := f.ask("ten=a | one=a +1 | none=a x2")
		response.Statuses, response.OverallCode = nil, 0
		assert.JSONEq(t, `{
			"responseHeadersToAdd": [
				{"key": "RateLimit-Limit", "value": "1"}, {"key": "RateLimit-Remaining", "value": "0"}, {"key": "RateLimit-Reset", "value": "3600"}],
			"dynamicMetadata": {"domain": "d", "hitsAddend": 2, "metadata": {"m": `+want+`},
				"descriptors": [{"entries": ["ten=a"]}, {"entries": ["one=a"], "hitsAddend": 1}, {"entries": ["none=a"]}]}
		}`, protojson.Format(response))
	}
}

func TestOddAndLongCallsAreDecided(t *testing.T) {
	f := newFixture(t, settings{Options: Options{Metadata: true}}, usual)
	for _, value := range []string{"\xff\xfe", "\xff\xfd", strings.Repeat("{", 100_000) + "a", strings.Repeat("{", 100_000) + "b"} {
		placeholder := strings.Repeat("?", len(value))
		encoded := bytes.Replace(encode(t, "one="+placeholder), []byte(placeholder), []byte(value), 1)
		for _, want := range []string{"OK 0", "OVER_LIMIT over"} {
			response, err := f.send(encoded)
			require.NoError(t, err)
			assert.Equal(t, want, summary(response))
		}
	}

	var many []string
	for i := range maxDescriptors {
		many = append(many, fmt.Sprint("ten=", i))
	}
	assert.Equal(t, "OK"+strings.Repeat(" 9", maxDescriptors), summary(f.ask(strings.Join(many, "|"))))
	assert.Equal(t, "OVER_LIMIT", summary(f.ask(strings.Join(many, "|")+"|ten=more")))
	assert.Equal(t, "OVER_LIMIT", summary(f.ask(strings.Repeat("k=v ", maxEntries+1))))
	assert.Zero(t, f.shared.Memory.Used())
}

func TestAKeyThatIsBannedOrOfAnotherTypeRefuses(t *testing.T) {
	f := newFixture(t, settings{}, usual)
	require.NoError(t, f.engine.Ban("envoy:d:quota=a", 90*time.Minute))
	response := f.ask("quota=a | quota=b")
	assert.Equal(t, "OVER_LIMIT over 2", summary(response))
	assert.Equal(t, 90*time.Minute, response.GetStatuses()[0].GetDurationUntilReset().AsDuration())

	require.NoError(t, f.engine.Use("envoy:d:ten=a", func(tx *engine.Tx, k engine.Key) error { return tx.Set(k, []byte("text"), engine.Never) }))
	f.expect("ten=a -> OVER_LIMIT over")
}

func TestAFullMemoryRefusesOnlyTheKeysThatDoNotFit(t *testing.T) {
	f := newFixture(t, settings{keyBytes: 4 << 20}, usual)
	f.expect("ten=old -> OK 9")
	for i := 0; f.engine.Memory().Refused() == 0; i++ {
		f.ask(fmt.Sprintf("one=%0120d", i))
	}
	long := strings.Repeat("%", 100)
	f.expect(strings.ReplaceAll(`
		ten=NEW              -> OVER_LIMIT over
		ten=NEW +0           -> OVER_LIMIT over
		ten=old | ten=NEW    -> OVER_LIMIT 9 over
		ten=old | shadow=NEW -> OK 8 0
		ten=old +3 | ten=NEW +3 -> OVER_LIMIT 5 over
		ten=old              -> OK 4`, "NEW", long))
}

func TestKeysAreReadableAndNeverCollide(t *testing.T) {
	entries := []tree.Entry{{Key: []byte("ip"), Value: []byte("2001:db8::1")}, {Key: []byte("a:b"), Value: []byte("/{x},y z*")}}
	assert.Equal(t, "envoy:shop:ip=2001:db8::1,a%3Ab=/%7Bx%7D%2Cy%20z%2A", string(appendKey(nil, []byte("shop"), entries, nil)))
	assert.Equal(t, "envoy:shop:ip=2001:db8::1,a%3Ab=/*", string(appendKey(nil, []byte("shop"), entries, [][]byte{nil, []byte("/*")})))
	entries[0].Value = bytes.Repeat([]byte("a"), 1_000_000)
	assert.Equal(t, "envoy:shop:ip="+strings.Repeat("a", 64)+"#cdc76e5c9914fb9281a1c7e284d73e67", string(appendKey(nil, []byte("shop"), entries[:1], nil)))

	random, owners := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	text := func() (b []byte) {
		for range random.IntN(3) {
			b = append(b, []string{":", ",", "=", "%", "%2C", "#", "{", "_", strings.Repeat(",", 120)}[random.IntN(9)]...)
		}
		return b
	}
	for range 20_000 {
		domain, entries := text(), make([]tree.Entry, random.IntN(4))
		for i := range entries {
			entries[i] = tree.Entry{Key: text(), Value: text()}
		}
		key, owner := string(appendKey(nil, domain, entries, nil)), fmt.Sprintf("%q %q", domain, entries)
		if other, taken := owners[key]; taken && other != owner || len(key) > maxKeyBytes || strings.Contains(key, "{") {
			require.Failf(t, "a bad key", "%s of %s, and before of %s", key, owner, other)
		}
		owners[key] = owner
	}
}

// FuzzCall holds our parser to the generated one, and decides whatever that accepts.
func FuzzCall(f *testing.F) {
	for _, line := range []string{"ten=a x3 | one=b +0", "file=a.pdf -2 | vip=a | k=v j=w @5/MONTH/3", "sliding=a +9 | bucket=a | quota=a"} {
		f.Add(encode(f, line))
	}
	fixture := newFixture(f, settings{Options: Options{Headers: true, Metadata: true}}, usual)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		fixture.t = t
		response, err := fixture.send(encoded)
		var want rls.RateLimitRequest
		if proto.Unmarshal(encoded, &want) != nil || len(encoded) > maxDescriptors {
			return
		}
		var got request
		require.NoError(t, got.parse(encoded))
		require.Equal(t, want.GetDomain(), string(got.domain))
		require.Equal(t, want.GetHitsAddend(), got.hits)
		require.Len(t, got.descriptors, len(want.GetDescriptors()))
		for i, d := range want.GetDescriptors() {
			expected := descriptor{
				hits: d.GetHitsAddend().GetValue(), hasHits: d.GetHitsAddend() != nil, negative: d.GetIsNegativeHits(),
				override: tree.Rate{Requests: d.GetLimit().GetRequestsPerUnit(), Unit: tree.Unit(d.GetLimit().GetUnit()), Multiplier: d.GetLimit().GetUnitMultiplier().GetValue()},
			}
			for _, e := range d.GetEntries() {
				expected.entries = append(expected.entries, tree.Entry{Key: []byte(e.GetKey()), Value: []byte(e.GetValue())})
			}
			require.Equal(t, fmt.Sprint(expected), fmt.Sprint(got.descriptors[i]))
		}
		if len(got.domain) > 0 && len(got.descriptors) > 0 {
			require.NoError(t, err)
			require.Len(t, response.GetStatuses(), len(got.descriptors))
		}
	})
}
