package integration

import (
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The subresource pods/dynamic accepts the changes of both an update and a resize, and matches the rules of neither.
func TestPoliciesCoverDynamicSubresource(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), harness.BinaryPath("kube-apiserver"), "--version").Output()
	RequireNoError(t, err)
	serverVersion := version.MustParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes "))
	if serverVersion.LessThan(version.MajorMinor(1, 38)) {
		t.Skip("pods/dynamic requires Kubernetes 1.38; run make test-newest")
	}
	c := harness.StartCluster(t, "nodes: [{name: orin, memory: 7620Mi, cards: [orin-nano]}]",
		harness.WithArgs(sandbox.APIServer, "--feature-gates=DynamicContainers=true"))
	c.CreateAndWaitForRunning(NewPod("bound", "vram=2Gi memory=3Gi"))
	dryRunPatch := func(patch client.Patch) error {
		return c.Client.SubResource("dynamic").Patch(c.Context(), c.GetPod("bound"), patch, client.DryRunAll)
	}
	lowerMemory := client.RawPatch(types.StrategicMergePatchType,
		[]byte(`{"spec":{"containers":[{"name":"main","resources":{"requests":{"memory":"100Mi"}}}]}}`))

	c.RequireNoError(dryRunPatch(newAnnotationPatch("note", "other annotations stay editable")))
	c.RequireErrorContains(dryRunPatch(newAnnotationPatch(v1alpha1.AnnotationGrant, "")), "berth-grant-immutable")
	c.RequireErrorContains(dryRunPatch(lowerMemory), "budgets of 2048Mi in unified memory")
}
