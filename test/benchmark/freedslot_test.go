package benchmark

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	. "github.com/berth-sh/berth/test/fixture"
)

// freedSlotCount is the number of tenants that a run of BenchmarkFreedSlot deletes.
const freedSlotCount = 200

// BenchmarkFreedSlot measures a full cluster of 500 nodes with a constant backlog. In each step a tenant is deleted, a
// waiting pod is bound, and a new pod is created and rejected. With -baseline, that build is measured too.
func BenchmarkFreedSlot(b *testing.B) {
	env := startH100Env(b, 500, false)
	tenants := env.storeTenantOnEachCard()
	schedulers := []schedulerUnderTest{newBerthScheduler()}
	if *baselinePath != "" {
		schedulers = append(schedulers, newBaselineScheduler())
	}

	// No card fits two of these budgets, or one of them beside a tenant.
	fourBudgets := []gpuRequest{"40Gi", "50Gi", "60Gi", "70Gi"}
	var distinctBudgets []gpuRequest
	for mebibytes := 40 << 10; mebibytes < 70<<10; mebibytes++ {
		distinctBudgets = append(distinctBudgets, gpuRequest(fmt.Sprint(mebibytes, "Mi")))
	}
	cases := []struct {
		name         string
		budgets      []gpuRequest
		waitingCount int
	}{
		{name: "30", budgets: fourBudgets, waitingCount: 30},
		{name: "400", budgets: fourBudgets, waitingCount: 400},
		{name: "5000", budgets: fourBudgets, waitingCount: 5000},
		{name: "5000-distinct", budgets: distinctBudgets, waitingCount: 5000},
	}
	for _, tc := range cases {
		for _, scheduler := range schedulers {
			b.Run(tc.name+"/"+scheduler.name, func(b *testing.B) {
				var results []measurements
				for range *roundCount {
					requests := sampleRequests(tc.budgets, tc.waitingCount+freedSlotCount)
					results = append(results, env.measureFreedSlots(scheduler, tenants[:freedSlotCount], requests))
				}
				b.ReportMetric(0, "ns/op")
				for unit, median := range computeMedians(results) {
					b.ReportMetric(median, unit)
				}
			})
		}
	}
}

// storeTenantOnEachCard stores one bound pod with a budget of 70Gi for each card, and returns those pods.
func (e *testEnv) storeTenantOnEachCard() []*corev1.Pod {
	cards := fleet.NewGPUCards(e.nodes)
	tenants := e.newPods(tenantNamespace, slices.Repeat([]gpuRequest{"70Gi"}, len(cards)), formatBerthLimits)
	for index, pod := range tenants {
		cardGrant := grant.Grant{Container: pod.Spec.Containers[0].Name, Card: cards[index].Name, VRAM: 70 * size.Gi}
		tenants[index] = BindPod(e.T(), pod, cards[index].Spec.NodeName, grant.Record{PodUID: pod.UID, Grants: []grant.Grant{cardGrant}})
	}
	e.CreateObject(&corev1.Namespace{Name: tenantNamespace})
	e.storeObjects(podKeyPrefix, tenants)
	return tenants
}

// measureFreedSlots deletes one of tenants after another, for at most maxRunDuration. The last len(tenants) of requests
// arrive during the run, and the others are waiting when it begins.
func (e *testEnv) measureFreedSlots(schedulerType schedulerUnderTest, tenants []*corev1.Pod, requests []gpuRequest) measurements {
	e.deletePreviousRun()
	// Restore the deleted tenants for the next run.
	defer e.storeObjects(podKeyPrefix, tenants)
	pods := e.newPods(unschedulableNamespace, requests, formatBerthLimits)
	waitingCount := len(pods) - len(tenants)
	e.storeObjects(podKeyPrefix, pods[:waitingCount])

	watcher := e.WatchPods()
	defer watcher.Stop()
	scheduler := schedulerType.start(e)
	defer scheduler.Kill()
	meter := throughputMeter{env: e, watcher: watcher, scheduler: scheduler}
	meter.measure(unschedulableNamespace, waitingCount, time.Hour, func() {})
	e.waitForWritesToStop(time.Second)

	oldWriteCount := e.countWrites()
	oldCPUSeconds := readCPUSeconds(e.Cluster, scheduler)
	startTime := time.Now()
	bindCount := 0
	for bindCount < len(tenants) && time.Since(startTime) < maxRunDuration {
		e.RequireNoError(e.Client.Delete(e.Context(), tenants[bindCount], client.GracePeriodSeconds(0)))
		meter.waitForPod(func(pod *corev1.Pod) bool { return pod.Namespace == unschedulableNamespace && pod.Spec.NodeName != "" })
		newPod := pods[waitingCount+bindCount]
		e.RequireNoError(e.Client.Create(e.Context(), newPod))
		meter.waitForPod(func(pod *corev1.Pod) bool { return pod.UID == newPod.UID && isProcessed(pod, unschedulableNamespace) })
		bindCount++
	}
	e.waitForWritesToStop(time.Second)

	// The benchmark's own writes are the update and deletion of a tenant, and the creation of a pod.
	const ownWritesPerBind = 3
	return measurements{
		"cpu-ms/bind": 1000 * (readCPUSeconds(e.Cluster, scheduler) - oldCPUSeconds) / float64(bindCount),
		"writes/bind": float64(e.countWrites()-oldWriteCount)/float64(bindCount) - ownWritesPerBind,
	}
}

// waitForPod waits for a watch event whose pod satisfies isExpected.
func (m throughputMeter) waitForPod(isExpected func(*corev1.Pod) bool) {
	for {
		if pod := m.receivePod(); pod != nil && isExpected(pod) {
			return
		}
	}
}
