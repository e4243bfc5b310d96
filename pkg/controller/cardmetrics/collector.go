// Package cardmetrics exports the metrics of berth-controller. Gauges are computed from the caches at each scrape.
package cardmetrics

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/recommender"
)

// Collector is the prometheus.Collector for metrics.Controller.
type Collector struct {
	metrics          metrics.Controller
	cache            client.Reader
	pods             *podcache.Cache
	evictor          *eviction.Evictor
	getConflictCount func() int64
}

// NewCollector returns a Collector. getConflictCount returns the number of pods that were failed for a grant conflict.
func NewCollector(cache client.Reader, pods *podcache.Cache, evictor *eviction.Evictor, getConflictCount func() int64) *Collector {
	return &Collector{
		metrics:          metrics.NewController(),
		cache:            cache,
		pods:             pods,
		evictor:          evictor,
		getConflictCount: getConflictCount,
	}
}

// SetupWithManager registers the Collector once mgr is the leader, so that sums over replicas are correct.
func (c *Collector) SetupWithManager(mgr manager.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(context.Context) error {
		return runtimemetrics.Registry.Register(c)
	}))
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	c.metrics.Describe(out)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	var cards v1alpha1.GPUCardList
	var workingSets v1alpha1.WorkingSetList
	err := errors.Join(
		c.cache.List(context.Background(), &cards, client.UnsafeDisableDeepCopy),
		c.cache.List(context.Background(), &workingSets, client.UnsafeDisableDeepCopy),
	)
	if err != nil {
		err = fmt.Errorf("listing GPUCards and WorkingSets: %w", err)
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	for index := range cards.Items {
		c.collectCard(out, &cards.Items[index])
	}
	for namespace, bytes := range c.sumReclaimableByNamespace(workingSets.Items) {
		c.metrics.Reclaimable.Send(out, float64(bytes), namespace)
	}
	for reason, count := range c.evictor.EvictionCounts() {
		c.metrics.Evictions.Send(out, float64(count), string(reason))
	}
	for cause, count := range c.evictor.DeferralCounts() {
		c.metrics.DeferredEvictions.Send(out, float64(count), string(cause))
	}
	c.metrics.GrantConflicts.Send(out, float64(c.getConflictCount()))
}

func (c *Collector) collectCard(out chan<- prometheus.Metric, card *v1alpha1.GPUCard) {
	labels := []string{card.Name, card.Spec.NodeName, card.Labels[v1alpha1.LabelModel]}
	isReady := meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
	isQuarantined := meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionQuarantined)
	c.metrics.Ready.Send(out, metrics.BoolToFloat(isReady), labels...)
	c.metrics.Quarantined.Send(out, metrics.BoolToFloat(isQuarantined), labels...)
	if totals := card.Status.Totals; totals != nil {
		c.metrics.VRAM.Send(out, float64(size.FromQuantity(&totals.VRAM)), labels...)
		c.metrics.Budgeted.Send(out, float64(size.FromQuantity(&totals.Budgeted)), labels...)
		c.metrics.Free.Send(out, float64(size.FromQuantity(&totals.Free)), labels...)
		c.metrics.Tenants.Send(out, float64(totals.Tenants), labels...)
		c.metrics.Borrowed.Send(out, float64(size.FromQuantity(totals.Borrowed)), labels...)
	}
	if layout := card.Status.MIG; layout != nil {
		c.metrics.Stranded.Send(out, float64(size.FromQuantity(&layout.Stranded.VRAM)), labels...)
	}
}

// sumReclaimableByNamespace returns the VRAM that running pods are granted above their recommendations. Every namespace
// that has a WorkingSet has an entry.
func (c *Collector) sumReclaimableByNamespace(workingSets []v1alpha1.WorkingSet) map[string]size.Bytes {
	sums := map[string]size.Bytes{}
	for index := range workingSets {
		workingSet := &workingSets[index]
		var sum size.Bytes
		for _, pod := range c.pods.ListInWorkingSet(client.ObjectKeyFromObject(workingSet)) {
			sum += recommender.ReadAllocation(pod.Pod, workingSet.Spec.Container).ComputeReclaimable(&workingSet.Status)
		}
		sums[workingSet.Namespace] += sum
	}
	return sums
}
