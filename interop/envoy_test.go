package interop

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3" // the types that the sample names
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	envoyOK   = rls.RateLimitResponse_OK
	envoyOver = rls.RateLimitResponse_OVER_LIMIT
)

// The intended differences that random calls meet. Each has to be met at least once.
const (
	refusedIsNotCharged = "a call that is refused charges nothing"
	overIsNotCharged    = "an admitted call does not charge a shadow or a quota that it does not fit"
	reportIsCharged     = "but hits that 0 hits have announced are charged, as they are there"
	quotasRefuse        = "quotas that are all over refuse, as in later releases of that service"
	trueCalendar        = "weeks, months and years are the calendar's"
)

// An envoyComparison makes random files and calls, and predicts rlserver's responses
// from those of envoyproxy/ratelimit.
type envoyComparison struct {
	t      *testing.T
	random *rand.Rand
	// modes has "shadow_mode" or "quota_mode", by the name of a limit.
	modes map[string]string
	// paths are the keys of each domain's nodes, from the root.
	paths map[string][][]string

	theirs    envoyClient
	redis     *redis.Client
	announced map[string]bool // by their key
	met       map[string]int
}

func pickOne[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

// The unit goes by the last key, since that service can take two units for one count.
var envoyUnits = map[string]string{"a": "hour", "b": "day", "c": "month", "w": "week"}

// descriptors has no underscores, and stars only at the end; see TestWhereEnvoysServiceIsWrong.
func (c *envoyComparison) descriptors(domain string, path []string) (text string) {
	indent, seen := strings.Repeat("  ", len(path)), map[string]bool{}
	for range 2 + c.random.IntN(4) {
		key, value := pickOne(c.random, "a", "a", "b", "b", "c", "w"), pickOne(c.random, "", "", "x", "xy", "007", "x*", "xy*", "*")
		if seen[key+"="+value] {
			continue
		}
		seen[key+"="+value] = true
		name, here := fmt.Sprint(domain, "n", len(c.paths[domain])), append(slices.Clone(path), key)
		c.paths[domain] = append(c.paths[domain], here)
		fields := []string{"key: " + key}
		if strings.HasSuffix(value, "*") {
			fields = append(fields, "value: '"+value+"'", fmt.Sprint("share_threshold: ", c.random.IntN(2) == 0))
		} else if value != "" {
			fields = append(fields, "value: "+value)
		}
		if c.modes[name] = pickOne(c.random, "", "", "", "shadow_mode", "quota_mode", "detailed_metric"); c.modes[name] != "" {
			fields = append(fields, c.modes[name]+": true")
		}
		limit := pickOne(c.random, "unlimited: true", fmt.Sprintf("unit: %s, requests_per_unit: %d", envoyUnits[key], c.random.IntN(12)))
		if c.random.IntN(4) > 0 {
			limit = fmt.Sprintf("unit: %s, requests_per_unit: %d", strings.ToUpper(envoyUnits[key]), c.random.IntN(12))
		}
		if other := fmt.Sprint(domain, "n", c.random.IntN(5)); other != name && c.random.IntN(4) == 0 {
			limit += ", replaces: [{name: " + other + "}]"
		}
		if c.random.IntN(6) > 0 {
			fields = append(fields, "rate_limit: {name: "+name+", "+limit+"}")
		}
		text += indent + "- " + strings.Join(fields, "\n"+indent+"  ") + "\n"
		if len(path) < 2 && c.random.IntN(3) == 0 {
			text += indent + "  descriptors:\n" + c.descriptors(domain, here)
		}
	}
	return text
}

func (c *envoyComparison) request(domain string) *rls.RateLimitRequest {
	request := &rls.RateLimitRequest{Domain: domain, HitsAddend: pickOne[uint32](c.random, 0, 0, 1, 3)}
	for range 1 + c.random.IntN(3) {
		d, keys := new(common.RateLimitDescriptor), pickOne(c.random, c.paths[domain]...)
		if c.random.IntN(10) == 0 {
			keys = append(slices.Clone(keys), "a")
		}
		for _, key := range keys {
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: pickOne(c.random, "x", "x", "xy", "xyz", "007", "7", "")})
		}
		if c.random.IntN(5) == 0 {
			d.HitsAddend = wrapperspb.UInt64(pickOne[uint64](c.random, 0, 0, 1, 4))
		}
		if unit := envoytype.RateLimitUnit_value[strings.ToUpper(envoyUnits[keys[len(keys)-1]])]; unit != 0 && c.random.IntN(10) == 0 {
			d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: c.random.Uint32N(12), Unit: envoytype.RateLimitUnit(unit)}
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	if c.random.IntN(50) == 0 {
		request.Domain = "unknown"
	}
	return request
}

