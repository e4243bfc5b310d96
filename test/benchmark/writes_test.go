package benchmark

import (
	"fmt"
	"sync"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// settlingTime lets new tenants report their first usage and load.
const settlingTime = 15 * time.Second

// useDefaultMinHistory replaces the sandbox's short minimum history, with which the confidence of every WorkingSet would
// rise during a measurement.
func useDefaultMinHistory(options *sandbox.Options) {
	harness.WithArgs(sandbox.Controller, "--min-history="+recommender.DefaultMinHistory.String())(options)
}

// BenchmarkWrites counts the writes that the agents and the controller cause in etcd.
func BenchmarkWrites(b *testing.B) {
	b.Run("usage-changes", benchmarkUsageChanges)
	b.Run("burst", benchmarkBurstWrites)
	b.Run("card-watches", benchmarkCardWatches)
}

// benchmarkUsageChanges raises the usage of one of a card's 32 tenants ten times.
func benchmarkUsageChanges(b *testing.B) {
	c := harness.StartCluster(b, "nodes: [{name: n, cards: [h100-80gb]}]", useDefaultMinHistory)
	startTenants(c, 32, "vram=2Gi", WithAnnotation(kubelet.AnnotationVRAMUsed, "500Mi"))
	time.Sleep(settlingTime)

	counter := startWriteCounter(c)
	for step := 1; step <= 10; step++ {
		c.RunKubectl("annotate", "--overwrite", "pod/tenant-0", fmt.Sprintf("%s=%dMi", kubelet.AnnotationVRAMUsed, 500+100*step))
		// The agent's sample and the controller's batch take a second each.
		time.Sleep(3 * time.Second)
	}
	counts := counter.takeCounts()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(counts[cardKeyPrefix]), "card-writes")
	b.ReportMetric(float64(counts[workingSetKeyPrefix]), "workingset-writes")
}

// benchmarkBurstWrites starts 20 tenants for each node at once. It counts the writes until they have settled, and in the
// following half minute.
func benchmarkBurstWrites(b *testing.B) {
	const (
		nodeCount      = 20
		podCount       = 20 * nodeCount
		steadyDuration = 30 * time.Second
	)
	c := harness.StartCluster(b, formatH100Fleet(nodeCount, false), useDefaultMinHistory)
	counter := startWriteCounter(c)
	startTenants(c, podCount, "vram=20Gi", WithAnnotation(kubelet.AnnotationVRAMUsed, "10Gi"))
	time.Sleep(settlingTime)
	burstCounts := counter.takeCounts()
	time.Sleep(steadyDuration)
	steadyCounts := counter.takeCounts()

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(burstCounts[cardKeyPrefix])/podCount, "card-writes/pod")
	b.ReportMetric(float64(burstCounts[workingSetKeyPrefix])/podCount, "workingset-writes/pod")
	b.ReportMetric(float64(steadyCounts[cardKeyPrefix]), "later-card-writes")
	b.ReportMetric(float64(steadyCounts[workingSetKeyPrefix]), "later-workingset-writes")
}

// benchmarkCardWatches measures the API server's CPU time for a write of a card's status, while each agent of a cluster
// watches the cards of its node.
func benchmarkCardWatches(b *testing.B) {
	const writeCount = 200
	env := startH100Env(b, 1, false)
	card := env.ListCards()[0]
	writer := kube.CardWriter{Client: env.Client, FieldManager: sandbox.Agent}
	apiServer := env.ComponentProcess(sandbox.APIServer)
	status := v1alpha1.GPUCardStatus{Usage: card.Status.Usage}

	b.ReportMetric(0, "ns/op")
	watchCount := 0
	for _, agentCount := range []int{0, 500, 5000} {
		for ; watchCount < agentCount; watchCount++ {
			b.Cleanup(watchCardsOfNode(env.Cluster, fmt.Sprint("other-", watchCount)).Stop)
		}
		oldCPUSeconds := readCPUSeconds(env.Cluster, apiServer)
		for range writeCount {
			status.Usage.Watts++
			env.RequireNoError(writer.ApplyStatus(env.Context(), card.Name, status))
		}
		cpuSeconds := readCPUSeconds(env.Cluster, apiServer) - oldCPUSeconds
		b.ReportMetric(1000*cpuSeconds/writeCount, fmt.Sprintf("cpu-ms/write-with-%d-agents", agentCount))
	}
}

func watchCardsOfNode(c *harness.Cluster, nodeName string) watch.Interface {
	selector := client.MatchingFieldsSelector{Selector: fields.OneTermEqualSelector(v1alpha1.FieldNodeName, nodeName)}
	watcher, err := c.Client.Watch(c.Context(), &v1alpha1.GPUCardList{}, selector)
	c.RequireNoError(err)
	return watcher
}

// startTenants creates the pods tenant-0 to tenant-<podCount-1>, and waits until they run.
func startTenants(c *harness.Cluster, podCount int, limits string, options ...PodOption) {
	var group errgroup.Group
	group.SetLimit(16)
	for index := range podCount {
		group.Go(func() error {
			return c.Client.Create(c.Context(), NewPod(fmt.Sprint("tenant-", index), limits, options...))
		})
	}
	c.RequireNoError(group.Wait())
	c.WaitUntil(func() error {
		var pods corev1.PodList
		c.RequireNoError(c.Client.List(c.Context(), &pods, client.MatchingFields{"status.phase": string(corev1.PodRunning)}))
		return CheckValue("running pods", len(pods.Items), podCount)
	})
}

// writeCounter counts the writes to GPUCards and WorkingSets. It is safe for concurrent use.
type writeCounter struct {
	mu             sync.Mutex
	countsByPrefix map[string]int
}

func startWriteCounter(c *harness.Cluster) *writeCounter {
	counter := &writeCounter{countsByPrefix: map[string]int{}}
	etcdClient := c.ConnectToEtcd()
	for _, keyPrefix := range []string{cardKeyPrefix, workingSetKeyPrefix} {
		responses := etcdClient.Watch(c.Context(), keyPrefix, etcd.WithPrefix())
		go func() {
			for response := range responses {
				counter.mu.Lock()
				counter.countsByPrefix[keyPrefix] += len(response.Events)
				counter.mu.Unlock()
			}
		}()
	}
	return counter
}

// takeCounts returns the number of writes since the previous call, by key prefix.
func (w *writeCounter) takeCounts() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	counts := w.countsByPrefix
	w.countsByPrefix = map[string]int{}
	return counts
}
