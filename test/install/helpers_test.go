package install

import (
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// singleCardFleet has one node, arc-0, with one card.
	singleCardFleet = "nodes: [{name: arc, cards: [arc-b580]}]"

	// policyResources are the cluster-scoped resources of an installation, apart from its CRDs.
	policyResources = "clusterroles,clusterrolebindings,flowschemas," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	clusterResources = "crd," + policyResources

	deploymentWithoutSchedulerName = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec: {containers: [{name: llm, image: llm, resources: {limits: {berth.sh/vram: 1Gi}}}]}
`
)

// startClusterWithoutBerth starts a sandbox that runs only Kubernetes.
func startClusterWithoutBerth(t *testing.T, options ...harness.Option) *harness.Cluster {
	omitBerth := func(options *sandbox.Options) {
		options.KubernetesOnly = true
	}
	return harness.StartCluster(t, "nodes: [{name: none}]", append(options, omitBerth)...)
}

// waitUntilMissingSchedulerNameIsDenied waits until the API server rejects a GPU workload that has no schedulerName.
func waitUntilMissingSchedulerNameIsDenied(c *harness.Cluster) {
	c.T().Helper()
	manifestPath := c.WriteTempFile(deploymentWithoutSchedulerName)
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("create", "--dry-run=server", "-f", manifestPath)
		return CheckErrorContains(err, "needs schedulerName: berth")
	})
}

// waitUntilMissingSchedulerNameIsAccepted waits until the API server accepts a GPU workload and a GPU pod that have no
// schedulerName, which it does when the mutating policy fills the name in.
func waitUntilMissingSchedulerNameIsAccepted(c *harness.Cluster) {
	c.T().Helper()
	manifestPath := c.WriteTempFile(deploymentWithoutSchedulerName)
	c.WaitUntil(func() error {
		_, deploymentErr := c.TryKubectl("create", "--dry-run=server", "-f", manifestPath)
		podErr := c.Client.Create(c.Context(), NewPod("pod", "vram=1Gi", WithSchedulerName("")), client.DryRunAll)
		return errors.Join(deploymentErr, podErr)
	})
}
