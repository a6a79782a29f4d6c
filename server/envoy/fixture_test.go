package envoy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"rlserver/engine"
	"rlserver/engine/enginetest"
	"rlserver/internal/service"
	"rlserver/server/envoy/tree"
)

// A fixture is a Service on a clock that starts on Friday, January 1, 2027.
type fixture struct {
	*Service
	t      testing.TB
	clock  enginetest.Clock
	engine *engine.Engine
	limits atomic.Pointer[tree.Domains]
}

type settings struct {
	Options
	service.Config
	keyBytes int64
}

// newFixture takes the descriptors of domain d.
func newFixture(tb testing.TB, s settings, descriptors string) *fixture {
	tb.Helper()
	f := &fixture{t: tb}
	f.engine = engine.New(engine.Options{Clock: &f.clock, Memory: engine.NewMemory(s.keyBytes)})
	tb.Cleanup(f.engine.Close)
	s.Logger = slog.New(slog.DiscardHandler)
	f.Service = New(service.New(f.engine, s.Config), f.limits.Load, s.Options)
	f.load(descriptors)
	return f
}

func (f *fixture) load(descriptors string) {
	f.t.Helper()
	d := new(tree.Domains)
	require.NoError(f.t, d.Add("d.yaml", []byte("domain: d\ndescriptors:\n"+descriptors)))
	f.limits.Store(d)
}

// requestOf reads descriptors with bars between them. Their words are key=value, +hits,
// -hits, an override such as @5/MINUTE or @5/SECOND/30, and xN for the hits of the call.
func requestOf(line string) *rls.RateLimitRequest {
	request := &rls.RateLimitRequest{Domain: "d"}
	number := func(word string) uint64 {
		n, _ := strconv.ParseUint(word, 10, 64)
		return n
	}
	for words := range strings.SplitSeq(line, "|") {
		d := new(common.RateLimitDescriptor)
		for word := range strings.FieldsSeq(words) {
			switch key, value, isEntry := strings.Cut(word, "="); {
			case isEntry:
				d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
			case word[0] == 'x':
				request.HitsAddend = uint32(number(word[1:]))
			case word[0] == '@':
				parts := strings.Split(word[1:], "/")
				d.Limit = &common.RateLimitDescriptor_RateLimitOverride{
					RequestsPerUnit: uint32(number(parts[0])), Unit: envoytype.RateLimitUnit(envoytype.RateLimitUnit_value[parts[1]]),
				}
				if len(parts) > 2 {
					d.Limit.UnitMultiplier = wrapperspb.UInt32(uint32(number(parts[2])))
				}
			default:
				d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(number(word[1:])), word[0] == '-'
			}
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	return request
}

func encode(tb testing.TB, line string) []byte {
	tb.Helper()
	encoded, err := proto.Marshal(requestOf(line))
	require.NoError(tb, err)
	return encoded
}

func (f *fixture) send(encoded []byte) (*rls.RateLimitResponse, error) {
	c, response := &call{encoded: encoded}, new(rls.RateLimitResponse)
	if err := f.answer(c, f.shared.Users.Anonymous(), f.shared.Memory.NewAccount(nil)); err != nil {
		return nil, err
	}
	require.NoError(f.t, proto.Unmarshal(c.response.append(nil), response))
	return response, nil
}

func (f *fixture) ask(line string) *rls.RateLimitResponse {
	f.t.Helper()
	response, err := f.send(encode(f.t, line))
	require.NoError(f.t, err)
	return response
}

// summary is the verdict, and for each status "over", what remains, or a dash for no limit.
func summary(response *rls.RateLimitResponse) string {
	words := []string{response.GetOverallCode().String()}
	for _, s := range response.GetStatuses() {
		switch {
		case s.GetCode() == rls.RateLimitResponse_OVER_LIMIT:
			words = append(words, "over")
		case s.GetCurrentLimit() == nil && s.GetLimitRemaining() == 0:
			words = append(words, "-")
		default:
			words = append(words, fmt.Sprint(s.GetLimitRemaining()))
		}
	}
	return strings.Join(words, " ")
}

// expect runs lines of the form "call -> summary".
func (f *fixture) expect(transcript string) {
	f.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		request, want, _ := strings.Cut(line, "->")
		assert.Equal(f.t, strings.TrimSpace(want), summary(f.ask(request)), line)
	}
}

// serve returns the address of a server, which runs until the test ends.
func (f *fixture) serve(s *Server) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	go func() { assert.NoError(f.t, s.Serve(l)) }()
	f.t.Cleanup(func() { assert.NoError(f.t, s.Shutdown(context.Background())) })
	return l.Addr().String()
}

func (f *fixture) dial(addr string) *grpc.ClientConn {
	client, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = client.Close() })
	return client
}
