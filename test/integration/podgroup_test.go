package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// podGroupFleet has the nodes n-0 to n-2, each with 8 CPUs and one card that has 12Gi for budgets.
const podGroupFleet = "nodes: [{name: n, count: 3, cpu: 8, cards: [{model: lab, vram: 12544Mi}]}]"

func TestPodGroups(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, podGroupFleet, harness.WithoutScheduler, harness.WithPodGroups).StartAudit()
	createPriorityClass(c, "medium", 50)
	createPriorityClass(c, "high", 100)
	scheduler := startRestartableScheduler(c)
	runScenarios(t, c, map[string]scenario{
		"too few members fit":                    testGangIsBoundOnlyAsAWhole,
		"victims are on several nodes":           scheduler.passTo(testGangPreemptsOnSeveralNodes),
		"victims suffice for only some members":  testGangEvictsNothingUnlessItFits,
		"one member fits without a victim":       testGangEvictsOnlyNeededVictims,
		"PDB allows too few evictions":           testGangRespectsPDB,
		"members need CPU and separate nodes":    testGangPreemptsForOtherFilters,
		"victim is a group with disruption mode": testGangEvictsWholeVictimGroup,
		"nominated card is cordoned":             testGangReleasesNominations,
		"only minCount members get new nodes":    testGangRequestsNodesForMinCount,
		"scheduler has the feature gate off":     scheduler.passTo(testMemberIsRejectedWithoutFeatureGate),
	})
}

// createPodGroup creates a gang. extraSpec is further fields of its spec, in flow style.
func createPodGroup(c *harness.Cluster, name string, minCount int, extraSpec string) {
	c.ApplyManifests(fmt.Sprintf(`
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: %s}
spec: {schedulingPolicy: {gang: {minCount: %d}}, %s}`, name, minCount, extraSpec))
}

// createMembers creates the pods <group>-0 to <group>-<count - 1>, with the label app=<group>.
func createMembers(c *harness.Cluster, group string, count int, limits string, options ...PodOption) {
	options = append(options, WithAppLabel(group), WithPodGroup(group))
	for index := range count {
		c.CreatePods(NewPod(fmt.Sprint(group, "-", index), limits, options...))
	}
}

// createUrgentGang creates a PodGroup of high priority, and all of its members.
func createUrgentGang(c *harness.Cluster, group string, count int, limits string, options ...PodOption) {
	createPodGroup(c, group, count, "priorityClassName: high")
	createMembers(c, group, count, limits, append(options, setHighPriority)...)
}

func requireNoBoundMembers(c *harness.Cluster, group string) {
	c.T().Helper()
	for _, pod := range c.ListPods(client.MatchingLabels{"app": group}) {
		c.RequireEqual("node of "+pod.Name, pod.Spec.NodeName, "")
	}
}

func testGangRequestsNodesForMinCount(c *harness.Cluster) {
	pool := NewNodePool(c.T(), "elastic", poolCards)
	pool.Spec.MaxNodes = 3
	c.CreateObject(pool)
	createPodGroup(c, "elastic", 2, "")
	createMembers(c, "elastic", 4, "gpu=1", inPool("elastic"))
	c.WaitForUnschedulable("elastic-3")
	// The pass that plans this pod has seen all four members.
	c.CreatePods(NewPod("single", "gpu=1", inPool("elastic")))
	c.WaitForEvent("single", "NodeRequested")
	c.WaitForNodeRequests("elastic", 3)
	c.RunKubectl("delete", "gpunodepool", "elastic")
	c.WaitForNodeRequests("elastic", 0)
}

func testMemberIsRejectedWithoutFeatureGate(c *harness.Cluster, scheduler *restartableScheduler) {
	scheduler.restart("--feature-gates=GenericWorkload=false")
	createPodGroup(c, "ungated", 2, "")
	createMembers(c, "ungated", 2, "gpu=1")
	c.WaitForUnschedulable("ungated-0", "feature gate GenericWorkload is off")

	scheduler.restart()
	waitForRunningCount(c, "ungated", 2)
}

func testGangIsBoundOnlyAsAWhole(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=6Gi"))
	createMembers(c, "whole", 3, "vram=8Gi")
	c.WaitForOutput("berth explain whole-0", "PodGroup whole exists")
	createPodGroup(c, "whole", 3, "")

	const explanation = "PodGroup whole starts only if 3 pods fit together. With 2 of them placed"
	for index := range 3 {
		c.WaitForUnschedulable(fmt.Sprint("whole-", index), explanation, "Closest card", "2Gi short")
	}
	c.WaitForOutput("get podgroup whole -o=jsonpath={.status.conditions[0].message}", explanation)
	groupExplanation := c.RunKubectl("berth", "explain", "podgroup/whole")
	c.RequireContains(groupExplanation, "The pod belongs to PodGroup whole", "The same holds for 2 other pods")
	c.RequireEqual("count of the explanation in "+groupExplanation, strings.Count(groupExplanation, explanation), 1)
	requireNoBoundMembers(c, "whole")
	// The members that fit reserve nothing.
	c.CreateAndWaitForRunning(NewPod("other", "gpu=1"))

	c.ForceDeletePod("other")
	c.ForceDeletePod("tenant")
	waitForRunningCount(c, "whole", 3)
}

