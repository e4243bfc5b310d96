package integration

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/rewritecases"
)

const (
	nvidiaRuntimeClass = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}"

	// chartDeployment is what an unchanged chart renders.
	chartDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: chart}
spec:
  selector: {matchLabels: {app: chart}}
  template:
    metadata: {labels: {app: chart}}
    spec:
      runtimeClassName: nvidia
      containers: [{name: main, image: chart, resources: {limits: {nvidia.com/gpu: 1}}}]
`
)

// The subtests run in order, because the first one needs a namespace without the label.
func TestRewriteRequests(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: n, cards: [rtx-4090, arc-b580]}]").StartAudit()
	c.ApplyManifests(nvidiaRuntimeClass)
	runSubtest(t, c, "namespace without the label", testUnservedRequestIsExplained)
	runSubtest(t, c, "quota keys that limit nothing", testIneffectiveQuotaKeyIsReported)
	runSubtest(t, c, "invalid settings of a namespace", testInvalidNamespaceSettingIsReported)
	if !c.HasMutatingAdmissionPolicies() {
		return
	}
	c.RunKubectl("label", "namespace", "default", v1alpha1.LabelRewriteRequests+"=true")
	runSubtest(t, c, "unchanged Deployment", testUnchangedDeploymentRuns)
	runSubtest(t, c, "cases shared with convert", testPolicyPassesSharedCases)
	runSubtest(t, c, "shared slot", testSharedSlotIsBurstable)
	runSubtest(t, c, "invalid default size", testInvalidDefaultSizeIsExplained)
}

func testUnservedRequestIsExplained(c *harness.Cluster) {
	manifestPath := c.WriteTempFile(chartDeployment)
	c.WaitForOutput("create --dry-run=server -f "+manifestPath, "Warning", "no node advertises nvidia.com/gpu", "kubectl berth convert")
	hamiPath := c.WriteTempFile(strings.Replace(chartDeployment, "nvidia.com/gpu", "nvidia.com/gpumem", 1))
	c.RequireContains(c.RunKubectl("create", "--dry-run=server", "-f", hamiPath), "no node advertises nvidia.com/gpu")
	c.CreatePods(NewPod("stuck", "nvidia.com/gpu=1", UseDefaultScheduler))
	c.WaitForOutput("berth explain stuck", "requests nvidia.com/gpu, which no node advertises", "kubectl berth convert")
	c.WaitForOutput("berth doctor", "1 pod waiting for a resource that no node advertises, such as default/stuck")

	const advertise = `{"status":{"capacity":{"gpu.intel.com/xe":"1"},"allocatable":{"gpu.intel.com/xe":"1"}}}`
	intelPath := c.WriteTempFile(strings.Replace(chartDeployment, "nvidia.com/gpu", "gpu.intel.com/xe", 1))
	c.RunKubectl("patch", "node/n-0", "--subresource=status", "-p", advertise)
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("create", "--dry-run=server", "--warnings-as-errors", "-f", intelPath)
		return err
	})
	c.RunKubectl("patch", "node/n-0", "--subresource=status", "-p", strings.ReplaceAll(advertise, `"1"`, `"0"`))
}

func testIneffectiveQuotaKeyIsReported(c *harness.Cluster) {
	c.RequireContains(c.RunKubectl("create", "quota", "hami", "--hard=limits.berth.sh/vram=2Gi"),
		"Warning", "limits.berth.sh/vram limits nothing; write requests.berth.sh/vram")
	c.WaitForOutput("berth doctor", "the key limits.berth.sh/vram of ResourceQuota default/hami limits nothing")
	c.RunKubectl("delete", "quota", "hami")
}

func testInvalidNamespaceSettingIsReported(c *harness.Cluster) {
	const target = " namespace default --dry-run=server "
	c.WaitForOutput("label"+target+"berth.sh/rewrite-requests=yes", "Warning", "must be true or false")
	c.WaitForOutput("label"+target+"berth.sh/right-size=true", "Warning", "must be auto or off")
	c.WaitForOutput("annotate"+target+"berth.sh/default-vram=4GB", "Warning", "must be a size")
	c.RunKubectl(strings.Fields("annotate" + target + "berth.sh/default-vram=4Gi --warnings-as-errors")...)
}

func testInvalidDefaultSizeIsExplained(c *harness.Cluster) {
	c.RunKubectl("annotate", "namespace", "default", v1alpha1.AnnotationDefaultVRAM+"=4GB")
	manifestPath := c.WriteTempFile(strings.ReplaceAll(chartDeployment, "chart", "second"))
	c.WaitForOutput("create --dry-run=server -f "+manifestPath, "Warning", "berth.sh/default-vram of the pod or its namespace must be a size")
	c.CreatePods(NewPod("unsized", "nvidia.com/gpu=1", UseDefaultScheduler))
	c.WaitForOutput("berth explain unsized", `berth.sh/default-vram of the pod or its namespace is "4GB"`)
}

func testUnchangedDeploymentRuns(c *harness.Cluster) {
	c.WaitForOutput("berth explain stuck", "recreate the pod")
	c.DeletePod("stuck")
	manifestPath := c.WriteTempFile(chartDeployment)
	c.WaitForOutput("berth plan -f "+manifestPath, "1 of 1 pod placed", "rewritten at admission (main: nvidia.com/gpu=1)")
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("create", "--dry-run=server", "--warnings-as-errors", "-f", manifestPath)
		return err
	})

	c.RunKubectl("apply", "-f", manifestPath)

	grants := c.WaitForRunning(c.WaitForReadyReplica("chart").Name)
	c.RequireEqual("whether the card is exclusive", grants[0].Exclusive, true)
	c.RequireEqual("vendor", c.GetCard(grants[0].Card).Status.Hardware.Vendor, v1alpha1.VendorNVIDIA)
	templateLimits := c.RunKubectl("get", "deployment/chart", "-o=jsonpath={.spec.template.spec.containers[0].resources.limits}")
	c.RequireEqual("limits in the Deployment", templateLimits, `{"nvidia.com/gpu":"1"}`)
	c.WaitForOutput("berth plan -f "+manifestPath, "keeps its 1 existing pod")
	c.RequireContains(c.RunKubectl("create", "quota", "old", "--dry-run=server", "--hard=requests.nvidia.com/gpu=1"),
		"Warning", "add requests.berth.sh/vram")
}

// testPolicyPassesSharedCases also compares the policy with its prediction, in the fields that the cases omit.
func testPolicyPassesSharedCases(c *harness.Cluster) {
	namespace := &corev1.Namespace{Labels: map[string]string{v1alpha1.LabelRewriteRequests: "true"}}
	rewriter := rewrite.NewDefaultPolicy().ForNamespace(namespace)
	for name, testCase := range rewritecases.List() {
		predicted := &corev1.Pod{}
		c.RequireNoError(yaml.UnmarshalStrict([]byte(testCase.FormatManifest()), predicted))
		predicted.Namespace = corev1.NamespaceDefault
		admitted := predicted.DeepCopy()
		request.SetDefaultRequests(&predicted.Spec)
		rewriter.Apply(predicted)

		c.RequireNoError(c.Client.Create(c.Context(), admitted, client.DryRunAll))

		c.RequireEqual(name, rewritecases.Describe(admitted), testCase.Expected)
		c.RequireEqual("difference in the annotations of "+name,
			cmp.Diff(predicted.Annotations, admitted.Annotations, cmpopts.EquateEmpty()), "")
	}
}

func testSharedSlotIsBurstable(c *harness.Cluster) {
	grants := c.CreateAndWaitForRunning(NewPod("transcoder", "gpu.intel.com/i915=1", UseDefaultScheduler))
	c.RequireEqual("budget", grants[0].VRAM, 256*size.Mi)
	c.RequireEqual("limit", grants[0].BurstLimit, 4*size.Gi)

	c.RunKubectl("create", "quota", "vram", "--hard=requests.berth.sh/vram=6Gi")
	secondPath := c.WriteTempFile(rewritecases.Case{Limits: "gpu.intel.com/xe: 1"}.FormatManifest())
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("create", "--dry-run=server", "-f", secondPath)
		return CheckErrorContains(err, "exceeded quota", "requested: requests.berth.sh/vram=4Gi")
	})
}
