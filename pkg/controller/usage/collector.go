package usage

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
)

// counterRetention is how long the counters of a namespace and model are exported after their last increase.
const counterRetention = 24 * time.Hour

// collector is the prometheus.Collector for metrics.Usage. It is safe for concurrent use.
type collector struct {
	metrics.Usage
	meter *eventMeter
	clock clock.PassiveClock

	mu              sync.Mutex
	counters        map[accounting.NamespaceModel]counter
	recordedThrough time.Time
}

type counter struct {
	amounts   v1alpha1.UsageAmounts
	updatedAt time.Time
}

func newCollector(meter *eventMeter, clock clock.PassiveClock) *collector {
	return &collector{Usage: metrics.NewUsage(), meter: meter, clock: clock, counters: map[accounting.NamespaceModel]counter{}}
}

// addRecordedUsage increases the counters by the amounts of entries.
func (c *collector) addRecordedUsage(entries []v1alpha1.UsageEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	for _, entry := range entries {
		key := accounting.NamespaceModel{Namespace: entry.Namespace, Model: entry.Model}
		updated := counter{amounts: c.counters[key].amounts, updatedAt: now}
		accounting.AddAmounts(&updated.amounts, entry.UsageAmounts)
		c.counters[key] = updated
	}
}

// setRecordedThrough stores the time up to which all shards are written, and removes the expired counters.
func (c *collector) setRecordedThrough(through time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordedThrough = through
	maps.DeleteFunc(c.counters, func(_ accounting.NamespaceModel, value counter) bool {
		return c.clock.Since(value.updatedAt) > counterRetention
	})
}

// getRecordedThrough returns the zero time until this process has written the history.
func (c *collector) getRecordedThrough() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recordedThrough
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	shares := c.meter.sumCurrentShares()
	c.mu.Lock()
	counters := maps.Clone(c.counters)
	c.mu.Unlock()

	for key, totals := range shares {
		c.collectTotals(out, &totals, key.Namespace, key.Model)
		// A counter starts at 0, because Prometheus does not count the first value of a series as an increase.
		if _, exists := counters[key]; !exists {
			counters[key] = counter{}
		}
	}
	for key, value := range counters {
		c.GrantedVRAMTotal.Send(out, float64(value.amounts.GrantedMiBSeconds)*float64(size.Mi), key.Namespace, key.Model)
		c.CardTimeTotal.Send(out, float64(value.amounts.CardMilliseconds)/1000, key.Namespace, key.Model)
	}
	c.RecordedThrough.Send(out, float64(max(0, c.getRecordedThrough().Unix())))
}

func (c *collector) collectTotals(out chan<- prometheus.Metric, totals *accounting.Totals, labels ...string) {
	c.GrantedVRAM.Send(out, float64(totals.GrantedVRAM), labels...)
	c.GrantedCards.Send(out, totals.GrantedCards, labels...)
	if totals.MeasuredVRAM == 0 {
		return
	}
	c.UsedVRAM.Send(out, float64(totals.UsedVRAM), labels...)
	c.IdleVRAM.Send(out, float64(totals.IdleVRAM), labels...)
	c.WastedVRAM.Send(out, float64(totals.WastedVRAM), labels...)
	c.IdleTime.Send(out, totals.ComputeIdleDuration(c.clock.Now()).Seconds(), labels...)
	c.IdleWholeCards.Send(out, float64(totals.IdleWholeCardCount), labels...)
	c.IdleMIGInstances.Send(out, float64(totals.IdleMIGInstanceCount), labels...)
}
