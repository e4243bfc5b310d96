package usage

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/test/fixture"
)

// environment is the stored objects and the clock that successive leaders share. The clock starts at 12:00 UTC.
type environment struct {
	t      *testing.T
	clock  *clocktesting.FakeClock
	client client.Client
	card   *v1alpha1.GPUCard

	// interceptWrite, if it is set, replaces each create and update. write performs the request.
	interceptWrite func(object client.Object, write func() error) error
	writeCount     int
}

func newEnvironment(t *testing.T) *environment {
	env := &environment{t: t, clock: clocktesting.NewFakeClock(controllertest.NewTime(0).Time)}
	env.card = &v1alpha1.GPUCard{
		Name:   "card",
		Status: v1alpha1.GPUCardStatus{Hardware: &v1alpha1.Hardware{Model: "l4", VRAM: new(resource.MustParse("16Gi"))}, Usage: &v1alpha1.Usage{}},
	}
	env.client = fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			return env.handleWrite(object, func() error { return next.Create(ctx, object) })
		},
		Update: func(ctx context.Context, next client.WithWatch, object client.Object, _ ...client.UpdateOption) error {
			return env.handleWrite(object, func() error { return next.Update(ctx, object) })
		},
	}).Build()
	return env
}

func (e *environment) handleWrite(object client.Object, write func() error) error {
	e.writeCount++
	if e.interceptWrite != nil {
		return e.interceptWrite(object, write)
	}
	return write()
}

// startLeader returns the recorder of a controller that finds the namespaces vision and speech, the card and pods.
func (e *environment) startLeader(pods ...*podcache.Pod) *recorder {
	options := NewDefaultOptions()
	meter := newEventMeter(e.clock, options.LabelKeys)
	meter.handleNamespaceChange(nil, &metav1.PartialObjectMetadata{Name: "vision", Labels: map[string]string{"team": "a"}})
	meter.handleNamespaceChange(nil, &metav1.PartialObjectMetadata{Name: "speech"})
	meter.handleCardChange(nil, e.card)
	for _, pod := range pods {
		meter.handlePodChange(nil, pod)
	}
	meter.markObserving()
	return newRecorder(e.client, e.client, meter, newCollector(meter, e.clock), options)
}

// newPod returns a pod that was bound within the last second, with a grant on the card.
func (e *environment) newPod(namespace, name string, vram size.Bytes, revision int64) *podcache.Pod {
	record := grant.Record{PodUID: types.UID(name), Revision: revision, Grants: []grant.Grant{{Container: "main", Card: "card", VRAM: vram}}}
	pod := fixture.BindPod(e.t, fixture.NewPod(name, "vram=1Gi", fixture.WithNamespace(namespace)), "node", record)
	return &podcache.Pod{Pod: pod, BindTime: e.clock.Now().Add(-time.Second)}
}

func (e *environment) stepAndWrite(leader *recorder, elapsed time.Duration) {
	e.t.Helper()
	e.clock.Step(elapsed)
	fixture.RequireNoError(e.t, leader.writeHistory(e.t.Context()))
}

func (e *environment) listRecords() []v1alpha1.GPUUsageRecord {
	var records v1alpha1.GPUUsageRecordList
	fixture.RequireNoError(e.t, e.client.List(e.t.Context(), &records))
	return records.Items
}

// expectGranted compares the granted GiB-seconds by date, namespace, workload and labels.
func (e *environment) expectGranted(expected map[string]float64) {
	e.t.Helper()
	actual := map[string]float64{}
	for _, record := range e.listRecords() {
		for _, entry := range record.Day.Entries {
			key := fmt.Sprint(record.Day.Date[5:], " ", entry.Namespace, " ", entry.Workload, " ", entry.Labels["team"])
			actual[key] += float64(entry.GrantedMiBSeconds) / 1024
		}
	}
	controllertest.ExpectEqual(e.t, "granted GiB-seconds", expected, actual)
}

