package integration

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestOperatorDriverUpgradeEvictsTenantsWithinPDB(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: gpu, cards: [rtx-4090]}]")
	c.CreateDeployment(NewPod("service", "vram=4Gi"))
	c.ApplyManifests(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: service}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: service}}}`)
	pod := c.WaitForReadyReplica("service")

	// The Operator finds no pod with its own resources, and proceeds at once.
	c.RunKubectl("cordon", pod.Spec.NodeName)
	for _, upgradeState := range []string{"pod-deletion-required", "pod-restart-required"} {
		c.RunKubectl("label", "--overwrite", "node", pod.Spec.NodeName, gpuoperator.LabelUpgradeState+"="+upgradeState)
	}

	c.WaitForEvent(pod.Name, "EvictionBlocked", "upgrading the driver")
	c.RunKubectl("delete", "pdb", "service")
	c.WaitForEvent(pod.Name, "DriverUpgrade", "upgrading the driver")
}
