package interop

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"rlserver/client"
	"rlserver/internal/history"
	"rlserver/internal/resptest"
)

const (
	// callTimeout is short, so that the clients of a paused node move on.
	callTimeout = 2 * time.Second
	// The queue of a key admits one call in each queueStep.
	queueStep = 10 * day
	maxDelay  = history.QueuePlaces*queueStep - queueStep/2
)

// The failures that a door may report. Only errUncertain leaves open that the call has run.
var (
	errUncertain = errors.New("uncertain")
	errNotRun    = errors.New("not run")
	errFull      = errors.New("memory full")
	errDenied    = errors.New("denied")
)

// A soakDoor is one way to make a call.
type soakDoor struct {
	name string
	// narrow returns the call that a door makes in place of any, if it can make only one kind.
	narrow func(history.Call) history.Call
	send   func(*session, soakKey, history.Call) (history.Outcome, error)
}

var soakDoors = []soakDoor{
	{"RESP", nil, (*session).viaRESP},
	{"Lua", nil, (*session).viaLua},
	{"REST", nil, (*session).viaREST},
	{"Go", nil, (*session).viaGo},
	{"gRPC", asEnvoy, (*session).viaGRPC},
	{"/json", asEnvoy, (*session).viaJSON},
	{"/auth", func(history.Call) history.Call { return history.Call{Action: history.Decide, N: 1} }, (*session).viaAuth},
	{"status page", func(history.Call) history.Call { return peekAtCount }, (*session).viaStatusPage},
}

func asEnvoy(c history.Call) history.Call {
	return history.Call{Action: history.Decide, N: 1 + c.N%2, OwnLimit: envoyLimit}
}

type soakKey struct {
	kind countKind
	id   string
}

func (k soakKey) String() string { return "envoy:soak:" + k.kind.name + "=" + k.id }

// A session is one user's connections to one node. Each is made when it is first used.
type session struct {
	doorAddrs
	addr, httpAddr, user, password string
	// patient is set for RESP commands that are too large for callTimeout on a busy machine.
	patient bool

	conn   net.Conn
	in     *bufio.Reader
	http   http.Transport
	envoy  *grpc.ClientConn
	limits *client.Client
}

func (s *session) token() string { return s.user + ":" + s.password }

func (s *session) close() {
	s.hangUp()
	s.http.CloseIdleConnections()
	if s.envoy != nil {
		_ = s.envoy.Close()
	}
	if s.limits != nil {
		_ = s.limits.Close()
	}
}

func (s *session) hangUp() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// pipeline returns the replies to some commands, which may be errors.
func (s *session) pipeline(commands ...[]string) ([]resptest.Reply, error) {
	if s.conn == nil {
		if err := s.logIn(); err != nil {
			return nil, err
		}
	}
	var batch strings.Builder
	for _, words := range commands {
		batch.WriteString(resptest.Encode(words...))
	}
	timeout := callTimeout
	if s.patient {
		timeout = resptest.Patience
	}
	_ = s.conn.SetDeadline(time.Now().Add(timeout)) // if this or writing fails, so does reading
	_, _ = io.WriteString(s.conn, batch.String())
	replies := make([]resptest.Reply, len(commands))
	for i := range replies {
		var err error
		if replies[i], err = resptest.Read(s.in); err != nil {
			s.hangUp()
			return nil, errUncertain
		}
	}
	return replies, nil
}

func (s *session) logIn() error {
	conn, err := net.DialTimeout("tcp", s.addr, callTimeout)
	if err != nil {
		return errNotRun
	}
	if s.conn, s.in = conn, bufio.NewReader(conn); s.user == "" {
		return nil
	}
	if _, err = s.do("AUTH", s.user, s.password); err != nil {
		s.hangUp()
	}
	if errors.Is(err, errUncertain) {
		return errNotRun
	}
	return err
}

func (s *session) do(words ...string) (resptest.Reply, error) {
	replies, err := s.pipeline(words)
	if err != nil {
		return resptest.Reply{}, err
	}
	return replies[0], errorIn(replies[0])
}

