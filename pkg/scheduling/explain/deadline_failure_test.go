package explain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDeadlineFailureMessages(t *testing.T) {
	// partition is the limits of a pod with an SM partition. An orin-nano has 8 SMs in partitions of 4, uses 5 W when
	// idle, and has a power budget of 18 W.
	const partition = "vram=1Gi memory=2Gi sm=4"
	deadlineBound := fixture.NewPod("deadline-bound", partition+" watts=9", fixture.MarkDeadlineBound)
	addUngrantedUse := func(status *v1alpha1.GPUCardStatus) {
		status.Usage = &v1alpha1.Usage{Ungranted: resource.MustParse("8Gi")}
	}
	testCases := map[string]struct {
		card       string
		editStatus func(*v1alpha1.GPUCardStatus)
		// pods are scheduled in order. Two pods are also scheduled in reverse order, unless isOrderFixed is set.
		pods         []*corev1.Pod
		isOrderFixed bool
		// expectedPhrase is in the message for the last pod. If it is empty, all pods must be scheduled.
		expectedPhrase string
	}{
		"all SMs are allocated": {
			card: "orin-nano",
			pods: []*corev1.Pod{
				fixture.NewPod("a", partition),
				fixture.NewPod("b", partition),
				fixture.NewPod("c", partition),
			},
			expectedPhrase: "0 of its 8 SMs are free",
		},
		"partition size is rounded up": {
			card:           "orin-nano",
			pods:           []*corev1.Pod{fixture.NewPod("a", "vram=1Gi memory=1Gi sm=5"), fixture.NewPod("b", partition)},
			expectedPhrase: "no contiguous free range",
		},
		"more SMs than the card has": {
			card:           "orin-nano",
			pods:           []*corev1.Pod{fixture.NewPod("a", "vram=1Gi memory=1Gi sm=9")},
			expectedPhrase: "has 8 SMs",
		},
		"card without SM partitions": {
			card:           "arc-b580",
			pods:           []*corev1.Pod{fixture.NewPod("a", partition)},
			expectedPhrase: "cannot partition",
		},
		"deadline-bound pod without a partition": {
			card:           "orin-agx",
			pods:           []*corev1.Pod{fixture.NewPod("a", "vram=1Gi memory=1Gi", fixture.MarkDeadlineBound)},
			expectedPhrase: "add the limit berth.sh/sm: 4",
		},
		"co-located pod without a partition": {
			card:           "orin-agx",
			pods:           []*corev1.Pod{deadlineBound, fixture.NewPod("b", "vram=1Gi memory=1Gi watts=1")},
			expectedPhrase: "SM partition",
		},
		"process without a grant": {
			card:           "orin-agx",
			editStatus:     addUngrantedUse,
			pods:           []*corev1.Pod{deadlineBound},
			expectedPhrase: "has processes without a grant, which use 8Gi",
		},
		"process without a grant, and no deadline": {
			card:       "orin-agx",
			editStatus: addUngrantedUse,
			pods:       []*corev1.Pod{fixture.NewPod("a", partition)},
		},
		"memory-bound tenant": {
			card: "orin-agx",
			pods: []*corev1.Pod{
				deadlineBound,
				fixture.NewPod("b", partition+" watts=1", fixture.MarkMemoryBound),
			},
			expectedPhrase: "one memory system",
		},
		"memory-bound non-GPU pod": {
			card:           "orin-agx",
			pods:           []*corev1.Pod{fixture.NewPod("b", "cpu=1", fixture.MarkMemoryBound), deadlineBound},
			isOrderFixed:   true,
			expectedPhrase: "one memory system",
		},
		"memory-bound pod in another MIG instance": {
			card: migH100,
			pods: []*corev1.Pod{
				fixture.NewPod("a", "vram=1Gi watts=50", fixture.MarkDeadlineBound),
				fixture.NewPod("b", "vram=1Gi watts=50", fixture.MarkMemoryBound),
			},
		},
		"within the power budget": {
			card: "orin-nano",
			pods: []*corev1.Pod{deadlineBound, fixture.NewPod("b", partition+" watts=4")},
		},
		"two pods exceed the power budget": {
			card:           "orin-nano",
			pods:           []*corev1.Pod{deadlineBound, fixture.NewPod("b", partition+" watts=5")},
			expectedPhrase: "total 19 W, and its power budget is 18 W (its power limit of 20 W, less 10% headroom)",
		},
		"one pod exceeds the power budget": {
			card:           "orin-nano",
			pods:           []*corev1.Pod{fixture.NewPod("a", partition+" watts=14", fixture.MarkDeadlineBound)},
			expectedPhrase: "1 W short",
		},
		"power is not limited without a deadline-bound pod": {
			card: "orin-nano",
			pods: []*corev1.Pod{
				fixture.NewPod("a", partition+" watts=99"),
				fixture.NewPod("b", partition+" watts=99"),
			},
		},
		"undeclared power is estimated": {
			card:           "orin-nano",
			pods:           []*corev1.Pod{deadlineBound, fixture.NewPod("b", partition)},
			expectedPhrase: "total 22 W",
		},
		"MIG instances exceed the power budget": {
			card: migH100,
			pods: []*corev1.Pod{
				fixture.NewPod("a", "mig-4g.40gb=1 watts=400", fixture.MarkDeadlineBound),
				fixture.NewPod("b", "mig-3g.40gb=1"),
			},
			expectedPhrase: "total 740 W",
		},
		"unknown power limit": {
			card: "orin-nano",
			editStatus: func(status *v1alpha1.GPUCardStatus) {
				status.Hardware.PowerCapWatts = 0
			},
			pods:           []*corev1.Pod{deadlineBound, fixture.NewPod("b", partition+" watts=1")},
			expectedPhrase: "set powerBudgetWatts",
		},
		"earlier throttling lowers the power budget": {
			card: "orin-agx",
			editStatus: func(status *v1alpha1.GPUCardStatus) {
				status.Power.SagWatts = 20
			},
			pods:           []*corev1.Pod{deadlineBound, fixture.NewPod("b", partition+" watts=3")},
			expectedPhrase: "the 20 W at which its clock was throttled",
		},
		"measured power replaces declared power": {
			card: "orin-agx",
			editStatus: func(status *v1alpha1.GPUCardStatus) {
				status.Power.Overdrawn = []v1alpha1.PodPowerUsage{{PodUID: "b", Watts: 30}}
			},
			pods:           []*corev1.Pod{fixture.NewPod("b", partition+" watts=1"), deadlineBound},
			isOrderFixed:   true,
			expectedPhrase: "30 W for its tenants",
		},
		"throttled clock": {
			card: "orin-agx",
			editStatus: func(status *v1alpha1.GPUCardStatus) {
				status.Conditions = append(status.Conditions, metav1.Condition{
					Type:    v1alpha1.ConditionClockStable,
					Status:  metav1.ConditionFalse,
					Message: "thermal limit",
				})
			},
			pods:           []*corev1.Pod{fixture.NewPod("b", partition), deadlineBound},
			isOrderFixed:   true,
			expectedPhrase: "has a throttled clock",
		},
	}
	for name, testCase := range testCases {
		orders := [][]*corev1.Pod{testCase.pods}
		if len(testCase.pods) == 2 && !testCase.isOrderFixed {
			orders = append(orders, []*corev1.Pod{testCase.pods[1], testCase.pods[0]})
		}
		for _, pods := range orders {
			t.Run(name+"/"+pods[0].Name+" first", func(t *testing.T) {
				objects := newNodeObjects(t, testCase.card)
				if testCase.editStatus != nil {
					testCase.editStatus(&objects.Cards[0].Status)
				}

				message := schedulePods(t, simulate.NewCluster(objects), pods)

				if testCase.expectedPhrase == "" && message != "" {
					t.Fatalf("the last pod is unschedulable: %s", message)
				}
				fixture.RequireNoError(t, fixture.CheckContains(message, testCase.expectedPhrase))
			})
		}
	}
}

// schedulePods schedules the pods in order. Only the last may be unschedulable, and then its message is returned.
func schedulePods(t *testing.T, cluster *simulate.Cluster, pods []*corev1.Pod) string {
	t.Helper()
	for index, pod := range pods {
		podRequest := parseRequest(t, pod)
		if cluster.SchedulePod(pod, podRequest) != nil {
			continue
		}
		message := cluster.ExplainPod(pod, podRequest, 1).FormatSummary()
		if index < len(pods)-1 {
			t.Fatalf("pod %s is unschedulable: %s", pod.Name, message)
		}
		return message
	}
	return ""
}
