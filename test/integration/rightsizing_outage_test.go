package integration

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The subtests run in order, and each continues with the pods that the earlier ones left.
func TestRightSizingCausesNoOutage(t *testing.T) {
	t.Parallel()
	const fleetYAML = `
nodes:
- {name: n, count: 4, cards: [{model: lab, vendor: nvidia, vram: 10496Mi}]}
- {name: pair, cards: [{model: lab, vendor: nvidia, vram: 10496Mi}, {model: spare, vendor: nvidia, vram: 10496Mi}]}
`
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	c.CreateAndWaitForRunning(NewPod("spare-filler", "vram=7736Mi", withCardModel("spare")))
	c.CreateAndWaitForRunning(NewPod("small-spare-filler", "vram=2504Mi", withCardModel("spare")))
	// Each Deployment has a limit of 8Gi, uses 2Gi, and shrinks in place to the recommended 2304Mi.
	nodesByApp := map[string]string{
		"growing":  "n-0",
		"upgraded": "n-1",
		"stable":   "n-2",
		"moving":   "pair-0",
	}
	for app, nodeName := range nodesByApp {
		c.CreateDeployment(NewPod(app, "vram=8Gi", WithHostname(nodeName), withVRAMUsage("2Gi"), enableRightSizing))
	}

	runSubtest(t, c, "VRAM is freed on the pod's full card", testOutgrownPodTakesFreedVRAMInPlace)
	runSubtest(t, c, "VRAM is freed on another card", testEvictionWaitsForReplacementCapacity)
	runSubtest(t, c, "new image whose limit fits no card", testNewImageGetsFreeVRAM)
	runSubtest(t, c, "another tenant causes a crash", testExcusedCrashKeepsBudget)
	runSubtest(t, c, "quota would reject the replacement", testEvictionWaitsForQuota)
	runSubtest(t, c, "WorkingSet has an owner reference", testWorkingSetOwnerReferenceIsRemoved)
	runSubtest(t, c, "pod affinity excludes the emptier nodes", testFreeVRAMCountsOnlyOnFeasibleNodes)
}

func testOutgrownPodTakesFreedVRAMInPlace(c *harness.Cluster) {
	original := c.WaitForReadyReplica("growing", " 2304Mi ")
	c.CreateAndWaitForRunning(NewPod("filler", "vram=7736Mi", WithHostname("n-0")))
	c.CreateAndWaitForRunning(NewPod("small-filler", "vram=170Mi", WithHostname("n-0")))
	setVRAMUsage(c, original.Name, "2354Mi")
	c.WaitForEvent(original.Name, "ReplacementDelayed", "needs at least 2.4Gi")
	waitForInPlaceBudget(c, original, "2304Mi")

	// Deleting small-filler frees less than the recommendation. A replacement would fit too, but would gain nothing.
	c.ForceDeletePod("small-filler")
	waitForInPlaceBudget(c, original, "2504Mi")
	c.WaitUntil(func() error {
		phases := c.RunKubectl("get", "gpurepacks", "-o", "jsonpath={range .items[*]}[{.status.phase}]{end}")
		return errors.Join(CheckNotContains(phases, "[]"), CheckNotContains(phases, "Held"))
	})
	waitForInPlaceBudget(c, original, "2504Mi")
}

func testEvictionWaitsForReplacementCapacity(c *harness.Cluster) {
	original := c.WaitForReadyReplica("moving", " 2304Mi ")
	c.CreateAndWaitForRunning(NewPod("lab-filler", "vram=7936Mi", WithHostname("pair-0")))
	setVRAMUsage(c, original.Name, "2354Mi")
	c.WaitForEvent(original.Name, "ReplacementDelayed", "needs at least 2.4Gi")
	waitForInPlaceBudget(c, original, "2304Mi")

	// The other card gets less free VRAM than the recommendation. Without a reservation, the competitor would take it.
	c.RequireNoError(c.StopComponent(sandbox.Controller))
	c.ForceDeletePod("small-spare-filler")
	c.WaitForOutput("get gpurepacks", original.Name+" pair-0 Held")
	c.CreateAndWaitForUnschedulable(NewPod("competitor", "vram=2Gi", withCardModel("spare")))

	// The controller evicts the pod, and the pod exits, while no scheduler runs.
	c.RequireNoError(c.StopComponent(sandbox.Scheduler))
	c.RequireNoError(c.StartComponent(sandbox.Controller))
	c.RunKubectl("wait", "--for=delete", "pod/"+original.Name, "--timeout=2m")
	c.WaitUntil(func() error {
		return CheckValue("count of replacements", len(c.ListPods(client.MatchingLabels{"app": "moving"})), 1)
	})

	c.RequireNoError(c.StartComponent(sandbox.Scheduler))
	c.WaitForReadyReplica("moving", " 2504Mi ")
	c.WaitForEvent(original.Name, "OutgrewGrant", "grant of 2.2Gi", "gets 2.5Gi")
	c.WaitForUnschedulable("competitor")
}

