package plugin

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	berthfake "github.com/berth-sh/berth/pkg/kube/clientset/versioned/fake"
	"github.com/berth-sh/berth/pkg/kube/informers/externalversions"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

func getCardName(nodeName string) string {
	return nodeName + "-card"
}

// startScheduler runs a scheduler with Berth's plugin, but without the reservation controllers. The cluster has the
// nodes node-a and node-b, each with 8 CPUs and one card of 12 GB.
func startScheduler(t *testing.T, objects ...runtime.Object) (*schedulertest.Scheduler, *sharedState) {
	t.Helper()
	var cards []v1alpha1.GPUCard
	for _, nodeName := range []string{"node-a", "node-b"} {
		card := fixture.NewCards(t, "arc-b580")[0]
		card.Name = getCardName(nodeName)
		card.Spec.NodeName = nodeName
		cards = append(cards, card)
		objects = append(objects, schedulertest.NewNode(nodeName))
	}
	return startSchedulerWithCards(t, cards, objects)
}

// startSchedulerWithCards is startScheduler for a cluster that has only cards and objects.
func startSchedulerWithCards(
	t testing.TB, cards []v1alpha1.GPUCard, objects []runtime.Object,
) (*schedulertest.Scheduler, *sharedState) {
	t.Helper()
	extension := NewExtension(clock.RealClock{})
	sched := schedulertest.New(t, Name, extension.NewPlugin, objects...)
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	fixture.RequireNoError(t, extension.completePlugins(ctx, sched.Scheduler, []schedulerconfig.KubeSchedulerProfile{sched.Profile}))
	shared := extension.shared
	// A scheduler that also serves the default profile creates no placeholder pods.
	shared.schedulerNames.Insert(corev1.DefaultSchedulerName)

	factory := externalversions.NewSharedInformerFactory(berthfake.NewSimpleClientset(), 0)
	generated := factory.Berth().V1alpha1()
	hasSynced, err := shared.addEventHandlers(sched.Informers, &berthInformers{
		cards:       generated.GPUCards().Informer(),
		policies:    generated.GPUPolicies(),
		workingSets: generated.WorkingSets(),
		repacks:     generated.GPURepacks(),
	})
	fixture.RequireNoError(t, err)
	for index := range cards {
		shared.cache.SetCard(&cards[index])
	}
	hooks.RunBeforeEachCycle(sched.Scheduler, func() error {
		toolscache.WaitForCacheSync(ctx.Done(), hasSynced...)
		return nil
	})
	factory.Start(ctx.Done())
	sched.Start()
	return sched, shared
}

// newTenant returns a bound pod that has a budget of 8Gi, and the CPU and memory in limits.
func newTenant(t *testing.T, name, nodeName, limits string, options ...fixture.PodOption) *corev1.Pod {
	t.Helper()
	pod := fixture.NewPod(name, limits, options...)
	cardGrant := grant.Grant{Container: "main", Card: getCardName(nodeName), VRAM: 8 * size.Gi}
	record := grant.Record{PodUID: pod.UID, Grants: []grant.Grant{cardGrant}}
	record.Preemptible = pod.Annotations[v1alpha1.AnnotationPreemptible] == "true"
	return fixture.BindPod(t, pod, nodeName, record)
}

func markReady(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func markTerminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
}

func withHostPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 8080}}
}

// withNeutralPreference adds a preference that no node meets. Its only effect is to disable the shortlist.
func withNeutralPreference(pod *corev1.Pod) {
	term := corev1.PodAffinityTerm{
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "absent"}},
		TopologyKey:   corev1.LabelHostname,
	}
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
	}
}