func errorIn(reply resptest.Reply) error {
	if reply.Kind != '-' {
		return nil
	}
	return errorOfText(reply.Text)
}

func errorOfText(text string) error {
	switch code, _, _ := strings.Cut(text, " "); {
	case code == "CLUSTERDOWN", code == "MISCONF" && strings.Contains(text, "was not run"):
		return errNotRun
	case code == "UNCERTAIN", code == "MISCONF":
		return errUncertain
	case code == "OOM":
		return errFull
	case code == "NOPERM", code == "WRONGPASS":
		return errDenied
	}
	return errors.New(text)
}

func errorOfConnection(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return errNotRun
	}
	return errUncertain
}

func commandFor(k soakKey, c history.Call) []string {
	var format string
	switch c.Action {
	case history.Decide:
		format = "RL.CHECK $key COST $n" + when(c.Token != 0, " ID $token") + when(c.Peek, " PEEK") + when(c.Force, " FORCE")
	case history.Settle:
		format = "RL.SETTLE $key $token $n"
	case history.Assign:
		format = "RL.ASSIGN $key " + when(c.N != 0, k.kind.name) + when(c.N == 0, "NONE")
	case history.Override:
		if c.N != 0 {
			return []string{"RL.OVERRIDE", k.String(), fmt.Sprintf(k.kind.rule, c.N)}
		}
		format = "RL.OVERRIDE $key NONE"
	case history.Ban:
		format = "RL.BAN $key 1d"
	case history.Unban:
		format = "RL.UNBAN $key"
	case history.Acquire:
		format = fmt.Sprint("RL.ACQUIRE $key ", history.Leases, " 1d holder$n", when(c.Peek, " COST 0"))
	case history.Release:
		format = "RL.RELEASE $key holder$n"
	case history.Queue:
		format = fmt.Sprint("RL.", k.kind.queue, " $key 1 ", queueStep, " DELAY ", maxDelay, when(c.Peek, " PEEK"))
	}
	return strings.Fields(strings.NewReplacer("$key", k.String(), "$n", strconv.Itoa(c.N), "$token", tokenOf(c)).Replace(format))
}

func tokenOf(c history.Call) string { return fmt.Sprint("token", c.Token) }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func numberIn(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return -1 // which no model expects
	}
	return n
}

func outcomeOfReply(c history.Call, reply resptest.Reply) history.Outcome {
	if len(reply.Items) != 5 {
		return history.Outcome{OK: reply.Text == "OK" || reply.Text == "1" || c.Action == history.Unban}
	}
	at := func(i int) int { return numberIn(reply.Items[i].Text) }
	return outcomeOfDecision(c, client.Decision{Allowed: at(0) == 1, Limit: int64(at(1)), Remaining: int64(at(2)), RetryAfter: time.Duration(at(3)) * time.Millisecond})
}

func outcomeOfDecision(c history.Call, d client.Decision) history.Outcome {
	switch {
	case c.Action != history.Queue:
		return history.Outcome{OK: d.Allowed, Limit: int(d.Limit), Remaining: int(d.Remaining)}
	case d.Allowed:
		return history.Outcome{OK: true, Place: int(d.RetryAfter.Round(queueStep) / queueStep)}
	}
	return history.Outcome{}
}

func (s *session) viaRESP(k soakKey, c history.Call) (history.Outcome, error) {
	reply, err := s.do(commandFor(k, c)...)
	return outcomeOfReply(c, reply), err
}

func (s *session) viaLua(k soakKey, c history.Call) (history.Outcome, error) {
	reply, err := s.do(append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "1", k.String()}, commandFor(k, c)...)...)
	return outcomeOfReply(c, reply), err
}

// An httpAnswer has been read to its end.
type httpAnswer struct {
	status int
	header http.Header
	body   []byte
}

