package workingsets

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// limitedEnv has a stored WorkingSet whose one replica uses 4Gi, and a Reconciler that keeps its state.
type limitedEnv struct {
	*controllertest.Environment
	t          *testing.T
	reconciler *Reconciler
	card       *v1alpha1.GPUCard
	key        client.ObjectKey
}

func newLimitedEnv(t *testing.T, busySeconds int64) *limitedEnv {
	t.Helper()
	card, objects := newWorkloadObjects(t, replicaSpec{name: "llm-0", budget: 8 * size.Gi, usage: 4 * size.Gi})
	card.Status.Usage.Containers[0].BusySeconds = busySeconds
	env := &limitedEnv{
		Environment: controllertest.NewEnvironment(t, objects...),
		t:           t,
		card:        card,
		key:         client.ObjectKey{Namespace: "default", Name: testWorkingSetName},
	}
	env.reconciler = NewReconciler(env.Client, env.Client, env.Pods, env.Clock, 24*time.Hour)
	env.reconcileWorkingSet()
	return env
}

// fillLimiter defers updates of other WorkingSets, so that the next routine update is due after delay.
func (e *limitedEnv) fillLimiter(delay time.Duration) {
	for index := range routineWriteBurst + routineWritesPerSecond*int(delay.Seconds()) - 1 {
		e.reconciler.writes.deferUpdate(types.NamespacedName{Name: fmt.Sprint(index)}, &v1alpha1.WorkingSet{}, e.Clock.Now())
	}
}

func (e *limitedEnv) reportUsage(modify func(*v1alpha1.ContainerUsage)) {
	fixture.RequireNoError(e.t, e.Client.Get(e.t.Context(), client.ObjectKeyFromObject(e.card), e.card))
	modify(&e.card.Status.Usage.Containers[0])
	fixture.RequireNoError(e.t, e.Client.Update(e.t.Context(), e.card))
}

func (e *limitedEnv) reconcileWorkingSet() (requeueAfter time.Duration, stored *v1alpha1.WorkingSet) {
	result, err := e.reconciler.Reconcile(e.t.Context(), reconcile.Request{NamespacedName: e.key})
	stored = &v1alpha1.WorkingSet{}
	fixture.RequireNoError(e.t, err, e.Client.Get(e.t.Context(), e.key, stored))
	return result.RequeueAfter, stored
}

func TestReconcileWritesByKindOfUpdate(t *testing.T) {
	// A history of 24 hours needs 600 busy seconds.
	testCases := map[string]struct {
		oldBusySeconds int64
		modify         func(*v1alpha1.ContainerUsage)
		expectedKind   updateKind
	}{
		"busy time grows below the threshold": {10, func(usage *v1alpha1.ContainerUsage) { usage.BusySeconds = 599 }, updateNone},
		"busy time grows above the threshold": {600, func(usage *v1alpha1.ContainerUsage) { usage.BusySeconds = 9000 }, updateNone},
		"busy time reaches the threshold":     {599, func(usage *v1alpha1.ContainerUsage) { usage.BusySeconds = 600 }, updateUrgent},
		"first load":                          {0, func(usage *v1alpha1.ContainerUsage) { usage.BusySeconds = 1 }, updateUrgent},
		"usage falls":                         {600, func(usage *v1alpha1.ContainerUsage) { usage.VRAM = resource.MustParse("1Gi") }, updateRoutine},
		"peak grows":                          {600, func(usage *v1alpha1.ContainerUsage) { usage.Peak = resource.MustParse("5Gi") }, updateUrgent},
		"power peak grows":                    {600, func(usage *v1alpha1.ContainerUsage) { usage.PeakWatts = 100 }, updateUrgent},
		"cap is reached":                      {600, func(usage *v1alpha1.ContainerUsage) { usage.Pressure = v1alpha1.PressureClipped }, updateUrgent},
	}
	for name, testCase := range testCases {
		for _, isAtLimit := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/isAtLimit=%t", name, isAtLimit), func(t *testing.T) {
				env := newLimitedEnv(t, testCase.oldBusySeconds)
				_, oldWorkingSet := env.reconcileWorkingSet()
				if isAtLimit {
					env.fillLimiter(time.Minute)
				}
				env.reportUsage(testCase.modify)

				_, newWorkingSet := env.reconcileWorkingSet()

				expectsWrite := testCase.expectedKind == updateUrgent || (testCase.expectedKind == updateRoutine && !isAtLimit)
				controllertest.ExpectEqual(t, "write", expectsWrite, newWorkingSet.ResourceVersion != oldWorkingSet.ResourceVersion)
			})
		}
	}
}