// expectGaps compares the gaps from 12:00 on the first day until now.
func (e *environment) expectGaps(expected ...time.Duration) {
	e.t.Helper()
	var observed []v1alpha1.TimeRange
	for _, record := range e.listRecords() {
		observed = append(observed, record.Day.Observed...)
	}
	var actual []time.Duration
	for _, gap := range accounting.ListGaps(observed, controllertest.NewTime(0).Time, e.clock.Now()) {
		actual = append(actual, gap.End.Sub(gap.Start.Time))
	}
	controllertest.ExpectEqual(e.t, "lengths of the gaps", expected, actual)
}

func TestHistoryHasShortPodOfDeletedNamespace(t *testing.T) {
	env := newEnvironment(t)
	leader := env.startLeader()
	env.clock.Step(10 * time.Second)
	pod := env.newPod("vision", "short", 4*size.Gi, 0)
	leader.meter.handlePodChange(nil, pod)
	env.clock.Step(1500 * time.Millisecond)
	finished := &podcache.Pod{Pod: pod.DeepCopy(), BindTime: pod.BindTime, FinishTime: env.clock.Now()}
	finished.Status.Phase = corev1.PodSucceeded
	leader.meter.handlePodChange(pod, finished)
	env.clock.Step(8500 * time.Millisecond)
	leader.meter.handlePodChange(finished, finished)
	leader.meter.handlePodChange(finished, nil)
	leader.meter.handleNamespaceChange(&metav1.PartialObjectMetadata{Name: "vision"}, nil)

	env.stepAndWrite(leader, 40*time.Second)

	env.expectGranted(map[string]float64{"03-01 vision pod/short a": 6})
	env.expectGaps()
}

func TestHistoryFollowsResizesLabelsAndMeasurements(t *testing.T) {
	env := newEnvironment(t)
	pod := env.newPod("speech", "llm", 8*size.Gi, 0)
	leader := env.startLeader(pod)
	env.clock.Step(10 * time.Second)
	resized := env.newPod("speech", "llm", 4*size.Gi, 1)
	resized.Labels = map[string]string{"team": "own"}
	leader.meter.handlePodChange(pod, resized)
	measured := env.card.DeepCopy()
	measured.Status.Usage.Containers = []v1alpha1.ContainerUsage{{PodUID: pod.UID, Container: "main", VRAM: resource.MustParse("1Gi")}}
	leader.meter.handleCardChange(env.card, measured)
	env.stepAndWrite(leader, 10*time.Second)
	leader.meter.handleCardChange(measured, nil)
	env.clock.Step(10 * time.Second)
	leader.meter.handleNamespaceChange(nil, &metav1.PartialObjectMetadata{Name: "speech", Labels: map[string]string{"team": "assigned"}})

	env.stepAndWrite(leader, 5*time.Second)

	env.expectGranted(map[string]float64{"03-01 speech pod/llm ": 80, "03-01 speech pod/llm own": 80, "03-01 speech pod/llm assigned": 20})
	expected := v1alpha1.UsageAmounts{
		GrantedMiBSeconds: 180 * 1024, CardMilliseconds: 11250, MeasuredMiBSeconds: 120 * 1024, UsedMiBSeconds: 10 * 1024, WastedMiBSeconds: 110 * 1024,
	}
	controllertest.ExpectEqual(t, "amounts", expected, leader.collector.counters[accounting.NamespaceModel{Namespace: "speech", Model: "l4"}].amounts)
}

func TestNewLeaderAddsKnownGrantsAndLeavesGap(t *testing.T) {
	env := newEnvironment(t)
	running := env.newPod("vision", "running", size.Gi, 0)
	resized := env.newPod("vision", "resized", size.Gi, 1)
	env.stepAndWrite(env.startLeader(running, resized, env.newPod("speech", "deleted", size.Gi, 0)), time.Minute)
	env.clock.Step(time.Minute)
	finished := env.newPod("speech", "finished", size.Gi, 0)
	finished.Status.Phase = corev1.PodSucceeded
	finished.FinishTime = finished.BindTime.Add(7 * time.Second)
	env.clock.Step(time.Minute)

	env.stepAndWrite(env.startLeader(running, resized, finished), time.Minute)
	env.stepAndWrite(env.startLeader(running, resized, finished), time.Minute)

	env.expectGranted(map[string]float64{
		"03-01 vision pod/running a": 300, "03-01 vision pod/resized a": 180, "03-01 speech pod/deleted ": 60, "03-01 speech pod/finished ": 7,
	})
	env.expectGaps(2 * time.Minute)
}

