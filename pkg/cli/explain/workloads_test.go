package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func joinDeployment(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodPending
	pod.Labels = map[string]string{"app": "llm", "pod-template-hash": "abc"}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "llm-abc", Controller: new(true)}}
}

func joinLeaderWorkerSet(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodPending
	pod.Labels = map[string]string{"leaderworkerset.sigs.k8s.io/name": "group"}
}

// newMixedCluster returns 4 Arc cards that are in use, 2 cordoned Arc cards and an H100 that is too full for 10Gi. The
// Deployment "llm" has the bound pod llm-0 and three pending pods.
func newMixedCluster(t *testing.T) *fakecluster.Cluster {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 6, cards: [arc-b580]}, {name: dgx, cards: [h100-80gb]}]")
	cluster.AddTenant(fixture.NewPod("llm-0", "vram=10Gi", joinDeployment), "arc-0-0000-03-00-0", 10*size.Gi)
	cluster.AddTenant(fixture.NewPod("trainer", "gpu=1"), "dgx-0-0000-18-00-0", 79*size.Gi)
	for index := 1; index <= 3; index++ {
		cluster.AddTenant(fixture.NewPod(fmt.Sprintf("small-%d", index), "vram=4Gi"), fmt.Sprintf("arc-%d-0000-03-00-0", index), 4*size.Gi)
		cluster.Add(fixture.NewPod(fmt.Sprintf("llm-%d", index), "vram=10Gi", joinDeployment))
	}
	for _, cardName := range []string{"arc-4-0000-03-00-0", "arc-5-0000-03-00-0"} {
		cluster.EditCard(cardName, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
	}
	cluster.Add(fixture.NewPod("leader", "vram=100Gi", joinLeaderWorkerSet))
	return cluster
}

func TestExplainSelectsPods(t *testing.T) {
	const deploymentPods = "pod/llm-0 pod/llm-1 pod/llm-2 pod/llm-3"
	expectedPodsByArguments := map[string]string{
		"deploy/llm":                deploymentPods,
		"deployments.apps/llm":      deploymentPods,
		"replicaset/llm-abc":        deploymentPods,
		"-l app=llm":                deploymentPods,
		"leaderworkerset/group":     "pod/leader",
		"trainer pod/llm-1":         "pod/llm-1 pod/trainer",
		"deploy/llm -l app=another": "",
		"":                          "pod/leader pod/llm-1 pod/llm-2 pod/llm-3",
		"-A":                        "pod/leader pod/llm-1 pod/llm-2 pod/llm-3",
	}
	for arguments, expectedPods := range expectedPodsByArguments {
		t.Run(arguments, func(t *testing.T) {
			result := clitest.NewFactory(newMixedCluster(t).Clients()).Execute(t, explain.NewCommand, strings.Fields(arguments+" -o name")...)

			fixture.RequireNoError(t, result.Err, fixture.CheckEqual(clitest.CollapseWhitespace(result.Stdout), expectedPods))
		})
	}
}

func TestExplainShowsReplicasOnce(t *testing.T) {
	result := clitest.NewFactory(newMixedCluster(t).Clients()).Execute(t, explain.NewCommand, "deploy/llm")

	firstLine, _, _ := strings.Cut(result.Stdout, "\n")
	fixture.RequireNoError(t, result.Err,
		fixture.CheckEqual(firstLine, "Pod default/llm-1 is pending. It fits no card. On the closest, too little VRAM is free."),
		fixture.CheckValue("the number of pending pods that are described", strings.Count(result.Stdout, "is pending"), 1),
		fixture.CheckContains(result.Stdout,
			"On 2 cards of nodes arc-4 and arc-5, the card is cordoned.",
			"The same holds for 2 other pods: llm-2 and llm-3.",
			"Pod default/llm-0 is on node arc-0"))
}

func TestExplainGroupsAllCardsWithFigures(t *testing.T) {
	const template = "jsonpath={.reason}: {range .groups[*]}{.reason} {.cardCount} {.closest.node} {.closest.shortfallBytes};{end}"

	result := clitest.NewFactory(newMixedCluster(t).Clients()).Execute(t, explain.NewCommand, "llm-1", "-o", template)

	// A card has 11960Mi for budgets, and the closest has a tenant of 4Gi.
	shortfall := 14*size.Gi - 11960*size.Mi
	expected := fmt.Sprintf("InsufficientVRAM: InsufficientVRAM 5 arc-1 %d;CardCordoned 2 arc-4 ;", shortfall)
	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stdout, expected))
}

func TestExplainPutsTheCauseFirst(t *testing.T) {
	testCases := map[string]struct {
		editPod         func(*corev1.Pod)
		expectedReason  string
		expectedMessage string
		expectedDetail  string
	}{
		"scheduling gate": {
			editPod: func(pod *corev1.Pod) {
				pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
			},
			expectedReason:  "SchedulingGated",
			expectedMessage: "scheduling gate example.com/gate",
		},
		"missing volume": {
			editPod: func(pod *corev1.Pod) {
				pod.Spec.Volumes = []corev1.Volume{{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "weights"}}}
			},
			expectedReason:  "ClaimNotReady",
			expectedMessage: `PersistentVolumeClaim "weights" does not exist`,
		},
		"node selector": {
			editPod:         func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"zone": "b"} },
			expectedReason:  "NodeNotSelected",
			expectedMessage: "nodeSelector or node affinity does not match",
			expectedDetail:  "(it requires zone=b)",
		},
		"node affinity": {
			editPod: func(pod *corev1.Pod) {
				requirements := []corev1.NodeSelectorRequirement{
					{Key: "spot", Operator: corev1.NodeSelectorOpDoesNotExist},
					{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"a", "b"}},
				}
				pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
					RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
						NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}},
					},
				}}
			},
			expectedReason: "NodeNotSelected",
			expectedDetail: "(it requires zone In a,b)",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newMixedCluster(t)
			cluster.Add(fixture.NewPod("p", "vram=10Gi", testCase.editPod))
			f := clitest.NewFactory(cluster.Clients())

			text := f.Execute(t, explain.NewCommand, "p")
			reason := f.Execute(t, explain.NewCommand, "p", "-o", "jsonpath={.reason}")

			firstLine, _, _ := strings.Cut(text.Stdout, "\n")
			fixture.RequireNoError(t, text.Err, reason.Err,
				fixture.CheckContains(firstLine, testCase.expectedMessage),
				fixture.CheckContains(text.Stdout, testCase.expectedDetail),
				fixture.CheckEqual(reason.Stdout, testCase.expectedReason))
		})
	}
}