// An envoyCharge is what that service did in Redis for one descriptor.
type envoyCharge struct {
	status     *rls.RateLimitResponse_DescriptorStatus
	key        string
	hits       int64
	fits, owns bool // owns is set if the descriptor has its own hits_addend
}

// charges reads Redis's slow log, which has every command, the newest first.
func (c *envoyComparison) charges(request *rls.RateLimitRequest, response *rls.RateLimitResponse) (charges []envoyCharge) {
	ctx := c.t.Context()
	log, err := c.redis.SlowLogGet(ctx, 100).Result()
	require.NoError(c.t, err)
	log = slices.DeleteFunc(log, func(entry redis.SlowLog) bool { return entry.Args[0] != "INCRBY" })
	for i, status := range response.GetStatuses() {
		if status.GetCurrentLimit() == nil {
			continue
		}
		args := log[len(log)-1-len(charges)].Args
		charge := envoyCharge{status: status, key: args[1], owns: request.GetDescriptors()[i].GetHitsAddend() != nil}
		_, errHits := fmt.Sscan(args[2], &charge.hits)
		used, errUsed := c.redis.Get(ctx, charge.key).Int64()
		require.NoError(c.t, errHits)
		require.NoError(c.t, errUsed)
		charge.fits = used <= int64(status.GetCurrentLimit().GetRequestsPerUnit())
		charges = append(charges, charge)
	}
	require.Len(c.t, log, len(charges))
	return charges
}

func (c *envoyComparison) undo(charge envoyCharge) {
	require.NoError(c.t, c.redis.DecrBy(c.t.Context(), charge.key, charge.hits).Err())
}

// predict asks that service, and applies the intended differences to its response and
// to its counts. It returns nil, with no count changed, for a call that it cannot predict.
func (c *envoyComparison) predict(request *rls.RateLimitRequest) *rls.RateLimitResponse {
	require.NoError(c.t, c.redis.Do(c.t.Context(), "SLOWLOG", "RESET").Err())
	want := c.theirs.ask(request)
	charges := c.charges(request, want)

	keys, allFit, report := map[string]bool{}, true, true
	for _, charge := range charges {
		keys[charge.key], allFit = true, allFit && charge.fits
		report = report && (charge.owns || c.announced[charge.key])
	}
	if len(keys) < len(charges) && !allFit { // a charge that rlserver does not make has changed a later status
		for _, charge := range charges {
			c.undo(charge)
		}
		return nil
	}

	c.applyQuotas(want, charges)
	admitted := want.GetOverallCode() == envoyOK
	for _, charge := range charges {
		switch {
		case charge.owns:
			c.announced[charge.key] = c.announced[charge.key] || admitted && charge.hits == 0
		case admitted && charge.fits:
		case report:
			c.met[reportIsCharged]++
		case admitted:
			c.met[overIsNotCharged]++
			c.undo(charge)
		default:
			c.met[refusedIsNotCharged]++
			if c.undo(charge); charge.fits {
				charge.status.LimitRemaining += uint32(charge.hits)
			}
		}
	}
	return want
}

// applyQuotas stands in for a release that no registry has. The one that we run calls a quota OK though it is over.
func (c *envoyComparison) applyQuotas(want *rls.RateLimitResponse, charges []envoyCharge) {
	var quotas, over int
	for _, charge := range charges {
		if c.modes[charge.status.GetCurrentLimit().GetName()] != "quota_mode" {
			continue
		}
		if quotas++; !charge.fits {
			over, charge.status.Code = over+1, envoyOver
		}
	}
	if over > 0 && over == quotas && want.GetOverallCode() == envoyOK {
		c.met[quotasRefuse]++
		want.OverallCode, want.ResponseHeadersToAdd = envoyOver, nil // they may follow a limit whose charge is now undone
	}
}