func TestConcurrentLeadersCountOnce(t *testing.T) {
	env := newEnvironment(t)
	pod := env.newPod("vision", "llm", size.Gi, 0)
	first, second := env.startLeader(pod), env.startLeader(pod)
	for range 3 {
		env.stepAndWrite(first, 10*time.Second)
		env.stepAndWrite(second, 10*time.Second)
	}

	// The second leader writes between the first one's read and its write.
	env.interceptWrite = func(_ client.Object, write func() error) error {
		env.interceptWrite = nil
		env.stepAndWrite(second, 10*time.Second)
		return write()
	}
	env.clock.Step(10 * time.Second)
	fixture.RequireNoError(t, fixture.CheckErrorContains(first.writeHistory(t.Context()), "object was modified"))
	env.stepAndWrite(first, 10*time.Second)

	env.expectGranted(map[string]float64{"03-01 vision pod/llm a": 90})
	env.expectGaps()
}

func TestFailedWriteIsCountedOnce(t *testing.T) {
	// A period has three writes: two shards with a namespace each, and the head.
	for failingWrite := 1; failingWrite <= 3; failingWrite++ {
		for _, outcome := range []string{"rejected", "committed", "committed before a crash"} {
			t.Run(fmt.Sprint("write ", failingWrite, " ", outcome), func(t *testing.T) {
				env := newEnvironment(t)
				pods := []*podcache.Pod{env.newPod("vision", "a", size.Gi, 0), env.newPod("speech", "b", size.Gi, 0)}
				leader := env.startLeader(pods...)
				env.stepAndWrite(leader, time.Minute)
				env.writeCount = 0
				env.interceptWrite = func(_ client.Object, write func() error) error {
					if env.writeCount != failingWrite {
						return write()
					}
					if outcome != "rejected" {
						fixture.RequireNoError(t, write())
					}
					return errors.New("timeout")
				}
				env.clock.Step(time.Minute)
				fixture.RequireNoError(t, fixture.CheckErrorContains(leader.writeHistory(t.Context()), "timeout"))
				if outcome == "committed before a crash" {
					leader = env.startLeader(pods...)
				}

				env.stepAndWrite(leader, time.Minute)

				env.expectGranted(map[string]float64{"03-01 vision pod/a a": 180, "03-01 speech pod/b ": 180})
			})
		}
	}
}

func TestHistoryIsSplitAtMidnightAndExpires(t *testing.T) {
	env := newEnvironment(t)
	leader := env.startLeader(env.newPod("vision", "llm", size.Gi, 0))
	leader.options.RetentionDays = 1

	env.stepAndWrite(leader, 13*time.Hour)
	env.expectGranted(map[string]float64{"03-01 vision pod/llm a": 12 * 3600, "03-02 vision pod/llm a": 3600})
	env.expectGaps()

	env.stepAndWrite(leader, 24*time.Hour)
	env.expectGranted(map[string]float64{"03-02 vision pod/llm a": 24 * 3600, "03-03 vision pod/llm a": 3600})
}

func TestWriteCountDoesNotDependOnPodCount(t *testing.T) {
	env := newEnvironment(t)
	var pods []*podcache.Pod
	for index := range 1000 {
		pods = append(pods, env.newPod(fmt.Sprint("team-", index), fmt.Sprint("pod-", index), size.Gi, 0))
	}

	env.stepAndWrite(env.startLeader(pods...), time.Minute)

	controllertest.ExpectEqual(t, "writes", accounting.ShardCount, env.writeCount)
}

func TestOptionsValidate(t *testing.T) {
	fixture.RequireNoError(t, NewDefaultOptions().Validate())
	for flagName, edit := range map[string]func(*Options){
		"--usage-period":         func(options *Options) { options.Period = 0 },
		"--usage-retention-days": func(options *Options) { options.RetentionDays = 401 },
		"--usage-labels":         func(options *Options) { options.LabelKeys = []string{"cost center"} },
	} {
		options := NewDefaultOptions()
		edit(&options)
		fixture.RequireNoError(t, fixture.CheckErrorContains(options.Validate(), flagName))
	}
}
