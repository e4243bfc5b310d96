package integration

import (
	"fmt"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// singleCardFleet has one node, arc-0, with one Arc B580 of 12216Mi.
	singleCardFleet = "nodes: [{name: arc, cards: [arc-b580]}]"
	// firstArcCard and secondArcCard are the names of the GPUCards of node arc-0.
	firstArcCard  = "arc-0-0000-03-00-0"
	secondArcCard = "arc-0-0000-04-00-0"
)

// scenario is a subtest that starts on a cluster without pods.
type scenario func(c *harness.Cluster)

// runScenarios runs scenarios one at a time in random order, and deletes the default namespace's pods after each.
func runScenarios(t *testing.T, cluster *harness.Cluster, scenarios map[string]scenario) {
	for name, run := range scenarios {
		t.Run(name, func(t *testing.T) {
			c := cluster.ForSubtest(t)
			defer c.DeleteAllPods()
			run(c)
		})
	}
}

// runSubtest runs a subtest on the cluster, and leaves its pods for the following subtests.
func runSubtest(t *testing.T, cluster *harness.Cluster, name string, run func(c *harness.Cluster)) {
	t.Run(name, func(t *testing.T) {
		run(cluster.ForSubtest(t))
	})
}

// getExamplePath returns the path of a file or directory in manifests/examples.
func getExamplePath(relativePath string) string {
	return filepath.Join(harness.RepositoryRoot(), "manifests", "examples", relativePath)
}

func findFreePort(c *harness.Cluster) string {
	port, err := controlplane.FindFreePort()
	c.RequireNoError(err)
	return port
}

// createPriorityClass creates a PriorityClass. flags are passed to `kubectl create priorityclass`.
func createPriorityClass(c *harness.Cluster, name string, value int, flags ...string) {
	args := []string{"create", "priorityclass", name, fmt.Sprint("--value=", value)}
	c.RunKubectl(append(args, flags...)...)
}

const nonPreemptingClass = "non-preempting"

// createNonPreemptingClass creates a PriorityClass with a high value and the preemption policy Never.
func createNonPreemptingClass(c *harness.Cluster) {
	createPriorityClass(c, nonPreemptingClass, 1000, "--preemption-policy=Never")
}

// bindWithGrant binds a pod through the API as the scheduler does, with one grant that no scheduler has checked.
func bindWithGrant(c *harness.Cluster, pod *corev1.Pod, nodeName string, g grant.Grant) {
	c.T().Helper()
	annotations, err := grant.BuildBindingAnnotations(grant.Record{PodUID: pod.UID, Grants: []grant.Grant{g}}, nil)
	c.RequireNoError(err)
	binding := &corev1.Binding{
		Name:        pod.Name,
		Annotations: annotations,
		Target:      corev1.ObjectReference{Name: nodeName},
	}
	c.RequireNoError(c.Client.SubResource("binding").Create(c.Context(), pod, binding))
}

func newMergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}
