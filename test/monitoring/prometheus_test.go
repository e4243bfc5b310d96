//go:build monitoring

package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/agent/daemon"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	"github.com/berth-sh/berth/pkg/view"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// configTemplate takes the rule files, a token, and the addresses of the scheduler, the controller and the agents.
const configTemplate = `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%s]
scrape_configs:
- {job_name: berth-scheduler, scheme: https, tls_config: {insecure_skip_verify: true}, static_configs: [{targets: [%[3]q]}]}
- job_name: berth-controller
  scheme: https
  tls_config: {insecure_skip_verify: true}
  authorization: {credentials: %[2]q}
  honor_labels: true
  static_configs: [{targets: [%[4]q]}]
- {job_name: berth-agent, honor_labels: true, static_configs: [{targets: [%[5]q, %[6]q]}]}
`

// server is a Prometheus that scrapes a sandbox.
type server struct {
	address string
}

func findFreeAddress(t *testing.T) string {
	port, err := controlplane.FindFreePort()
	RequireNoError(t, err)
	return "127.0.0.1:" + port
}

// serveAgentMetrics returns the address at which the production collector of a node's agent is served. The sandbox's agents
// run in this process, and have no server of their own.
func serveAgentMetrics(c *harness.Cluster, nodeName string) string {
	registry := prometheus.NewRegistry()
	registry.MustRegister(daemon.NewCollector(c.NodeAgent(nodeName)))
	agentServer := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	c.T().Cleanup(agentServer.Close)
	return agentServer.Listener.Addr().String()
}

func startMonitoredCluster(t *testing.T) (*harness.Cluster, server) {
	schedulerAddress, controllerAddress := findFreeAddress(t), findFreeAddress(t)
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580, arc-b580, {model: a30, mig: true}]}, {name: orin, cards: [orin-nano]}]",
		harness.WithoutScheduler,
		harness.WithArgs(sandbox.Controller, "--metrics-bind-address="+controllerAddress, "--usage-period=1s"),
		func(options *sandbox.Options) { options.IdleDelay = 2 * time.Second })
	_, schedulerPort, _ := strings.Cut(schedulerAddress, ":")
	c.StartScheduler(nil, "--bind-address=127.0.0.1", "--secure-port="+schedulerPort, "--authorization-always-allow-paths=/metrics")

	config := fmt.Sprintf(configTemplate, strings.Join(listRulePaths(), ", "), c.CreateToken("prometheus", "berth-metrics-reader"),
		schedulerAddress, controllerAddress, serveAgentMetrics(c, "arc-0"), serveAgentMetrics(c, "orin-0"))
	started := server{address: findFreeAddress(t)}
	command := exec.CommandContext(t.Context(), getToolPath("prometheus"), "--log.level=warn",
		"--config.file="+c.WriteTempFile(config), "--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+started.address)
	command.Stderr = t.Output()
	RequireNoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait() // The end of the test has killed the process.
	})
	return c, started
}

// queryValue returns the first sample of an instant query. An empty result and NaN are errors.
func (s server) queryValue(query string) (float64, error) {
	response, err := http.PostForm("http://"+s.address+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return 0, err
	}
	var body struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if err := errors.Join(json.NewDecoder(response.Body).Decode(&body), response.Body.Close()); err != nil {
		return 0, fmt.Errorf("reading the result of %s: %w", query, err)
	}
	if len(body.Data.Result) == 0 {
		return 0, fmt.Errorf("the query %s has no result %s", query, body.Error)
	}
	return strconv.ParseFloat(body.Data.Result[0].Value[1].String(), 64)
}

func (s server) waitForResult(t *testing.T, query string) {
	t.Helper()
	WaitUntil(t, func() error {
		_, err := s.queryValue(query)
		return err
	})
}

