package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const recommendationFleet = `
nodes:
- name: n
  cards: [{model: big, vram: 200Gi}, arc-pro-b60, h100-80gb, {model: a100-40gb, count: 2}, {model: a30, mig: true}]
`

// newBigCardPod returns a pod with a limit of 10Gi on the 200Gi card of recommendationFleet.
func newBigCardPod(name string, options ...PodOption) *corev1.Pod {
	return NewPod(name, "vram=10Gi", append(options, withCardModel("big"))...)
}

// createWorkloadsWithUsagePatterns creates one workload for each case that the recommender distinguishes.
func createWorkloadsWithUsagePatterns(c *harness.Cluster) {
	c.CreateDeployment(newBigCardPod("idle", withVRAMUsage("2Gi"), WithAnnotation(kubelet.AnnotationLoad, "0")))
	c.CreateDeployment(NewPod("vllm", "vram=10Gi", withCardModel("h100-80gb"), withVRAMUsage("9Gi"), enableRightSizing))
	c.CreateDeployment(NewPod("spills", "vram=4Gi", withCardModel("arc-pro-b60"), withVRAMUsage("6Gi"), enableRightSizing))
	c.CreateDeployment(NewPod("crashes", "vram=10Gi", withCardModel("h100-80gb"), withVRAMUsage("2Gi"), enableRightSizing))
	c.CreateDeployment(NewPod("split", "vram=20Gi cards=2", withCardModel("a100-40gb"), withVRAMUsage("8Gi"),
		enableRightSizing))
	// This pod uses a card without a grant, as one does that a device plugin serves.
	c.CreateDeployment(NewPod("plugin", "", withVRAMUsage("3Gi")))
	c.CreateDeployment(newBigCardPod("swapper", withVRAMUsage("6Gi"), enableRightSizing))
	c.CreatePods(newBigCardPod("bare", withVRAMUsage("1Gi"), enableRightSizing))
}

// createOperatorOwnedDeployment creates a Deployment with a controller. A ConfigMap stands for a custom resource.
func createOperatorOwnedDeployment(c *harness.Cluster) {
	owner := &corev1.ConfigMap{Namespace: metav1.NamespaceDefault, Name: "chat"}
	c.CreateObject(owner)
	c.CreateDeployment(newBigCardPod("chat-predictor", withVRAMUsage("1Gi")), metav1.OwnerReference{
		APIVersion: "v1",
		Kind:       "ConfigMap",
		Name:       owner.Name,
		UID:        owner.UID,
		Controller: new(true),
	})
}

// createCronJobWithOneJob creates a CronJob that is not due, and a Job with the name that its controller would use.
func createCronJobWithOneJob(c *harness.Cluster) {
	template := harness.NewPodTemplate(newBigCardPod("nightly", withVRAMUsage("4Gi")))
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	c.CreateObject(&batchv1.CronJob{
		Namespace: metav1.NamespaceDefault,
		Name:      "nightly",
		Spec: batchv1.CronJobSpec{
			Schedule:    "0 0 29 2 *",
			JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}},
		},
	})
	c.RunKubectl("create", "job", fmt.Sprint("nightly-", time.Now().Unix()/60), "--from=cronjob/nightly")
}

func TestRecommendationsForEachKindOfWorkload(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, recommendationFleet)
	createWorkloadsWithUsagePatterns(c)
	createOperatorOwnedDeployment(c)
	createCronJobWithOneJob(c)

	// The columns are WORKLOAD, CONTAINER, PODS, LIMIT, PEAK, RECOMMENDED, RECLAIM, CONFIDENCE and REASON. A
	// recommendation is the peak plus 12%, rounded up to 64Mi: 2304Mi for 2Gi, and 6912Mi for 6Gi.
	report := c.WaitForOutput("berth recommend",
		"deployment/idle main 1 10Gi 2Gi <none> <none> Low NeverUnderLoad",
		"deployment/vllm main 1 10Gi 9Gi <none> <none> Medium FillsBudget",
		"as vLLM does",
		"deployment/spills main 1 4Gi 6Gi 6.8Gi <none> Medium",
		"deployment/crashes main 1 10Gi 2Gi 2.3Gi",
		"deployment/split main 1 20Gi 8Gi 9Gi",
		"deployment/plugin main 1 <none> 3Gi 3.4Gi <none> Medium",
		"deployment/swapper main 1 10Gi 6Gi 6.8Gi",
		"pod/bare main 1 10Gi 1Gi 1.1Gi",
		"configmap/chat main 1 10Gi 1Gi 1.1Gi",
		"cronjob/nightly main 1 10Gi 4Gi 4.5Gi",
		`# In the manifest of configmap/chat, give container "main" the limit berth.sh/vram: 1152Mi`)

	runSubtest(t, c, "usage outside a budget", testUsageOutsideBudgetIsReported)
	runSubtest(t, c, "rollout with right-sizing", testRolloutAppliesRecommendations)
	runSubtest(t, c, "printed patch commands", func(c *harness.Cluster) {
		testPrintedCommandsPatchWorkloads(c, report)
	})
	runSubtest(t, c, "model is unloaded", testUnloadedServerIsRecommendedMinimum)
	runSubtest(t, c, "pod without a controller", testBarePodKeepsHistoryAndLimit)

	var workingSets v1alpha1.WorkingSetList
	c.RequireNoError(c.Client.List(t.Context(), &workingSets, client.InNamespace(metav1.NamespaceDefault)))
	reportRowCount := strings.Count(report, " main  ")
	c.RequireEqual("count of WorkingSets", len(workingSets.Items), reportRowCount)
}