// compare leaves out the times to reset, once it has checked those that it can.
func (c *envoyComparison) compare(request *rls.RateLimitRequest, want, got *rls.RateLimitResponse) {
	want = proto.CloneOf(want)
	require.Len(c.t, got.GetStatuses(), len(want.GetStatuses()))
	for i, theirs := range want.GetStatuses() {
		ours := got.GetStatuses()[i]
		if theirs.GetCurrentLimit().GetUnit() > rls.RateLimitResponse_RateLimit_DAY {
			c.met[trueCalendar]++
		} else if theirs.GetDurationUntilReset() != nil {
			require.InDelta(c.t, theirs.GetDurationUntilReset().GetSeconds(), ours.GetDurationUntilReset().GetSeconds(), 10)
		}
		theirs.DurationUntilReset = ours.GetDurationUntilReset()
	}
	switch headers := got.GetResponseHeadersToAdd(); {
	case want.GetResponseHeadersToAdd() == nil && want.GetOverallCode() == envoyOver:
		want.ResponseHeadersToAdd = headers
	case len(headers) == 3 && len(want.GetResponseHeadersToAdd()) == 3:
		want.ResponseHeadersToAdd[2].Value = headers[2].GetValue()
	}
	require.True(c.t, proto.Equal(want, got), "call %v\nwant %v\n got %v", request, want, got)
}

func TestEnvoysServiceAgreesOnRandomFilesAndCalls(t *testing.T) {
	const domains, callsEach = 30, 60
	c := &envoyComparison{
		t: t, random: rand.New(rand.NewPCG(1, 2)),
		modes: map[string]string{}, paths: map[string][][]string{}, announced: map[string]bool{}, met: map[string]int{},
	}
	files := map[string]string{}
	for i := range domains {
		domain := fmt.Sprint("d", i)
		files[domain] = c.descriptors(domain, nil)
	}
	dir, store := writeEnvoyFiles(t, files), start(t, "redis-server", "--save", "", "--slowlog-log-slower-than", "0")
	c.redis = redis.NewClient(&redis.Options{Addr: store.addr()})
	defer c.redis.Close()
	c.theirs = startEnvoyService(t, dir, store.addr(), "LIMIT_RESPONSE_HEADERS_ENABLED=true")
	single, nodes := startEnvoyDoor(t, dir, "--envoy-headers"), startEnvoyDoors(t, dir)
	awaitFreshHour()

	compared := 0
	for i := range domains * callsEach {
		request := c.request(fmt.Sprint("d", i/callsEach))
		if want := c.predict(request); want != nil {
			c.compare(request, want, single.ask(request))
			c.compare(request, want, nodes[i%len(nodes)].ask(request))
			compared++
		}
	}
	t.Logf("compared %d calls, and met %v", compared, c.met)
	assert.Greater(t, compared, domains*callsEach*9/10)
	for _, difference := range []string{refusedIsNotCharged, overIsNotCharged, reportIsCharged, quotasRefuse, trueCalendar} {
		assert.NotZero(t, c.met[difference], difference)
	}
}