func testGangPreemptsOnSeveralNodes(c *harness.Cluster, scheduler *restartableScheduler) {
	runPreemptiblePod(c, "important", "vram=12Gi", WithHostname("n-0"), WithPriorityClass("medium"))
	runPreemptiblePod(c, "victim-1", "vram=12Gi", WithHostname("n-1"))
	runPreemptiblePod(c, "victim-2a", "vram=6Gi", WithHostname("n-2"))
	runPreemptiblePod(c, "victim-2b", "vram=6Gi", WithHostname("n-2"))
	createUrgentGang(c, "spread", 2, "gpu=1 cpu=6")
	waitForPreemption(c, "spread-0", "victim-1", "victim-2a", "victim-2b")
	c.WaitForUnschedulable("spread-1", "Capacity is reserved for the pod group")
	waitForPlaceholderCount(c, 2)

	// The freed node stays reserved, against both schedulers, while the group cannot start yet.
	c.ForceDeletePod("victim-1")
	c.CreateAndWaitForUnschedulable(NewPod("before-restart", "vram=1Gi"))
	c.CreateAndWaitForUnschedulable(NewPod("cpu", "cpu=4", UseDefaultScheduler, WithHostname("n-1")), "Insufficient cpu")
	scheduler.restart()
	c.CreateAndWaitForUnschedulable(NewPod("after-restart", "vram=1Gi"))
	requireNoBoundMembers(c, "spread")

	c.ForceDeletePod("victim-2a")
	c.ForceDeletePod("victim-2b")
	waitForRunningCount(c, "spread", 2)
	requireNoTerminatingPods(c)
}

func testGangEvictsNothingUnlessItFits(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("service", "vram=6Gi", WithHostname("n-0")))
	runPreemptiblePod(c, "batch-1", "vram=6Gi", WithHostname("n-1"))
	runPreemptiblePod(c, "batch-2", "vram=6Gi", WithHostname("n-2"))
	createUrgentGang(c, "large", 3, "gpu=1")
	c.WaitForUnschedulable("large-2", "PodGroup large starts only if 3 pods fit together", "not marked berth.sh/preemptible")
	requireNoTerminatingPods(c)

	c.ForceDeletePod("service")
	waitForPreemption(c, "large-0", "batch-1", "batch-2")
}

func testGangEvictsOnlyNeededVictims(c *harness.Cluster) {
	runPreemptiblePod(c, "leaves-enough", "vram=4Gi", WithHostname("n-0"))
	runPreemptiblePod(c, "large", "vram=9Gi", WithHostname("n-1"))
	runPreemptiblePod(c, "small", "vram=3Gi", WithHostname("n-1"))
	for index := range 3 {
		runPreemptiblePod(c, fmt.Sprint("third-", index), "vram=4Gi", WithHostname("n-2"))
	}
	createUrgentGang(c, "frugal", 2, "vram=8Gi")
	waitForPreemption(c, "frugal-0", "large")

	c.ForceDeletePod("large")
	waitForRunningCount(c, "frugal", 2)
	requireNoTerminatingPods(c)
}

func testGangRespectsPDB(c *harness.Cluster) {
	runPreemptiblePod(c, "replica-0", "gpu=1", WithAppLabel("replicated"))
	runPreemptiblePod(c, "replica-1", "gpu=1", WithAppLabel("replicated"))
	c.CreateAndWaitForRunning(NewPod("service", "gpu=1"))
	c.RunKubectl("create", "poddisruptionbudget", "replicated", "--selector=app=replicated", "--min-available=1")
	c.RunKubectl("wait", "pdb/replicated", "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout=2m")
	createUrgentGang(c, "blocked", 2, "gpu=1")
	c.WaitForUnschedulable("blocked-0", "A PodDisruptionBudget protects")
	requireNoTerminatingPods(c)

	c.RunKubectl("delete", "pdb/replicated")
	waitForPreemption(c, "blocked-0", "replica-0", "replica-1")
}

func testGangPreemptsForOtherFilters(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("service", "vram=12Gi", WithHostname("n-0")))
	c.CreateAndWaitForRunning(NewPod("batch", "cpu=7", WithHostname("n-1"), BlockTermination))
	runPreemptiblePod(c, "tenant", "vram=1Gi", WithHostname("n-1"))
	// Both members would fit n-2, but for their anti-affinity.
	createUrgentGang(c, "apart", 2, "vram=4Gi cpu=2", func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey:   corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "apart"}},
			}},
		}}
	})
	waitForPreemption(c, "apart-0", "batch")

	c.ForceDeletePod("batch")
	waitForRunningCount(c, "apart", 2)
}

func testGangEvictsWholeVictimGroup(c *harness.Cluster) {
	createPodGroup(c, "victims", 3, "disruptionMode: {all: {}}")
	createMembers(c, "victims", 3, "gpu=1", MarkPreemptible, BlockTermination)
	waitForRunningCount(c, "victims", 3)
	createUrgentGang(c, "pair", 2, "gpu=1")
	waitForPreemption(c, "pair-0", "victims-0", "victims-1", "victims-2")
}

func testGangReleasesNominations(c *harness.Cluster) {
	const cardName = "n-0-0000-18-00-0"
	runPreemptiblePod(c, "victim", "gpu=1", WithHostname("n-0"))
	createUrgentGang(c, "stranded", 3, "gpu=1")
	waitForPreemption(c, "stranded-2", "victim")
	c.CreateAndWaitForUnschedulable(NewPod("other", "gpu=1"))

	c.RunKubectl("berth", "cordon", cardName)
	defer c.RunKubectl("berth", "uncordon", cardName)
	c.WaitForRunning("other")
	for index := range 3 {
		waitForNominatedNode(c, fmt.Sprint("stranded-", index), "")
	}
}
