package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestCardAvailability(t *testing.T) {
	t.Parallel()
	shortenLease := func(options *sandbox.Options) {
		options.LeaseDuration = 8 * time.Second
	}
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580, rtx-4090]}]", shortenLease).StartAudit()
	runScenarios(t, c, map[string]scenario{
		"card is cordoned":                     testCordonedCardAcceptsNoPods,
		"uncordoned card fits one of two pods": testMessageIsUpdatedAfterUncordon,
		"one of two cards is wedged":           testWedgedCardLeavesOtherCardUsable,
		"agent's Lease expires":                testExpiredLeaseMakesCardNotReady,
		"device plugin advertises the card":    testDevicePluginMakesCardNotReady,
		"process without a grant uses VRAM":    testUngrantedUsageReducesFreeVRAM,
		"GPUCard with a tenant is deleted":     testRecreatedCardKeepsItsTenants,
		"node is too small, and its card full": testNodeSizePrecedesFreeVRAM,
	})
}

// newIntelPod returns a pod that can run only on firstArcCard.
func newIntelPod(name, limits string) *corev1.Pod {
	return NewPod(name, limits, WithCardSelector("berth.sh/vendor=intel"))
}

func testCordonedCardAcceptsNoPods(c *harness.Cluster) {
	c.CreateAndWaitForRunning(newIntelPod("tenant", "vram=1Gi"))
	c.RunKubectl("patch", "card", firstArcCard, "--type=merge", "-p", `{"spec":{"unschedulable":true}}`)
	c.RequireContains(c.RunKubectl("berth", "cards"), "cordoned", "default/tenant")
	c.CreateAndWaitForUnschedulable(newIntelPod("pending", "vram=1Gi"), firstArcCard, "is cordoned")
	c.RunKubectl("patch", "card", firstArcCard, "--type=merge", "-p", `{"spec":{"unschedulable":false}}`)
	c.WaitForRunning("pending")
}

func testMessageIsUpdatedAfterUncordon(c *harness.Cluster) {
	c.RunKubectl("berth", "cordon", firstArcCard)
	c.CreateAndWaitForUnschedulable(newIntelPod("first", "vram=8Gi"), "is cordoned")
	c.CreateAndWaitForUnschedulable(newIntelPod("second", "vram=8Gi"), "is cordoned")
	c.RunKubectl("berth", "uncordon", firstArcCard)
	c.WaitForRunning("first")
	c.WaitForUnschedulable("second", "short")
}

func testWedgedCardLeavesOtherCardUsable(c *harness.Cluster) {
	c.ApplyManifests("{apiVersion: berth.sh/v1alpha1, kind: GPUPolicy, metadata: {name: manual}, spec: {recovery: Manual}}")
	c.WaitForOutput("get gpupolicy", "True")
	c.RunKubectl("annotate", "card", firstArcCard, "sandbox.berth.sh/fault=wedged")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady, v1alpha1.ReasonDeviceFault)
	c.CreateAndWaitForUnschedulable(newIntelPod("intel", "vram=1Gi"), "not Ready", "wedged", "recovery: Manual")
	grants := c.CreateAndWaitForRunning(NewPod("any-vendor", "vram=1Gi"))
	c.RequireEqual("card", grants[0].Card, secondArcCard)
	c.RunKubectl("annotate", "card", firstArcCard, "sandbox.berth.sh/fault-")
	c.WaitForRunning("intel")
}

func testExpiredLeaseMakesCardNotReady(c *harness.Cluster) {
	c.StopHeartbeat("arc-0")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady, v1alpha1.ReasonAgentSilent)
	c.CreateAndWaitForUnschedulable(newIntelPod("pending", "vram=1Gi"), "not renewing its Lease")
	var node corev1.Node
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKey{Name: "arc-0"}, &node))
	// The heartbeat has to outlive this subtest. Stopping the sandbox ends it.
	c.StartHeartbeat(context.WithoutCancel(c.Context()), &node)
	c.WaitForRunning("pending")
}

func testDevicePluginMakesCardNotReady(c *harness.Cluster) {
	advertiseNVIDIAGPUs := func(count int) {
		patch := fmt.Sprintf(`{"status":{"allocatable":{"nvidia.com/gpu":"%d"}}}`, count)
		c.RunKubectl("patch", "node/arc-0", "--subresource=status", "-p", patch)
	}
	advertiseNVIDIAGPUs(1)
	c.WaitForCardCondition(secondArcCard, v1alpha1.ConditionReady, v1alpha1.ReasonOtherAllocator)
	c.CreateAndWaitForUnschedulable(NewPod("nvidia", "vram=1Gi", WithCardSelector("berth.sh/vendor=nvidia")),
		"device plugin")
	c.CreateAndWaitForRunning(newIntelPod("intel", "vram=1Gi"))
	advertiseNVIDIAGPUs(0)
	c.WaitForRunning("nvidia")
}

func testUngrantedUsageReducesFreeVRAM(c *harness.Cluster) {
	c.RunKubectl("annotate", "card", firstArcCard, "sandbox.berth.sh/foreign-vram=6Gi")
	c.WaitUntil(func() error {
		return CheckValue("free VRAM", c.GetCard(firstArcCard).Status.Totals.Free.String(), "6072Mi")
	})
	c.CreateAndWaitForUnschedulable(newIntelPod("pending", "vram=6Gi"), "72Mi short", "without a grant use 6Gi")
	c.RunKubectl("annotate", "card", firstArcCard, "sandbox.berth.sh/foreign-vram-")
	c.WaitForRunning("pending")
}

func testRecreatedCardKeepsItsTenants(c *harness.Cluster) {
	c.CreateAndWaitForRunning(newIntelPod("tenant", "vram=10Gi"))
	c.RunKubectl("delete", "card", firstArcCard)
	c.WaitUntil(func() error {
		return CheckValue("count of cards", len(c.ListCards()), 2)
	})
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	c.CreateAndWaitForUnschedulable(newIntelPod("pending", "vram=8Gi"), "short")
}

func testNodeSizePrecedesFreeVRAM(c *harness.Cluster) {
	c.CreateAndWaitForRunning(newIntelPod("tenant", "vram=10Gi"))
	c.CreateAndWaitForUnschedulable(newIntelPod("large", "vram=8Gi cpu=500"),
		"cannot be used, because node arc-0 has only", "allocatable CPU, and the pod requests 500")
}