func testUsageOutsideBudgetIsReported(c *harness.Cluster) {
	c.WaitForOutput("berth top -A", "spilling 2Gi", "no grant")
	c.WaitForCardCondition("n-0-0000-18-00-0", v1alpha1.ConditionFullyBudgeted,
		"False", `container "main" of pod default/plugin-`)
	c.WaitForCardCondition("n-0-0000-19-00-0", v1alpha1.ConditionFullyBudgeted, "True")
	c.WaitForReadyReplica("spills", " 4Gi restarts=0")
}

func testRolloutAppliesRecommendations(c *harness.Cluster) {
	oldSplit := c.WaitForReadyReplica("split")
	oldVLLM := c.WaitForReadyReplica("vllm")
	c.RunKubectl("rollout", "restart", "deployment/split", "deployment/vllm")
	waitForInPlaceBudget(c, waitForNewReplica(c, oldSplit), "4608Mi")

	// A pod that crashes at its reduced budget gets its limit in place, and the kubelet restarts the container.
	crashingPod := c.WaitForReadyReplica("crashes", " 2304Mi ")
	setVRAMUsage(c, crashingPod.Name, "9Gi")
	c.RequireEqual("UID of the ready pod", c.WaitForReadyReplica("crashes", " 10Gi ").UID, crashingPod.UID)
	c.WaitForOutput("berth recommend deploy/crashes", "Clipped")

	waitForInPlaceBudget(c, waitForNewReplica(c, oldVLLM), "10Gi")
}

func testPrintedCommandsPatchWorkloads(c *harness.Cluster, report string) {
	for _, commandLine := range regexp.MustCompile(`(?m)^kubectl .*(spills|nightly).*`).FindAllString(report, -1) {
		output, err := c.NewCommand("/bin/sh", "-c", commandLine).CombinedOutput()
		c.RequireContains(string(output), "patched")
		c.RequireNoError(err)
	}
	c.WaitForReadyReplica("spills", " 6912Mi ")
	c.WaitForOutput("get cronjob/nightly -o yaml", "berth.sh/vram: 4608Mi")
}

func testUnloadedServerIsRecommendedMinimum(c *harness.Cluster) {
	pod := c.WaitForReadyReplica("swapper", " 6912Mi ")
	setVRAMUsage(c, pod.Name, "300Mi")
	// A sample from the previous hour is the upper median if the test has run across the start of an hour.
	c.RunKubectl("patch", "workingset/deployment.swapper.main", "--type=merge", `--patch={"status": {"history": {"hours": null}}}`)
	c.WaitForOutput("berth recommend swapper", "10Gi 6Gi 512Mi-6.8Gi", `"berth.sh/vram-min":"512Mi"`)

	// The fixed container keeps the budget that its model needs.
	waitForInPlaceBudget(c, pod, "6912Mi")
}

func testBarePodKeepsHistoryAndLimit(c *harness.Cluster) {
	c.ForceDeletePod("bare")
	c.WaitForOutput("berth recommend bare", "pod/bare main 0 10Gi 1Gi 1.1Gi")
	// The pod gets its limit, because no controller would replace it if a smaller budget proved too small.
	grants := c.CreateAndWaitForRunning(newBigCardPod("bare", enableRightSizing))
	c.RequireEqual("budget", grants[0].VRAM, 10*size.Gi)
}