func TestExplainNamesTheReservingPolicy(t *testing.T) {
	cluster := newMixedCluster(t)
	cluster.Add(&v1alpha1.GPUPolicy{Name: "typo", Spec: v1alpha1.GPUPolicySpec{Reserved: new(size.Max.Quantity())}})

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "llm-1")

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "(GPUPolicy typo reserves 4Ti)"))
}

func TestExplainWorkloadsWithoutPods(t *testing.T) {
	cluster := newMixedCluster(t)
	cluster.Add(&corev1.Event{
		Namespace:      "default",
		Name:           "event",
		InvolvedObject: corev1.ObjectReference{Kind: "ReplicaSet", Name: "rejected-abc"},
		Reason:         "FailedCreate",
		Message:        "exceeded quota: team",
	})
	serveKueueWorkloads(cluster)
	fixture.RequireNoError(t, cluster.Kueue.Tracker().Add(&kueue.Workload{
		Namespace:       "default",
		Name:            "job-queued-1",
		OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "queued"}},
		Status: kueue.WorkloadStatus{
			Conditions: []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Message: "insufficient quota"}},
		},
	}))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "deploy/rejected", "job/queued")

	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stdout,
		"deploy/rejected has no pod. Its controller last reported: exceeded quota: team\n\n"+
			"job/queued has no pod. Kueue has not admitted Workload job-queued-1: insufficient quota\n"))
}

func TestExplainPrintsMessageOfRetriedCheckOnce(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	serveKueueWorkloads(cluster)
	quotaMessage := `Evicted due to AdmissionCheck in Retry state: "card-fit" (No card fits.)`
	fixture.RequireNoError(t, cluster.Kueue.Tracker().Add(&kueue.Workload{
		Namespace:       "default",
		Name:            "job-retried-1",
		OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "retried"}},
		Status: kueue.WorkloadStatus{
			Conditions:      []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Message: quotaMessage}},
			AdmissionChecks: []kueue.AdmissionCheckState{{State: kueue.CheckStateRetry, Message: "No card fits."}},
		},
	}))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "job/retried")

	fixture.RequireNoError(t, result.Err,
		fixture.CheckEqual(result.Stdout, "job/retried has no pod. Kueue has not admitted Workload job-retried-1: No card fits.\n"))
}

func serveKueueWorkloads(cluster *fakecluster.Cluster) {
	cluster.Kubernetes.Resources = append(cluster.Kubernetes.Resources, &metav1.APIResourceList{
		GroupVersion: kueue.SchemeGroupVersion.String(),
		APIResources: []metav1.APIResource{{Name: "workloads", Kind: "Workload"}},
	})
}

// countListRequests explains podCount gated pods and as many that request a vendor's resource, and returns the number of
// list requests. Every second gated pod belongs to its Workload by the name of its group, and the others own theirs.
func countListRequests(t *testing.T, podCount int) int {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	serveKueueWorkloads(cluster)
	var expectedMessages []string
	for index := range podCount {
		queued := &kueue.Workload{Namespace: "default", Name: fmt.Sprintf("workload-%d", index)}
		gatedPod := fixture.NewPod(fmt.Sprintf("gated-%d", index), "vram=1Gi")
		gatedPod.Status.Phase = corev1.PodPending
		gatedPod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
		if index%2 == 0 {
			gatedPod.Labels = map[string]string{"kueue.x-k8s.io/pod-group-name": queued.Name}
		} else {
			queued.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: gatedPod.Name, UID: gatedPod.UID}}
		}
		vendorPod := fixture.NewPod(fmt.Sprintf("vendor-%d", index), "cpu=1")
		vendorPod.Status.Phase = corev1.PodPending
		vendorPod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		cluster.Add(gatedPod, vendorPod)
		fixture.RequireNoError(t, cluster.Kueue.Tracker().Add(queued))
		expectedMessages = append(expectedMessages, gatedPod.Name+" Kueue has not admitted Workload "+queued.Name, vendorPod.Name+" it requests nvidia.com/gpu")
	}

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "-o", `jsonpath={range .items[*]}{.pod} {.message};{end}`)

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, expectedMessages...))
	listCount := 0
	for _, action := range slices.Concat(cluster.Kubernetes.Actions(), cluster.Kueue.Actions()) {
		if action.GetVerb() == "list" {
			listCount++
		}
	}
	return listCount
}

func TestListRequestsDoNotGrowWithTheNumberOfPods(t *testing.T) {
	fixture.RequireNoError(t, fixture.CheckValue("number of list requests for 6 pods", countListRequests(t, 6), countListRequests(t, 1)))
}
