//go:build autoscalers

package autoscalers

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const gpuLabel = "cloud.google.com/gke-accelerator"

// clusterAutoscalerConfig configures the kwok provider. Its parameter is the list of labels of a new node.
const clusterAutoscalerConfig = `
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-config, namespace: kube-system}
data:
  config: |
    apiVersion: v1alpha1
    readNodesFrom: configmap
    configmap: {name: kwok-provider-templates}
    nodegroups: {fromNodeLabelKey: pool}
    nodes:
      skipTaint: true
      gpuConfig: {gpuLabelKey: ` + gpuLabel + `, availableGPUTypes: {arc: {}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-templates, namespace: kube-system}
data:
  templates: |
    apiVersion: v1
    kind: List
    items:
    - apiVersion: v1
      kind: Node
      metadata:
        name: template
        labels: {%s}
        annotations: {sandbox.berth.sh/cards: "[arc-b580]"}
      status:
        capacity: {cpu: "16", memory: 32Gi, pods: "110"}
        allocatable: {cpu: "16", memory: 32Gi, pods: "110"}
`

// startClusterAutoscaler runs Cluster Autoscaler with its default behavior, but with delays of seconds instead of minutes.
func startClusterAutoscaler(c *harness.Cluster, nodeLabels string, extraArgs ...string) {
	c.ApplyManifests(fmt.Sprintf(clusterAutoscalerConfig, nodeLabels))
	args := []string{
		"--cloud-provider=kwok",
		"--kubeconfig=" + c.Kubeconfig,
		"--address=127.0.0.1:0",
		"--leader-elect=false",
		"--scan-interval=1s",
		"--scale-down-unneeded-time=3s",
		"--scale-down-delay-after-add=1s",
		"--scale-down-delay-after-failure=1s",
		"--unremovable-node-recheck-timeout=1s",
		"--node-delete-delay-after-taint=1s",
		// The loop fails for a node without a CSINode, which the simulated kubelets do not create.
		"--enable-csi-node-aware-scheduling=false",
		"--v=2",
	}
	startAutoscaler(c, "cluster-autoscaler", []string{"KWOK_PROVIDER_MODE=local", "POD_NAMESPACE=kube-system"}, append(args, extraArgs...)...)
}

func TestClusterAutoscaler(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, fixedFleet).StartAudit()
	startClusterAutoscaler(c, "pool: gpu")

	runPoolLifecycle(t, c, v1alpha1.AutoscalerClusterAutoscaler)
}

func TestClusterAutoscalerGPULabel(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, fixedFleet)
	startClusterAutoscaler(c, "pool: gpu, "+gpuLabel+": arc", "--max-node-startup-time=1s")
	c.ApplyManifests(formatPool(v1alpha1.AutoscalerClusterAutoscaler))
	waitForClusterStatus := func(substrings ...string) {
		c.WaitForOutput("get configmap cluster-autoscaler-status -n kube-system -o=jsonpath={.data.status}", substrings...)
	}
	// Cluster Autoscaler tolerates three unready nodes.
	c.CreateDeployment(fixture.NewPod("service", "vram=10Gi", selectPool))
	c.ScaleDeployment("service", 4)
	nodes := c.ListNodes(newPoolSelector())

	waitForClusterStatus("status: Unhealthy", "resourceUnready: 4")
	_, err := c.TryKubectl("berth", "doctor")
	c.RequireErrorContains(err, "FAIL  GPU label", "and 3 other nodes as unready", "remove the label "+gpuLabel, "microsoft.com/directx")

	// Apply each of the two fixes to half of the nodes. A real kubelet copies the capacity to the allocatable resources.
	for _, node := range nodes[:2] {
		c.RunKubectl("label", "node", node.Name, gpuLabel+"-")
	}
	for _, node := range nodes[2:] {
		c.RunKubectl("patch", "node", node.Name, "--subresource=status",
			"--patch", `{"status":{"capacity":{"microsoft.com/directx":"1"},"allocatable":{"microsoft.com/directx":"1"}}}`)
	}

	waitForClusterStatus("status: Healthy", " ready: 5")
	c.WaitForOutput("berth doctor", "ok autoscaler")
	c.ScaleDeployment("service", 5)
}
