package benchmark

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/harness"
)

const (
	webPendingPodCount = 10
	// webChurnInterval is the time between two writes to a card, which keep the page's reports out of date.
	webChurnInterval = 200 * time.Millisecond
)

// browserMeasurements is the output of test/browser/benchmark.ts.
type browserMeasurements struct {
	StartedAt           time.Time `json:"startedAt"`
	FirstViewAt         time.Time `json:"firstViewAt"`
	FirstViewCPUSeconds float64   `json:"firstViewCPUSeconds"`
	ChangeSeconds       float64   `json:"changeSeconds"`
	FilterSeconds       float64   `json:"filterSeconds"`
	CardSeconds         float64   `json:"cardSeconds"`
}

// BenchmarkWebPage times `kubectl berth ui` in Chromium, on a cluster that is 90% full and changes constantly. It needs
// the packages that `make test-browser` installs.
func BenchmarkWebPage(b *testing.B) {
	for _, nodeCount := range []int{500, 5000} {
		b.Run(fmt.Sprintf("nodes=%d", nodeCount), func(b *testing.B) {
			env := startH100Env(b, nodeCount, false)
			env.storeUsage(env.storeTenants())
			benchmarkWebPage(b, env)
		})
	}
}

func benchmarkWebPage(b *testing.B, env *testEnv) {
	oversizedRequests := slices.Repeat([]gpuRequest{"100Gi"}, webPendingPodCount)
	env.storeObjects(podKeyPrefix, env.newPods(unschedulableNamespace, oversizedRequests, formatBerthLimits))
	go wait.UntilWithContext(b.Context(), env.touchCard, webChurnInterval)

	for b.Loop() {
		proxyURL, getDataTime := env.startListTimingProxy()
		measured := env.runBrowserBenchmark(proxyURL)
		dataAt := getDataTime()
		b.ReportMetric(dataAt.Sub(measured.StartedAt).Seconds(), "start-to-data-s")
		b.ReportMetric(measured.FirstViewAt.Sub(dataAt).Seconds(), "data-to-view-s")
		b.ReportMetric(measured.FirstViewCPUSeconds, "start-to-view-cpu-s")
		b.ReportMetric(measured.ChangeSeconds, "change-s")
		b.ReportMetric(measured.FilterSeconds, "filter-s")
		b.ReportMetric(measured.CardSeconds, "open-card-s")
	}
}

// touchCard changes an annotation of one card.
func (e *testEnv) touchCard(ctx context.Context) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/time":%q}}}`, time.Now().String())
	err := e.Client.Patch(ctx, &v1alpha1.GPUCard{Name: "n-1-0000-18-00-0"}, client.RawPatch(types.MergePatchType, patch))
	if err != nil && ctx.Err() == nil {
		e.T().Errorf("patching a card: %v", err)
	}
}

// startListTimingProxy starts a proxy to the API server. getDataTime returns when it finished sending the last list of
// pods, nodes or cards.
func (e *testEnv) startListTimingProxy() (proxyURL string, getDataTime func() time.Time) {
	var mutex sync.Mutex
	var dataAt time.Time
	proxy := e.NewAPIServerProxy(e.AdminConfig)
	server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		proxy.ServeHTTP(writer, request)
		if slices.Contains([]string{"pods", "nodes", "gpucards"}, path.Base(request.URL.Path)) && !request.URL.Query().Has("watch") {
			mutex.Lock()
			defer mutex.Unlock()
			dataAt = time.Now()
		}
	}))
	e.T().Cleanup(server.Close)
	return server.URL, func() time.Time {
		mutex.Lock()
		defer mutex.Unlock()
		return dataAt
	}
}

func (e *testEnv) runBrowserBenchmark(apiServerURL string) browserMeasurements {
	command := exec.CommandContext(e.Context(), "node", filepath.Join(harness.RepositoryRoot(), "test", "browser", "benchmark.ts"), apiServerURL)
	command.Env = append(os.Environ(), "KUBECONFIG="+e.Kubeconfig, "KUBECACHEDIR="+e.Dir)
	command.Stderr = os.Stderr
	output, err := command.Output()
	e.RequireNoError(err)
	var measured browserMeasurements
	e.RequireNoError(json.Unmarshal(output, &measured))
	return measured
}
