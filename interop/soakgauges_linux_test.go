package interop

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const diskMetric = "disk_bytes"

// The slack is what a gauge swings by in a healthy server. The disk's is a log rewrite.
var soakGauges = []struct {
	name, metric string
	unit, slack  float64
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 16},
	{"goroutines", "go_goroutines", 1, 20},
	{"descriptors", "process_open_fds", 1, 20},
	{"disk MiB", diskMetric, 1 << 20, 48},
}

// A gaugeWatch samples what the nodes use.
type gaugeWatch struct {
	soak *soak

	mu      sync.Mutex
	samples map[*node][][]float64 // each has a value for each of soakGauges
	from    map[*node]int         // the first sample of the node's last process
}

func (s *soak) watchGauges(ctx context.Context, running *sync.WaitGroup) *gaugeWatch {
	w := &gaugeWatch{soak: s, samples: make(map[*node][][]float64), from: make(map[*node]int)}
	for _, n := range s.nodes {
		running.Go(func() {
			s.newCaller(0).repeat(ctx, workload{func(c *caller) { w.sample(n, c.operatorAt(n)) }, min(*soakTime/100, time.Second)})
		})
	}
	return w
}

func (w *gaugeWatch) sample(n *node, s *session) {
	answer, err := s.request(http.MethodGet, s.httpAddr+"/metrics", nil)
	if err != nil || answer.status != http.StatusOK {
		return // it is down or paused
	}
	metrics := fmt.Appendf(answer.body, "%s %d\n", diskMetric, diskUsed(n))
	var values []float64
	for _, gauge := range soakGauges {
		match := regexp.MustCompile(`\n` + gauge.metric + ` (.*)`).FindSubmatch(metrics)
		if !assert.NotNil(w.soak.t, match, gauge.metric) {
			return
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		assert.NoError(w.soak.t, err)
		values = append(values, value/gauge.unit)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.samples[n] = append(w.samples[n], values)
}

// startComparing is called once no process will be restarted again.
func (w *gaugeWatch) startComparing() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for n, samples := range w.samples {
		w.from[n] = len(samples)
	}
}

// assertFlat compares the first third of the samples with the last. It goes by their
// lower quartiles, which a leak raises and a fault or a flood does not.
func (w *gaugeWatch) assertFlat() {
	t := w.soak.t
	quartile := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/4] }
	for _, n := range w.soak.nodes {
		for i, gauge := range soakGauges {
			var all []float64
			for _, sample := range w.samples[n] {
				all = append(all, sample[i])
			}
			values := all[w.from[n]:]
			require.GreaterOrEqual(t, len(values), 3, "too few samples")
			first, last := quartile(values[:len(values)/3]), quartile(values[len(values)*2/3:])
			t.Logf("%s: %-12s first %4.0f, last %4.0f, peak %4.0f", n.ip, gauge.name, first, last, slices.Max(all))
			assert.LessOrEqual(t, last, first*1.25+gauge.slack, "%s: %s", n.ip, gauge.name)
		}
	}
}