func testNewImageGetsFreeVRAM(c *harness.Cluster) {
	original := c.WaitForReadyReplica("upgraded", " 2304Mi ")
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=7Gi", WithHostname("n-1")))
	c.RunKubectl("set", "image", "deployment/upgraded", "main=another")
	upgraded := waitForNewReplica(c, original)
	c.WaitForEvent(upgraded.Name, "RightSized", "gets 3Gi, because 8Gi fits no card")
	c.WaitForOutput("get workingset deployment.upgraded.main -o jsonpath={.status.prior.days[0].peak}", "2Gi")
}

func testExcusedCrashKeepsBudget(c *harness.Cluster) {
	const cardName = "n-2-0000-18-00-0"
	original := c.WaitForReadyReplica("stable", " 2304Mi ")
	setVRAMUsage(c, original.Name, "1Gi")
	waitForCardUsage(c, cardName, "container=1Gi")
	disableEnforcement(c, "n-2")
	c.WaitForCardCondition(cardName, "Enforced", "Observing")
	c.CreateAndWaitForRunning(NewPod("over-budget", "vram=4Gi", WithHostname("n-2"), withVRAMUsage("9Gi")))
	waitForCardUsage(c, cardName, "container=9Gi")

	// This allocation is within the budget, but fails because the card is full.
	setVRAMUsage(c, original.Name, "2Gi")
	c.WaitForOutput("get workingset deployment.stable.main -o jsonpath={.status.excusedCrashTime}", "Z")
	c.ForceDeletePod("over-budget")
	c.RequireEqual("UID of the ready pod", c.WaitForReadyReplica("stable", " 2304Mi ").UID, original.UID)
	c.WaitForOutput("get workingset deployment.stable.main", "8Gi 2Gi 2304Mi", "Measured")
	c.RequireNoError(CheckNotContains(c.RunKubectl("get", "gpurepacks"), original.Name))
}

func testEvictionWaitsForQuota(c *harness.Cluster) {
	original := c.WaitForReadyReplica("moving", " 2504Mi ")
	c.ForceDeletePod("lab-filler")
	c.RunKubectl("create", "quota", "lowered", "--hard=requests.berth.sh/vram=30Gi")
	c.RunKubectl("wait", "quota/lowered", "--for=jsonpath={.status.used}", "--timeout=2m")
	setVRAMUsage(c, original.Name, "2600Mi")
	c.WaitForEvent(original.Name, "ReplacementDelayed", "ResourceQuota lowered is exceeded")
	c.RequireEqual("UID of the ready pod", c.WaitForReadyReplica("moving").UID, original.UID)

	c.RunKubectl("delete", "quota", "lowered")
	c.WaitForEvent(original.Name, "OutgrewGrant")
}

func testWorkingSetOwnerReferenceIsRemoved(c *harness.Cluster) {
	const workingSet = "workingset/deployment.upgraded.main"
	uid := c.RunKubectl("get", "deployment/upgraded", "-o", "jsonpath={.metadata.uid}")
	owner := fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "name": "upgraded", "uid": %q}`, uid)
	c.RunKubectl("patch", workingSet, "--type=merge", `--patch={"metadata": {"ownerReferences": [`+owner+`]}}`)
	c.WaitUntil(func() error {
		owners := c.RunKubectl("get", workingSet, "-o", "jsonpath={.metadata.ownerReferences}")
		return CheckValue("owner references", owners, "")
	})
}

func testFreeVRAMCountsOnlyOnFeasibleNodes(c *harness.Cluster) {
	original := c.WaitForReadyReplica("stable")
	c.CreateAndWaitForRunning(NewPod("anchor", "vram=5Gi", WithHostname("n-2"), WithAppLabel("anchor")))
	c.RunKubectl("patch", "deployment/stable", "--type=merge", `--patch={"spec": {"template": {"spec": {
		"nodeSelector": null,
		"containers": [{"name": "main", "image": "another", "resources": {"limits": {"berth.sh/vram": "8Gi"}}}],
		"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
			{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "anchor"}}}
		]}}
	}}}}`)
	upgraded := waitForNewReplica(c, original)
	c.RequireEqual("node", upgraded.Spec.NodeName, "n-2")
	c.WaitForEvent(upgraded.Name, "RightSized", "gets 5Gi, because 8Gi fits no card")
}