// These are the intended differences that the random test leaves out.
func TestWhereEnvoysServiceIsWrong(t *testing.T) {
	const once = "rate_limit: {unit: hour, requests_per_unit: 1}"
	dir := writeEnvoyFiles(t, map[string]string{"d": "- {key: n, " + once + ", descriptors: [{key: b, " + once + "}]}\n- {key: s, value: 'a*z', " + once + "}"})
	theirs, ours := startEnvoyService(t, dir, start(t, "redis-server", "--save", "").addr()), startEnvoyDoor(t, dir)
	awaitFreshHour()

	refund, hourly, twoHourly := envoyCall("d", "n", "refunded"), envoyCall("d", "n", "long"), envoyCall("d", "n", "long")
	refund.Descriptors[0].IsNegativeHits = true
	twoHourly.Descriptors[0].Limit = &common.RateLimitDescriptor_RateLimitOverride{
		RequestsPerUnit: 1, Unit: envoytype.RateLimitUnit_HOUR, UnitMultiplier: wrapperspb.UInt32(2),
	}
	for difference, c := range map[string]struct {
		first, second *rls.RateLimitRequest
		want          rls.RateLimitResponse_Code
	}{
		"keys cannot collide":                                          {envoyCall("d", "n", "k_b_1"), envoyCall("d", "n", "k", "b", "1"), envoyOK},
		"negative hits are not charged":                                {refund, envoyCall("d", "n", "refunded"), envoyOK},
		"unit_multiplier makes a new window":                           {hourly, twoHourly, envoyOK},
		"a star may be anywhere, as in later releases of that service": {envoyCall("d", "s", "abz"), envoyCall("d", "s", "abz"), envoyOver},
	} {
		theirs.ask(c.first)
		ours.ask(c.first)
		assert.Equal(t, c.want, ours.ask(c.second).GetOverallCode(), difference)
		assert.NotEqual(t, c.want, theirs.ask(c.second).GetOverallCode(), difference)
	}
}

// Envoy Gateway runs that service itself, and only lets its Redis be chosen.
func TestEnvoysServiceCountsOnRlserverInPlaceOfRedis(t *testing.T) {
	dir := writeEnvoyFiles(t, map[string]string{"d": "- {key: k, rate_limit: {unit: hour, requests_per_unit: 3}}"})
	single, node := start(t, rlserver, "--requirepass", "secret").addr(), startCluster(t, 3).nodes[0].addr()
	awaitFreshHour()
	for name, c := range map[string]struct {
		addr     string
		settings []string
	}{
		"default":   {single, []string{"REDIS_AUTH=secret"}},
		"tuned":     {single, []string{"REDIS_AUTH=default:secret", "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT=true", "REDIS_HEALTH_CHECK_ACTIVE_CONNECTION=true"}},
		"one node":  {node, nil},
		"a cluster": {node, []string{"REDIS_TYPE=cluster", "REDIS_PIPELINE_WINDOW=150us"}},
	} {
		service, request := startEnvoyService(t, dir, c.addr, c.settings...), &rls.RateLimitRequest{Domain: "d"}
		for i := range 8 {
			request.Descriptors = append(request.Descriptors, envoyCall("d", "k", fmt.Sprint(name, i)).GetDescriptors()...)
		}
		for left := 2; left >= -1; left-- {
			for _, status := range service.ask(request).GetStatuses() {
				assert.Equal(t, left < 0, status.GetCode() == envoyOver, name)
				assert.Equal(t, uint32(max(0, left)), status.GetLimitRemaining(), name)
			}
		}
	}
}

// No registry has Envoy, so its file is only held to Envoy's own schema.
func TestTheSampleForEnvoyFitsItsSchemaAndItsLimits(t *testing.T) {
	text, err := os.ReadFile("../deploy/ratelimit/envoy.yaml")
	require.NoError(t, err)
	var decoded map[string]any
	require.NoError(t, yaml.Unmarshal(text, &decoded))
	text, err = json.Marshal(decoded)
	require.NoError(t, err)
	var config bootstrap.Bootstrap
	require.NoError(t, protojson.Unmarshal(text, &config))
	require.NoError(t, protorange.Range(config.ProtoReflect(), func(path protopath.Values) error {
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if checked, ok := message.Interface().(interface{ Validate() error }); ok {
				return checked.Validate()
			}
		}
		return nil
	}))

	door := startEnvoyDoor(t, "../deploy/ratelimit/config")
	for want, entries := range map[uint32][]string{
		600: {"remote_address", "::1"}, 5: {"route", "login", "remote_address", "::1"}, 1_000_000: {"tokens_of", "k"},
	} {
		assert.Equal(t, want, door.ask(envoyCall("shop", entries...)).GetStatuses()[0].GetCurrentLimit().GetRequestsPerUnit())
	}
}
