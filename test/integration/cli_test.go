package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The subtests run in order on one cluster. From the third one on, it has the running pods default/mine and
// other/theirs, and the unschedulable pod default/large.
func TestCLI(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet, harness.WithoutScheduler).StartAudit()
	runSubtest(t, c, "doctor without a scheduler", testDoctorReportsMissingScheduler)

	c.StartScheduler(nil)
	c.RunKubectl("create", "namespace", "other")
	c.RunKubectl("create", "rolebinding", "tenant", "--clusterrole=view", "--user=tenant")
	c.RunKubectl("create", "clusterrolebinding", "viewer", "--clusterrole=berth-viewer", "--user=viewer")
	c.WaitForOutput("berth doctor --as=viewer", "1 of 1 accept new pods", "all checks passed")
	runSubtest(t, c, "cards --watch", testCardsWatchPrintsNewTenant)

	c.CreatePods(NewPod("theirs", "vram=2Gi", WithNamespace("other")))
	c.WaitForOutput("berth cards -o wide", "CAP ID", "Kernel", "other/theirs")
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=8Gi"))
	runSubtest(t, c, "JSON and YAML output", testStructuredOutput)
	runSubtest(t, c, "user with access to one namespace", testOutputIsLimitedToNamespace)
	runSubtest(t, c, "shell completion", testShellCompletion)
	runSubtest(t, c, "convert of a time-sliced workload", testConvertUsesWorkingSet)
	runSubtest(t, c, "doctor with a faulty card", testDoctorReportsFaultyCard)
}

func testDoctorReportsMissingScheduler(c *harness.Cluster) {
	_, err := c.TryKubectl("berth", "doctor")
	c.RequireErrorContains(err, "FAIL  scheduler", "Verdict: action needed", "app.kubernetes.io/component=scheduler")
	_, err = c.TryKubectl("berth", "doctor", "-oyaml")
	c.RequireErrorContains(err, "name: scheduler", "result: FAIL")
}

func testCardsWatchPrintsNewTenant(c *harness.Cluster) {
	outputPath := filepath.Join(c.T().TempDir(), "output")
	outputFile, err := os.Create(outputPath)
	c.RequireNoError(err)
	command := c.NewCommand(harness.BinaryPath("kubectl-berth"), "cards", "--watch")
	command.Stdout = outputFile
	c.RequireNoError(command.Start(), outputFile.Close())
	c.T().Cleanup(func() {
		_ = command.Wait()
	})
	waitForWatchOutput := func(substring string) {
		c.WaitUntil(func() error {
			output, _ := os.ReadFile(outputPath)
			return CheckContains(string(output), substring)
		})
	}

	waitForWatchOutput(firstArcCard)
	c.CreateAndWaitForRunning(NewPod("mine", "vram=4Gi", withVRAMUsage("3Gi")))
	waitForWatchOutput("default/mine")
}

func testStructuredOutput(c *harness.Cluster) {
	c.WaitForOutput("berth top -A -o wide", "NODE CARD", "default mine main arc-0 "+firstArcCard+" 4Gi 3Gi",
		"other theirs")
	c.WaitForOutput("berth recommend", "pod/mine")

	var cards v1alpha1.GPUCardList
	c.RequireNoError(yaml.Unmarshal([]byte(c.RunKubectl("berth", "cards", "-oyaml")), &cards))
	c.RequireEqual("kind", cards.Items[0].Kind, "GPUCard")

	var workingSets v1alpha1.WorkingSetList
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl("berth", "recommend", "-ojson")), &workingSets))
	c.RequireEqual("workload name", workingSets.Items[0].Spec.Workload.Name, "mine")

	type usageRow struct {
		Pod    string
		Card   string
		Budget string
		VRAM   string
	}
	var usage struct{ Items []usageRow }
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl("berth", "top", "-ojson")), &usage))
	c.RequireEqual("count of usage rows", len(usage.Items), 1)
	c.RequireEqual("usage row", usage.Items[0], usageRow{Pod: "mine", Card: firstArcCard, Budget: "4Gi", VRAM: "3Gi"})

	type cardResult struct {
		Card    string
		Problem string
	}
	var explanation struct{ Cards []cardResult }
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl("berth", "explain", "large", "-ojson")), &explanation))
	c.RequireContains(explanation.Cards[0].Problem, "short")
}

func testOutputIsLimitedToNamespace(c *harness.Cluster) {
	for _, command := range []string{"cards --as=tenant", "top --as=tenant", "recommend --as=tenant", "cards -n default"} {
		output := c.WaitForOutput("berth "+command, "mine", "4Gi")
		c.RequireNoError(CheckNotContains(output, "theirs"))
	}
	c.WaitForOutput("berth explain large --as=tenant", "berth-viewer", "short")
	c.WaitForOutput("berth doctor --as=tenant", "Verdict: unknown", "berth-viewer")
}

func testShellCompletion(c *harness.Cluster) {
	c.WaitForOutput("__complete berth drain arc", firstArcCard)
	c.WaitForOutput("__complete berth explain la", "large :4")
	c.WaitForOutput("__complete berth top -n ot", "other")
}

func testConvertUsesWorkingSet(c *harness.Cluster) {
	c.CreateDeployment(NewPod("legacy", "", withVRAMUsage("1000Mi")))
	recommendations := c.WaitForOutput("berth recommend -l app=legacy", "deployment/legacy")
	c.RequireNoError(CheckNotContains(recommendations, "mine"))

	manifestPath := c.WriteTempFile(`kind: Deployment
metadata: {name: legacy}
spec: {template: {spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
`)
	c.WaitForOutput("berth convert -f "+manifestPath, "berth.sh/gpu: 1")

	// With time-slicing, the request is for a part of a card, whose size only the usage history shows.
	c.RunKubectl("label", "node", "arc-0", "nvidia.com/gpu.replicas=4")
	c.WaitForOutput("berth convert -i -f "+manifestPath, "from its WorkingSet")
	converted, err := os.ReadFile(manifestPath)
	c.RequireNoError(err)
	c.RequireContains(string(converted), "berth.sh/vram: 1")
}

func testDoctorReportsFaultyCard(c *harness.Cluster) {
	c.RunKubectl("annotate", "card", firstArcCard, "sandbox.berth.sh/fault=survivability")
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("berth", "doctor")
		return CheckErrorContains(err, "FAIL  ready", "kubectl describe gpucard "+firstArcCard)
	})
}