func TestPrometheusScrapesSandbox(t *testing.T) {
	t.Parallel()
	c, server := startMonitoredCluster(t)
	c.CreateObject(&corev1.Namespace{Name: "research"})
	c.WaitForOutput("get serviceaccount default -n research")
	c.CreatePods(
		NewPod("llm", "vram=4Gi", WithCardSelector("berth.sh/model=arc-b580"), WithAnnotation(kubelet.AnnotationVRAMUsed, "1Gi")),
		NewPod("notebook", "gpu=1", WithNamespace("research"), WithCardSelector("berth.sh/model=arc-b580")),
		NewPod("instance", "mig-1g.6gb=1", WithNamespace("research")),
		NewPod("waiting", "vram=100Gi"),
	)
	server.waitForResult(t, "sum(berth_usage_idle_whole_cards + berth_usage_idle_mig_instances) == 2")

	t.Run("recording rules agree with kubectl berth usage", func(t *testing.T) {
		WaitUntil(t, func() error { return compareWithUsageReport(c.ForSubtest(t), server) })
	})
	t.Run("recording rules have results", func(t *testing.T) {
		for _, shipped := range listShippedRules(t) {
			if shipped.Record != "" {
				server.waitForResult(t, shipped.Record)
			}
		}
	})
	t.Run("alerts refer to exported metrics", func(t *testing.T) {
		for _, shipped := range listShippedRules(t) {
			for _, name := range regexp.MustCompile(`\b(berth|scheduler)_\w+`).FindAllString(shipped.Expr, -1) {
				// Workloads export their own metrics.
				if !strings.HasPrefix(name, "berth_workload_") {
					server.waitForResult(t, name)
				}
			}
		}
	})
	t.Run("dashboard queries have results", func(t *testing.T) {
		for _, query := range listDashboardQueries(t) {
			server.waitForResult(t, query)
		}
	})
}

// compareWithUsageReport returns an error unless the recording rules have the figures of each namespace.
func compareWithUsageReport(c *harness.Cluster, server server) error {
	var report view.UsageReport
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl("berth", "usage", "-o=json")), &report))
	errs := []error{CheckValue("number of namespaces", len(report.Items), 2)}
	for _, row := range report.Items {
		if row.UsedVRAM == nil || (row.Namespace == "default" && row.ReclaimableVRAM == nil) {
			return fmt.Errorf("namespace %s has no measurement or recommendation yet", row.Namespace)
		}
		expectedByMetric := map[string]float64{
			"usage_granted_bytes":      float64(row.GrantedVRAM),
			"usage_granted_cards":      row.GrantedCards,
			"usage_used_bytes":         float64(*row.UsedVRAM),
			"usage_idle_bytes":         float64(*row.IdleVRAM),
			"usage_wasted_bytes":       float64(*row.WastedVRAM),
			"usage_idle_whole_cards":   float64(row.IdleWholeCardCount),
			"usage_idle_mig_instances": float64(row.IdleMIGInstanceCount),
		}
		if row.ReclaimableVRAM != nil {
			expectedByMetric["reclaimable_bytes"] = float64(*row.ReclaimableVRAM)
		}
		for metric, expected := range expectedByMetric {
			query := fmt.Sprintf("namespace:berth_%s:sum{namespace=%q}", metric, row.Namespace)
			actual, err := server.queryValue(query)
			if err == nil && math.Abs(actual-expected) > 1e-6 {
				err = fmt.Errorf("%s is %v, expected %v", query, actual, expected)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// listDashboardQueries returns the queries of the panels and of the variables, as Grafana would send them.
func listDashboardQueries(t *testing.T) []string {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr string }
		}
	}
	RequireNoError(t, json.Unmarshal(readFile(t, filepath.Join(harness.ChartPath(), "files", "dashboard.json")), &dashboard))
	var queries []string
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`label_values\((\w+), (\w+)\)`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	variables := strings.NewReplacer("$card", ".*", "$namespace", ".*", "$__rate_interval", "1m", "$__range", "6h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}
