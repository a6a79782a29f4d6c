package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"rlserver/engine"
	"rlserver/engine/limit"
	"rlserver/internal/service"
	"rlserver/rules"
)

var _ Source = (*service.Service)(nil)

// A fakeSource says what a test has put in it.
type fakeSource struct {
	status      service.Status
	refused     []engine.KeyCount
	statusCalls int
}

func (f *fakeSource) Status() service.Status {
	f.statusCalls++
	return f.status
}

func (f *fakeSource) Ready() error { return f.status.NotReady }

func (f *fakeSource) Overview([][]byte) *service.Overview {
	node := new(service.NodeStatus)
	for _, top := range f.refused {
		node.Refused = append(node.Refused, service.TopKey{Key: []byte(top.Key), Count: top.Count})
	}
	return &service.Overview{Local: f.status, Nodes: []service.Node{{Status: node}}}
}

func (*fakeSource) LookUp(int, []byte) (service.KeyStatus, error) { return service.KeyStatus{}, nil }

func showing(source Source, config Config) *Handler {
	h := New(config)
	h.Show(source)
	return h
}

func request(method, path string) *http.Request {
	return httptest.NewRequest(method, "http://localhost:9379"+path, nil)
}

func answer(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	return answer(h, request(http.MethodGet, path))
}

// numberedRules returns n rules, "0:*" and up, that each admit one call on a key.
// calls says how many a rule has had.
func numberedRules(t *testing.T, n int, calls map[int]int) []*rules.Rule {
	t.Helper()
	text := []byte("[rules]\n")
	for i := range n {
		text = fmt.Appendf(text, "'%d:*' = 'sliding 1 1d'\n", i)
	}
	parsed, err := rules.Parse(text)
	require.NoError(t, err)

	e := engine.New(engine.Options{})
	defer e.Close()
	tx := e.NewTx()
	for rule, times := range calls {
		key := engine.KeyOf(fmt.Appendf(nil, "%d:ada", rule))
		for range times {
			tx.Run(key.Lock(), e.Now(), func() {
				var d limit.Decision
				matched := parsed.Match(key.Name())
				require.NoError(t, tx.Decide(key, &limit.Request{Limit: matched.Limits[0], Cost: 1}, &d))
				matched.Count(tx, &d)
			})
		}
	}
	return parsed.All()
}
