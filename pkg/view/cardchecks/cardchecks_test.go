package cardchecks_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view/cardchecks"
	"github.com/berth-sh/berth/test/fixture"
)

// newHealthyCluster returns a Jetson with the deadline-bound pod "control" and the pod "batch".
func newHealthyCluster(t *testing.T) simulate.Objects {
	t.Helper()
	objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, "nodes: [{name: n, memory: 7Gi, cards: [orin-nano]}]"))
	conditionTypes := []string{
		v1alpha1.ConditionEnforced,
		v1alpha1.ConditionFullyBudgeted,
		v1alpha1.ConditionStartGuarded,
		v1alpha1.ConditionClockStable,
	}
	for _, conditionType := range conditionTypes {
		setCondition(&objects, conditionType, metav1.ConditionTrue, "Test")
	}
	objects.Cards[0].Status.Usage = &v1alpha1.Usage{}

	cluster := simulate.NewCluster(objects)
	pods := []*corev1.Pod{
		fixture.NewPod("control", "vram=1Gi memory=1Gi sm=4 watts=9", fixture.MarkDeadlineBound),
		fixture.NewPod("batch", "vram=1Gi memory=2Gi sm=4 watts=4"),
	}
	for _, pod := range pods {
		podRequest, err := request.Parse(pod)
		fixture.RequireNoError(t, err)
		allocation := cluster.SchedulePod(pod, podRequest)
		objects.Pods = append(objects.Pods, *fixture.BindPod(t, pod, allocation.NodeName, allocation.Record))
	}
	return objects
}

func setCondition(objects *simulate.Objects, conditionType string, status metav1.ConditionStatus, reason string) {
	condition := metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: "test message"}
	meta.SetStatusCondition(&objects.Cards[0].Status.Conditions, condition)
}

func setBatchUsage(objects *simulate.Objects, vram string) {
	usage := v1alpha1.ContainerUsage{PodUID: "batch", Container: "main", VRAM: resource.MustParse(vram)}
	objects.Cards[0].Status.Usage.Containers = []v1alpha1.ContainerUsage{usage}
}

func TestCheckCardsPassesOnHealthyCluster(t *testing.T) {
	objects := newHealthyCluster(t)
	setBatchUsage(&objects, "1Gi")

	var report diagnostics.Report
	cardchecks.CheckCards(&report, objects)

	var text strings.Builder
	fixture.RequireNoError(t, report.Print(&text))
	fixture.RequireNoError(t, fixture.CheckContains(text.String(), "1 of 1 accept new pods", "all checks passed"))
}

func TestCheckCardsReportsProblems(t *testing.T) {
	testCases := map[string]struct {
		editObjects     func(*simulate.Objects)
		checkName       string
		expectedResult  diagnostics.Result
		expectedFinding string
	}{
		"another allocator has the card": {
			editObjects: func(objects *simulate.Objects) {
				setCondition(objects, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonOtherAllocator)
			},
			checkName:       "ready",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "OtherAllocator on 1 of 1",
		},
		"no conditions": {
			editObjects: func(objects *simulate.Objects) {
				objects.Cards[0].Status.Conditions = nil
			},
			checkName:       "ready",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "Unreported",
		},
		"unhealthy card with a stale Ready condition": {
			editObjects: func(objects *simulate.Objects) {
				setCondition(objects, v1alpha1.ConditionHealthy, metav1.ConditionFalse, "Test")
			},
			checkName:       "usable",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "the card is not Ready",
		},
		"cordoned card": {
			editObjects: func(objects *simulate.Objects) {
				objects.Cards[0].Spec.Unschedulable = true
			},
			checkName:       "usable",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "the card is cordoned",
		},
		"cordoned node": {
			editObjects: func(objects *simulate.Objects) {
				objects.Nodes[0].Spec.Unschedulable = true
			},
			checkName:       "usable",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "node n-0 is cordoned",
		},
		"deleted node": {
			editObjects: func(objects *simulate.Objects) {
				objects.Nodes = nil
			},
			checkName:       "usable",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "node n-0 does not exist",
		},
		"unreachable node": {
			editObjects: func(objects *simulate.Objects) {
				objects.Nodes[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}}
			},
			checkName:       "usable",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "node.kubernetes.io/unreachable",
		},
		"unified memory is requested as RAM": {
			editObjects: func(objects *simulate.Objects) {
				pod := fixture.NewPod("database", "memory=4Gi")
				pod.Spec.NodeName = "n-0"
				objects.Pods = append(objects.Pods, *pod)
			},
			checkName:      "usable",
			expectedResult: diagnostics.ResultWarning,
			// The three pods request all 7Gi of RAM, so none of the card's unbudgeted 5316Mi can be granted.
			expectedFinding: "5.2Gi of its free VRAM is unusable",
		},
		"tenant above its budget": {
			editObjects: func(objects *simulate.Objects) {
				setBatchUsage(objects, "3Gi")
			},
			checkName:       "usage",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "pod default/batch uses 3Gi, and its budget is 1Gi",
		},
		"overcommitted card": {
			editObjects: func(objects *simulate.Objects) {
				setBatchUsage(objects, "7Gi")
			},
			checkName:       "usage",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "Overcommitted",
		},
		"unknown usage": {
			editObjects: func(objects *simulate.Objects) {
				objects.Cards[0].Status.Usage = nil
			},
			checkName:       "usage",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "usage is unknown",
		},
		"throttled clock": {
			editObjects: func(objects *simulate.Objects) {
				setCondition(objects, v1alpha1.ConditionClockStable, metav1.ConditionFalse, "Test")
			},
			checkName:       "clock",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "pod default/control is deadline-bound",
		},
		"unknown clock": {
			editObjects: func(objects *simulate.Objects) {
				setCondition(objects, v1alpha1.ConditionClockStable, metav1.ConditionUnknown, "Test")
			},
			checkName:       "clock",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "ClockUnknown",
		},
		"throttled clock while the deadline-bound pod is pending": {
			editObjects: func(objects *simulate.Objects) {
				setCondition(objects, v1alpha1.ConditionClockStable, metav1.ConditionFalse, "Test")
				objects.Pods[0].Spec.NodeName = ""
			},
			checkName:       "clock",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "such as default/control",
		},
		"tenant above its declared power": {
			editObjects: func(objects *simulate.Objects) {
				objects.Cards[0].Status.Power.Overdrawn = []v1alpha1.PodPowerUsage{{PodUID: "batch", Watts: 10}}
			},
			checkName:       "power",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "pod default/batch uses about 10 W, and was admitted with 4 W",
		},
		"no cards": {
			editObjects: func(objects *simulate.Objects) {
				objects.Cards = nil
			},
			checkName:       "cards",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "no agent has found a card",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newHealthyCluster(t)
			testCase.editObjects(&objects)

			var report diagnostics.Report
			cardchecks.CheckCards(&report, objects)

			index := slices.IndexFunc(report.Checks, func(check diagnostics.Check) bool { return check.Name == testCase.checkName })
			if index < 0 {
				t.Fatalf("the report has no check %q: %v", testCase.checkName, report.Checks)
			}
			actual := report.Checks[index]
			fixture.RequireNoError(t,
				fixture.CheckValue("the result", actual.Result, testCase.expectedResult),
				fixture.CheckContains(actual.Finding, testCase.expectedFinding))
		})
	}
}
