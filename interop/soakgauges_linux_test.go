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
)

const (
	diskMetric, residentMetric = "disk_bytes", "process_resident_memory_bytes"
	// samplesAtEnds are taken before the first fault and after the last, since a short soak has few.
	samplesAtEnds = 4
)

// The slack is what a gauge swings by in a healthy server. The disk's is a log rewrite.
var soakGauges = []struct {
	name, metric string
	unit, slack  float64
}{
	{"resident MiB", residentMetric, 1 << 20, 16},
	{"goroutines", "go_goroutines", 1, 20},
	{"descriptors", "process_open_fds", 1, 20},
	{"disk MiB", diskMetric, 1 << 20, 48},
}

// A gaugeWatch samples what the nodes use. A sample has a value for each of soakGauges.
type gaugeWatch struct {
	soak *soak

	mu    sync.Mutex
	peaks map[*node][]float64
	// atRest has the samples taken between faults. During one, waiting calls hold more of everything.
	atRest map[*node][][]float64
}

func (s *soak) watchGauges(ctx context.Context, running *sync.WaitGroup) *gaugeWatch {
	w := &gaugeWatch{soak: s, peaks: make(map[*node][]float64), atRest: make(map[*node][][]float64)}
	for _, n := range s.nodes {
		w.peaks[n] = make([]float64, len(soakGauges))
	}
	for _, n := range s.nodes {
		running.Go(func() { s.newCaller(0).repeat(ctx, workload{func(*caller) { w.sample(n) }, time.Second}) })
	}
	return w
}

// sample returns nil if the node is down or paused.
func (w *gaugeWatch) sample(n *node) (values []float64) {
	s := w.soak.newSession(n, "default", operatorPassword)
	defer s.close()
	answer, err := s.request(http.MethodGet, s.httpAddr+"/metrics", nil)
	if err != nil || answer.status != http.StatusOK {
		return nil
	}
	metrics := fmt.Appendf(answer.body, "%s %d\n", diskMetric, diskUsed(n))
	for _, gauge := range soakGauges {
		match := regexp.MustCompile(`\n` + gauge.metric + ` (.*)`).FindSubmatch(metrics)
		if !assert.NotNil(w.soak.t, match, gauge.metric) {
			return nil
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		assert.NoError(w.soak.t, err)
		values = append(values, value/gauge.unit)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, value := range values {
		w.peaks[n][i] = max(w.peaks[n][i], value)
	}
	return values
}

// sampleAtRest is for the test's own goroutine.
func (w *gaugeWatch) sampleAtRest(times int) {
	for range times {
		time.Sleep(min(*soakTime/100, 2*time.Second))
		w.soak.awaitEveryNode("the metrics are read", func(n *node) bool {
			values := w.sample(n)
			if values != nil {
				w.atRest[n] = append(w.atRest[n], values)
			}
			return values != nil
		})
	}
}

// startComparing is called once no process will be restarted again.
func (w *gaugeWatch) startComparing() {
	clear(w.atRest)
	w.sampleAtRest(samplesAtEnds)
}

// assertFlat compares the first third of the samples with the last. It goes by their
// lower quartiles, which a leak raises and what is left of a flood does not.
// It also holds the peak of memory to its bound.
func (w *gaugeWatch) assertFlat() {
	t := w.soak.t
	quartile := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/4] }
	for _, n := range w.soak.nodes {
		for i, gauge := range soakGauges {
			var values []float64
			for _, sample := range w.atRest[n] {
				values = append(values, sample[i])
			}
			first, last := quartile(values[:len(values)/3]), quartile(values[len(values)*2/3:])
			t.Logf("%s: %-12s first %4.0f, last %4.0f, peak %4.0f", n.ip, gauge.name, first, last, w.peaks[n][i])
			assert.LessOrEqual(t, last, first*1.25+gauge.slack, "%s: %s", n.ip, gauge.name)
			if gauge.metric == residentMetric {
				assert.LessOrEqual(t, w.peaks[n][i], w.soak.mostResidentMiB(), "%s: the peak of %s", n.ip, gauge.name)
			}
		}
	}
}
