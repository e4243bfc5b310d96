package throttleeviction

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// tenantSpec describes a tenant. startSecond is relative to the epoch.
type tenantSpec struct {
	isDeadlineBound bool
	startSecond     int64
	declaredWatts   int
	measuredWatts   int
}

func newRunningStatus(startTime metav1.Time) corev1.PodStatus {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: startTime}}
	return corev1.PodStatus{StartTime: &startTime, ContainerStatuses: []corev1.ContainerStatus{{State: running}}}
}

func buildTenant(spec tenantSpec) tenant {
	return tenant{
		pod:           &corev1.Pod{Status: newRunningStatus(metav1.Unix(spec.startSecond, 0))},
		allocation:    &state.PodAllocation{Record: grant.Record{DeadlineBound: spec.isDeadlineBound}},
		declaredWatts: spec.declaredWatts,
		measuredWatts: spec.measuredWatts,
	}
}

func TestFindThrottlingViolatorRequiresAttribution(t *testing.T) {
	// The throttling begins 10s after the violator starts, when the deadline-bound pod has long been measured.
	const throttleSecond = 210
	deadlineBound := tenantSpec{isDeadlineBound: true, startSecond: 100, declaredWatts: 9}
	violator := tenantSpec{startSecond: 200, declaredWatts: 4, measuredWatts: 10}
	withinDeclaration := tenantSpec{startSecond: 200, declaredWatts: 4}
	withHalfOfExcess := tenantSpec{startSecond: 200, declaredWatts: 4, measuredWatts: 7}
	testCases := map[string]struct {
		reason          string
		tenants         []tenantSpec
		expectsViolator bool
	}{
		"one pod exceeds its declaration": {
			reason:          "PowerLimit",
			tenants:         []tenantSpec{deadlineBound, violator},
			expectsViolator: true,
		},
		"the driver reports no cause": {
			reason:          "Unexplained",
			tenants:         []tenantSpec{deadlineBound, violator},
			expectsViolator: true,
		},
		"throttling began long after the start": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{deadlineBound, {startSecond: 120, declaredWatts: 4, measuredWatts: 10}},
		},
		"throttling began before the start": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{deadlineBound, {startSecond: 220, declaredWatts: 4, measuredWatts: 10}},
		},
		"thermal throttling": {
			reason:  "Thermal",
			tenants: []tenantSpec{deadlineBound, violator},
		},
		"the excess is divided among two pods": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{deadlineBound, withHalfOfExcess, withHalfOfExcess},
		},
		"the pod declares no watts": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{deadlineBound, {startSecond: 200, measuredWatts: 10}},
		},
		"no excess": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{deadlineBound, withinDeclaration},
		},
		"the pods started together": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{{isDeadlineBound: true, startSecond: 198, declaredWatts: 9}, violator},
		},
		"the deadline-bound pod started last": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{{isDeadlineBound: true, startSecond: 205, declaredWatts: 9}, violator},
		},
		"the excess is the deadline-bound pod's own": {
			reason:  "PowerLimit",
			tenants: []tenantSpec{{isDeadlineBound: true, startSecond: 100, declaredWatts: 4, measuredWatts: 12}, withinDeclaration},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &v1alpha1.GPUCard{}
			card.Status.Conditions = []metav1.Condition{{
				Type:               v1alpha1.ConditionClockStable,
				Status:             metav1.ConditionFalse,
				Reason:             testCase.reason,
				LastTransitionTime: metav1.Unix(throttleSecond, 0),
			}}
			var tenants []tenant
			for _, spec := range testCase.tenants {
				tenants = append(tenants, buildTenant(spec))
			}

			hasViolator := findThrottlingViolator(card, tenants) != nil

			controllertest.ExpectEqual(t, "violator", testCase.expectsViolator, hasViolator)
		})
	}
}