// listDeletedPods returns the names of the pods among objects that no longer exist.
func listDeletedPods(sched *schedulertest.Scheduler, objects []runtime.Object) []string {
	var names []string
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok && sched.GetPod(pod.Name) == nil {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestPodIsBound(t *testing.T) {
	preemptible := fixture.MarkPreemptible
	cases := map[string]struct {
		objects         []runtime.Object
		pod             *corev1.Pod
		expectedNode    string
		expectedVictims []string
	}{
		"pod is packed onto the card that is in use": {
			objects:      []runtime.Object{newTenant(t, "tenant", "node-b", "")},
			pod:          fixture.NewPod("pod", "vram=2Gi"),
			expectedNode: "node-b",
		},
		"pod without a shortlist is packed by Score": {
			objects:      []runtime.Object{newTenant(t, "tenant", "node-b", "")},
			pod:          fixture.NewPod("pod", "vram=2Gi", withNeutralPreference),
			expectedNode: "node-b",
		},
		"shortlist is widened when another plugin rejects it": {
			objects:      []runtime.Object{newTenant(t, "tenant", "node-b", "", withHostPort)},
			pod:          fixture.NewPod("pod", "vram=2Gi", withHostPort),
			expectedNode: "node-a",
		},
		"preemptor evicts only the preemptible tenant": {
			objects: []runtime.Object{
				newTenant(t, "protected", "node-a", ""),
				newTenant(t, "victim", "node-b", "", preemptible, fixture.WithPriority(5)),
			},
			pod:             fixture.NewPod("pod", "vram=8Gi", fixture.WithPriority(10)),
			expectedNode:    "node-b",
			expectedVictims: []string{"victim"},
		},
		"preemptor evicts the tenant of lower priority": {
			objects: []runtime.Object{
				newTenant(t, "spared", "node-a", "", preemptible, fixture.WithPriority(2)),
				newTenant(t, "victim", "node-b", "", preemptible, fixture.WithPriority(1)),
			},
			pod:             fixture.NewPod("pod", "vram=8Gi", fixture.WithPriority(10)),
			expectedNode:    "node-b",
			expectedVictims: []string{"victim"},
		},
		"preemptor adds a victim for CPU and reprieves the one it does not need": {
			objects: []runtime.Object{
				newTenant(t, "vram-victim", "node-a", "", preemptible),
				fixture.NewPod("reprieved", "cpu=1", fixture.WithNodeName("node-a"), fixture.WithPriority(1)),
				fixture.NewPod("cpu-victim", "cpu=7", fixture.WithNodeName("node-a"), fixture.WithPriority(2)),
			},
			pod:             fixture.NewPod("pod", "vram=8Gi cpu=4", fixture.WithHostname("node-a"), fixture.WithPriority(10)),
			expectedNode:    "node-a",
			expectedVictims: []string{"cpu-victim", "vram-victim"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			sched, shared := startScheduler(t, tc.objects...)
			sched.CreatePod(tc.pod)

			pod := sched.WaitForBind("pod")

			record, err := grant.ParseRecord(pod.UID, pod.Annotations)
			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t,
				fixture.CheckValue("node", pod.Spec.NodeName, tc.expectedNode),
				fixture.CheckValue("card", record.Grants[0].Card, getCardName(tc.expectedNode)),
			)
			if diff := cmp.Diff(tc.expectedVictims, listDeletedPods(sched, tc.objects)); diff != "" {
				t.Errorf("unexpected victims (-expected +actual):\n%s", diff)
			}
			sched.WaitUntil("the placement is counted", func() bool {
				return testutil.ToFloat64(shared.metrics.Placements.WithLabelValues("bound")) == 1
			})
		})
	}
}

func TestPodIsRejected(t *testing.T) {
	onNodeA := fixture.WithHostname("node-a")
	blockingPDB := &policyv1.PodDisruptionBudget{
		Namespace: metav1.NamespaceDefault,
		Name:      "web",
		Spec:      policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
	}
	cases := map[string]struct {
		objects         []runtime.Object
		pod             *corev1.Pod
		expectedMessage string
		// expectedReason is empty for a pod that the rejection metric does not count.
		expectedReason        rejectionReason
		expectedNominatedNode string
	}{
		"request is invalid": {
			pod:             fixture.NewPod("pod", "vram=1Gi gpu=1"),
			expectedMessage: "invalid GPU request",
			expectedReason:  rejectionInvalidRequest,
		},
		"no card is large enough": {
			pod:             fixture.NewPod("pod", "vram=20Gi"),
			expectedMessage: "no card can take this pod",
			expectedReason:  rejectionNoFit,
		},
		"PDB protects the only victim": {
			objects: []runtime.Object{
				blockingPDB,
				newTenant(t, "tenant", "node-a", "", fixture.MarkPreemptible, fixture.WithAppLabel("web"), markReady),
			},
			pod:             fixture.NewPod("pod", "vram=8Gi", onNodeA, fixture.WithPriority(10)),
			expectedMessage: "A PodDisruptionBudget protects",
			expectedReason:  rejectionBlockedByPDB,
		},
		"preemptor waits for a terminating tenant instead of evicting a running one": {
			objects: []runtime.Object{
				newTenant(t, "running", "node-a", "", fixture.MarkPreemptible),
				newTenant(t, "terminating", "node-b", "", markTerminating),
			},
			pod:                   fixture.NewPod("pod", "vram=8Gi", fixture.WithPriority(10)),
			expectedMessage:       "Capacity on node node-b is reserved for this pod",
			expectedReason:        rejectionAwaitingVictims,
			expectedNominatedNode: "node-b",
		},
		"non-GPU pod does not evict a non-preemptible tenant for CPU": {
			objects: []runtime.Object{
				newTenant(t, "tenant", "node-a", "cpu=7"),
				fixture.NewPod("too-small", "cpu=1", fixture.WithNodeName("node-a")),
			},
			pod:             fixture.NewPod("pod", "cpu=4", onNodeA, fixture.WithPriority(10)),
			expectedMessage: "Insufficient cpu",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			sched, shared := startScheduler(t, tc.objects...)
			sched.CreatePod(tc.pod)

			message := sched.WaitForRejection("pod")

			fixture.RequireNoError(t,
				fixture.CheckContains(message, tc.expectedMessage),
				fixture.CheckValue("nominated node", sched.GetPod("pod").Status.NominatedNodeName, tc.expectedNominatedNode),
				fixture.CheckValue("victim count", len(listDeletedPods(sched, tc.objects)), 0),
			)
			isCounted := testutil.ToFloat64(shared.metrics.Rejections.WithLabelValues(string(tc.expectedReason))) > 0
			fixture.RequireNoError(t, fixture.CheckValue("whether the rejection is counted", isCounted, tc.expectedReason != ""))
		})
	}
}

func TestRejectedPodIsBoundAfterTenantIsDeleted(t *testing.T) {
	sched, _ := startScheduler(t, newTenant(t, "first", "node-a", ""), newTenant(t, "second", "node-b", ""))
	sched.CreatePod(fixture.NewPod("pod", "vram=8Gi"))
	sched.WaitForRejection("pod")

	sched.DeletePod("second")

	fixture.RequireNoError(t, fixture.CheckValue("node", sched.WaitForBind("pod").Spec.NodeName, "node-b"))
}

func TestNonGPUPodIsBoundWithoutGrant(t *testing.T) {
	sched, _ := startScheduler(t)
	sched.CreatePod(fixture.NewPod("pod", "cpu=1", withNeutralPreference))

	pod := sched.WaitForBind("pod")

	fixture.RequireNoError(t, fixture.CheckValue("grant annotation", pod.Annotations[v1alpha1.AnnotationGrant], ""))
}