func TestDeferredUpdateKeepsSamples(t *testing.T) {
	env := newLimitedEnv(t, 600)
	env.fillLimiter(90 * time.Minute)
	env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.VRAM = resource.MustParse("1Gi") })
	env.reconcileWorkingSet()
	env.Clock.Step(time.Hour)
	env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.VRAM = resource.MustParse("2Gi") })

	requeueAfter, stored := env.reconcileWorkingSet()
	controllertest.ExpectEqual(t, "RequeueAfter", 30*time.Minute, requeueAfter.Round(time.Second))
	controllertest.ExpectEqual(t, "sample count before the update is due", 1, len(stored.Status.History.Hours))

	env.Clock.Step(requeueAfter)
	_, stored = env.reconcileWorkingSet()
	expectedHours := []v1alpha1.HourlyUsage{{Hour: 12, VRAM: resource.MustParse("1Gi")}, {Hour: 13, VRAM: resource.MustParse("2Gi")}}
	controllertest.ExpectEqual(t, "samples", expectedHours, stored.Status.History.Hours)
}

// unavailableClient fails every Update.
type unavailableClient struct {
	client.Client
}

func (unavailableClient) Update(context.Context, client.Object, ...client.UpdateOption) error {
	return errors.New("connection refused")
}

func TestDeferredUpdateSurvivesFailedWrite(t *testing.T) {
	env := newLimitedEnv(t, 600)
	env.fillLimiter(time.Hour)
	env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.VRAM = resource.MustParse("1Gi") })
	env.reconcileWorkingSet()
	env.Clock.Step(time.Hour)
	env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.VRAM = resource.MustParse("2Gi") })

	env.reconciler.client = unavailableClient{env.Client}
	_, err := env.reconciler.Reconcile(t.Context(), reconcile.Request{NamespacedName: env.key})
	fixture.RequireNoError(t, fixture.CheckErrorContains(err, "connection refused"))

	env.reconciler.client = env.Client
	_, stored := env.reconcileWorkingSet()
	expectedHours := []v1alpha1.HourlyUsage{{Hour: 12, VRAM: resource.MustParse("1Gi")}, {Hour: 13, VRAM: resource.MustParse("2Gi")}}
	controllertest.ExpectEqual(t, "samples", expectedHours, stored.Status.History.Hours)
}

func TestUrgentUpdatesDoNotLengthenDelay(t *testing.T) {
	env := newLimitedEnv(t, 600)
	env.fillLimiter(time.Minute)
	for index := range size.Bytes(20) {
		env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.VRAM = ((1 + index%2) * size.Gi).Quantity() })
		requeueAfter, _ := env.reconcileWorkingSet()
		controllertest.ExpectEqual(t, "delay of the routine update", time.Minute, requeueAfter.Round(time.Second))

		env.reportUsage(func(usage *v1alpha1.ContainerUsage) { usage.PeakWatts++ })
		env.reconcileWorkingSet()
	}
}

func TestWriteLimiterBoundsRate(t *testing.T) {
	const workingSetCount = 100_000
	limiter := newWriteLimiter()
	now := controllertest.NewTime(0).Time
	countsBySecond := map[time.Duration]int{}
	for index := range workingSetCount {
		delay := limiter.deferUpdate(types.NamespacedName{Name: fmt.Sprint(index)}, &v1alpha1.WorkingSet{}, now)
		countsBySecond[delay.Truncate(time.Second)]++
	}
	// The first second has the burst.
	delete(countsBySecond, 0)
	for second, count := range countsBySecond {
		if count > routineWritesPerSecond+1 {
			t.Fatalf("%d updates are due in the second after %s, expected about %d", count, second, routineWritesPerSecond)
		}
	}
	controllertest.ExpectEqual(t, "seconds with writes", (workingSetCount-routineWriteBurst)/routineWritesPerSecond, len(countsBySecond))
}
