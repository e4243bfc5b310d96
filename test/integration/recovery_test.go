package integration

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestWedgedCardIsResetAndItsTenantsRestartInPlace(t *testing.T) {
	t.Parallel()
	const (
		fleetYAML = "nodes: [{name: arc, cards: [arc-b580, arc-pro-b60]}, {name: dgx, cards: [{model: h100-80gb, mig: true}]}]"
		migCard   = "dgx-0-0000-18-00-0"
	)
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	c.CreateDeployment(NewPod("llm", "vram=8Gi", withCardModel("arc-b580"), withVRAMUsage("7100M")))
	c.CreateDeployment(NewPod("video", "vram=2Gi", withCardModel("arc-b580"), withVRAMUsage("1500M")))
	c.CreateDeployment(NewPod("unaffected", "vram=8Gi", withCardModel("arc-pro-b60"), withVRAMUsage("4Gi"),
		WithAnnotation(kubelet.AnnotationLoad, "0")))
	c.CreateDeployment(NewPod("mig", "mig-3g.40gb=1", withVRAMUsage("30Gi")))
	llmPod := c.WaitForReadyReplica("llm")
	videoPod := c.WaitForReadyReplica("video")
	migPod := c.WaitForReadyReplica("mig")
	c.WaitForOutput("get cards", "12216Mi 10Gi 8202Mi 2 True", "24480Mi 8Gi 4Gi 1 True")
	c.RunKubectl("annotate", "card", firstArcCard, kubelet.AnnotationForeignVRAM+"=100Mi")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionFullyBudgeted, "False", "process 4242 (foreign)")
	unaffectedCardVersion := c.GetCard(secondArcCard).ResourceVersion

	// The card is not reset while an unmanaged process has it open.
	c.RunKubectl("annotate", "card", firstArcCard, migCard, kubelet.AnnotationFault+"=wedged")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady,
		"False DeviceFault", "wedged", "open in process 4242 (foreign)")
	c.CreateAndWaitForUnschedulable(NewPod("new", "vram=1Gi", withCardModel("arc-b580")), "not Ready", "wedged")
	c.WaitForOutput("get card "+firstArcCard, "12216Mi 10Gi")
	c.WaitForReadyReplica("llm", "restarts=0")

	// After the reset the same pods run with the same budgets.
	c.RunKubectl("annotate", "card", firstArcCard, kubelet.AnnotationForeignVRAM+"-")
	c.RequireEqual("UID of the llm pod", c.WaitForReadyReplica("llm", " 8Gi restarts=1").UID, llmPod.UID)
	c.RequireEqual("UID of the video pod", c.WaitForReadyReplica("video", " 2Gi restarts=1").UID, videoPod.UID)
	c.RequireEqual("UID of the mig pod", c.WaitForReadyReplica("mig", "restarts=1").UID, migPod.UID)
	c.WaitForRunning("new")
	c.WaitForEvent(llmPod.Name, "CardReset", "wedged")
	c.WaitForEvent(firstArcCard, "Recovered")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionEnforced, "True Kernel")
	c.WaitForOutput("berth recommend llm", "7616Mi")
	c.WaitForReadyReplica("unaffected", "restarts=0")
	c.RequireEqual("resourceVersion of the healthy card", c.GetCard(secondArcCard).ResourceVersion, unaffectedCardVersion)

	// The cap is enforced again.
	setVRAMUsage(c, videoPod.Name, "3Gi")
	c.WaitForOutput("berth top", "spilling 1Gi")
}

func TestQuarantineEvictsTenantsUntilRelease(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580, arc-pro-b60]}]").StartAudit()
	c.CreateDeployment(NewPod("unprotected", "vram=4Gi", withVRAMUsage("1Gi")))
	c.CreateDeployment(NewPod("protected", "vram=4Gi"))
	c.ApplyManifests(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: protected}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: protected}}}`)
	unprotectedPod := c.WaitForReadyReplica("unprotected", firstArcCard)
	protectedPod := c.WaitForReadyReplica("protected", firstArcCard)

	// A card that wedges after each reset is quarantined. The evictions respect PDBs.
	c.RunKubectl("annotate", "card", firstArcCard, kubelet.AnnotationFault+"=keeps-wedging")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady,
		"False Quarantined", "after 3 resets", "kubectl berth release")
	c.WaitForReadyReplica("unprotected", secondArcCard)
	c.WaitForEvent(unprotectedPod.Name, "CardQuarantined", firstArcCard)
	c.WaitForEvent(protectedPod.Name, "EvictionBlocked", "PodDisruptionBudget")
	c.RunKubectl("delete", "pdb", "protected")
	c.WaitForReadyReplica("protected", secondArcCard)
	c.RequireEqual("count of resets", len(c.GetCard(firstArcCard).Status.Recovery.Resets), 3)

	c.RunKubectl("annotate", "--overwrite", "card", firstArcCard, kubelet.AnnotationFault+"=wedged")
	c.RequireContains(c.RunKubectl("berth", "release", firstArcCard), "released")
	c.RequireContains(c.RunKubectl("berth", "release", secondArcCard), "is not quarantined")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionReady, "True")

	// A card in survivability mode is quarantined without a reset.
	c.RunKubectl("annotate", "card", secondArcCard, kubelet.AnnotationFault+"=survivability")
	c.WaitForCardCondition(secondArcCard, v1alpha1.ConditionQuarantined, "True", "firmware", "no reset can help")
	c.WaitForReadyReplica("unprotected", firstArcCard)
	c.RequireEqual("count of resets in survivability mode", len(c.GetCard(secondArcCard).Status.Recovery.Resets), 0)
}