// request may be repeated by net/http if it is a GET, so a call that charges must be a POST.
func (s *session) request(method, url string, body []byte, headers ...string) (httpAnswer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, method, "http://"+url, bytes.NewReader(body))
	if err != nil {
		return httpAnswer{}, err
	}
	r.SetBasicAuth(s.user, s.password)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.http.RoundTrip(r)
	if err != nil {
		return httpAnswer{}, errorOfConnection(err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return httpAnswer{}, errUncertain
	}
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return httpAnswer{}, errDenied
	}
	return httpAnswer{response.StatusCode, response.Header, body}, nil
}

// failure is for the doors whose 503 does not say whether the call has run.
func (a httpAnswer) failure() error {
	switch a.status {
	case http.StatusOK, http.StatusTooManyRequests:
		return nil
	case http.StatusServiceUnavailable:
		return errUncertain
	}
	return fmt.Errorf("status %d: %s", a.status, a.body)
}

func (s *session) viaREST(k soakKey, c history.Call) (history.Outcome, error) {
	command, _ := json.Marshal(commandFor(k, c))
	answer, err := s.request(http.MethodPost, s.api, command, "Authorization", "Bearer "+s.token())
	if err != nil {
		return history.Outcome{}, err
	}
	var body struct {
		Result json.RawMessage
		Error  string
	}
	if err := json.Unmarshal(answer.body, &body); err != nil {
		return history.Outcome{}, fmt.Errorf("%w: %s", err, answer.body)
	}
	if answer.status != http.StatusOK {
		return history.Outcome{}, errorOfText(body.Error)
	}
	reply := resptest.Reply{Text: strings.Trim(string(body.Result), `"[]`)}
	for item := range strings.SplitSeq(reply.Text, ",") {
		reply.Items = append(reply.Items, resptest.Reply{Text: item})
	}
	return outcomeOfReply(c, reply), nil
}

func (s *session) viaAuth(k soakKey, _ history.Call) (history.Outcome, error) {
	answer, err := s.request(http.MethodPost, s.api+"/auth", nil,
		"Rlserver-Token", s.token(), "X-Forwarded-For", "192.0.2.7", "X-Forwarded-Method", "GET", "X-Forwarded-Uri", "/"+k.kind.name, "X-Id", k.id)
	if err != nil {
		return history.Outcome{}, err
	}
	limit, remaining := answer.header.Get("X-Ratelimit-Limit"), answer.header.Get("X-Ratelimit-Remaining")
	if answer.status == http.StatusTooManyRequests && limit == "" {
		return history.Outcome{}, errFull
	}
	return history.Outcome{OK: answer.status == http.StatusOK, Limit: numberIn(limit), Remaining: numberIn(remaining)}, answer.failure()
}

func (s *session) viaStatusPage(k soakKey, _ history.Call) (history.Outcome, error) {
	answer, err := s.request(http.MethodGet, s.httpAddr+"/key.json?key="+url.QueryEscape(k.String()), nil)
	if err == nil {
		err = answer.failure()
	}
	if err != nil {
		return history.Outcome{}, err
	}
	var page struct {
		Entries []struct{ Next *struct{ Allowed bool } }
	}
	if json.Unmarshal(answer.body, &page) != nil || len(page.Entries) != 1 || page.Entries[0].Next == nil {
		return history.Outcome{}, fmt.Errorf("no verdict in %s", answer.body)
	}
	return history.Outcome{OK: page.Entries[0].Next.Allowed, VerdictOnly: true}, nil
}

func envoyRequestFor(k soakKey, c history.Call) *rls.RateLimitRequest {
	request := envoyCall("soak", k.kind.name, k.id)
	request.HitsAddend = uint32(c.N)
	return request
}

func outcomeOfEnvoy(response *rls.RateLimitResponse) (history.Outcome, error) {
	if len(response.GetStatuses()) != 1 {
		return history.Outcome{}, fmt.Errorf("not one status in %v", response)
	}
	if response.GetOverallCode() != rls.RateLimitResponse_OK {
		return history.Outcome{VerdictOnly: true}, nil // Envoy is told that nothing remains, even if a smaller cost would pass
	}
	return history.Outcome{OK: true, Limit: envoyLimit, Remaining: int(response.GetStatuses()[0].GetLimitRemaining())}, nil
}

