//go:build autoscalers

package autoscalers

import (
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/harness"
)

// karpenterConfig leaves expireAfter at its default.
const karpenterConfig = `
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized
    consolidateAfter: 3s
    budgets: [{nodes: 100%}]
  template:
    metadata:
      labels: {pool: gpu}
      annotations: {sandbox.berth.sh/cards: "[arc-b580]"}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: node.kubernetes.io/instance-type, operator: In, values: [c-16x-amd64-linux]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
`

func TestKarpenter(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, fixedFleet).StartAudit()
	toolPath, _ := harness.FindTool(t, "karpenter")
	c.RunKubectl("create", "-f", harness.BinaryPath(filepath.Join(filepath.Dir(toolPath), "crds")))
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("apply", "-f", c.WriteTempFile(karpenterConfig))
		return err
	})
	startAutoscaler(c, "karpenter", nil, "--disable-leader-election", "--metrics-port=0", "--health-probe-port=0")

	runPoolLifecycle(t, c, v1alpha1.AutoscalerKarpenter)
}