func (s *session) viaJSON(k soakKey, c history.Call) (history.Outcome, error) {
	request, _ := protojson.Marshal(envoyRequestFor(k, c))
	answer, err := s.request(http.MethodPost, s.api+"/json", request, "Authorization", "Bearer "+s.token())
	if err == nil {
		err = answer.failure()
	}
	var response rls.RateLimitResponse
	if err == nil {
		err = protojson.Unmarshal(answer.body, &response)
	}
	if err != nil {
		return history.Outcome{}, err
	}
	return outcomeOfEnvoy(&response)
}

func (s *session) viaGRPC(k soakKey, c history.Call) (_ history.Outcome, err error) {
	if s.envoy == nil {
		soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: callTimeout}
		s.envoy, err = grpc.NewClient("passthrough:///"+s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithConnectParams(soon))
		if err != nil {
			return history.Outcome{}, err
		}
	}
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(context.Background(), "rlserver-token", s.token()), callTimeout)
	defer cancel()
	response, err := rls.NewRateLimitServiceClient(s.envoy).ShouldRateLimit(ctx, envoyRequestFor(k, c))
	switch code := status.Code(err); {
	case err == nil:
		return outcomeOfEnvoy(response)
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		err = errDenied
	case code == codes.Unavailable, code == codes.DeadlineExceeded:
		err = errUncertain
	}
	return history.Outcome{}, err
}

func (s *session) viaGo(k soakKey, c history.Call) (_ history.Outcome, err error) {
	if s.limits == nil {
		s.limits, err = client.New(client.Options{
			URL: "redis://" + s.token() + "@" + s.addr, Timeout: callTimeout, Fallback: client.FailClosed, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			return history.Outcome{}, err
		}
	}
	d, err := callWithGo(s.limits, k, c)
	if err == nil && !d.Degraded {
		return outcomeOfDecision(c, d), nil
	}
	outage := err == nil || errors.Is(err, client.ErrUnavailable)
	if reply, ok := errors.AsType[redis.Error](errors.Join(err, d.Cause)); ok {
		err = errorOfText(reply.Error())
	} else if outage {
		err = errUncertain
	}
	return history.Outcome{}, err
}

// callWithGo returns the result of a call that is no decision in Allowed.
func callWithGo(limits *client.Client, k soakKey, c history.Call) (d client.Decision, err error) {
	ctx, holder := context.Background(), fmt.Sprint("holder", c.N)
	prefix, key, _ := strings.Cut(k.String(), ":")
	rule, leases := limits.MustRule(prefix), limits.MustSemaphore(prefix, history.Leases, day)
	options := []client.CallOption{client.Cost(int64(c.N))}
	d.Allowed = true
	switch c.Action {
	case history.Decide:
		if c.Token != 0 {
			options = append(options, client.Token(tokenOf(c)))
		}
		if c.Force {
			options = append(options, client.Force())
		}
		if c.Peek {
			return rule.Peek(ctx, key, options...)
		}
		return rule.Allow(ctx, key, options...)
	case history.Queue:
		return limits.MustLimiter(prefix, client.Limit(fmt.Sprint(k.kind.queue, " 1 ", queueStep))).Allow(ctx, key, client.Delay(maxDelay))
	case history.Acquire:
		return leases.Acquire(ctx, key, holder)
	case history.Release:
		d.Allowed, err = leases.Release(ctx, key, holder)
	case history.Settle:
		d.Allowed, err = rule.Settle(ctx, key, tokenOf(c), int64(c.N))
	case history.Ban:
		err = rule.Ban(ctx, key, day)
	case history.Unban:
		err = rule.Unban(ctx, key)
	case history.Assign:
		if c.N == 0 {
			return d, rule.Unassign(ctx, key)
		}
		err = rule.Assign(ctx, key, k.kind.name, client.Forever)
	case history.Override:
		if c.N == 0 {
			return d, rule.EndOverrides(ctx, key)
		}
		err = rule.Override(ctx, key, client.Limit(fmt.Sprintf(k.kind.rule, c.N)), client.Forever)
	}
	return d, err
}
