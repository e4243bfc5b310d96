package integration

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	"github.com/berth-sh/berth/pkg/view"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// TestUsageReports has the namespace default, whose administrator is the user "tenant", and the namespace research.
func TestUsageReports(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: arc, cards: [arc-b580, arc-b580]}, {name: dgx, cards: [{model: a30, mig: true}]}, {name: orin, cards: [orin-nano]}]"
	c := harness.StartCluster(t, fleetYAML,
		harness.WithArgs(sandbox.Controller, "--usage-period=1s"),
		func(options *sandbox.Options) { options.IdleDelay = 2 * time.Second })
	c.RunKubectl("create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant")
	c.RunKubectl("create", "clusterrolebinding", "viewer", "--clusterrole=berth-viewer", "--user=viewer")
	c.CreateObject(&corev1.Namespace{Name: "research", Labels: map[string]string{"team": "science"}})
	c.WaitForOutput("get serviceaccount default -n research")

	inResearch := WithNamespace("research")
	c.CreatePods(
		NewPod("notebook", "gpu=1", inResearch, withCardModel("arc-b580"), withVRAMUsage("1Gi"), WithAnnotation(kubelet.AnnotationLoad, "0")),
		NewPod("instance", "mig-1g.6gb=1", inResearch),
	)
	c.CreateAndWaitForRunning(NewPod("llm", "vram=4Gi", withCardModel("arc-b580"), withVRAMUsage("3Gi")))
	c.CreateAndWaitForRunning(NewPod("camera", "vram=1Gi watts=5 memory=2Gi", withCardModel("orin-nano"), withVRAMUsage("512Mi"), withPowerUsage("9")))

	runSubtest(t, c, "current usage", testCurrentUsage)
	runSubtest(t, c, "watts", testWattsReports)
	runSubtest(t, c, "tenant sees only its namespace", testTenantUsage)
	runSubtest(t, c, "tenant cannot change its history", testTenantCannotChangeHistory)
	runSubtest(t, c, "history follows a resize", testHistoryFollowsResize)
	runSubtest(t, c, "history keeps a short pod of a deleted namespace", testHistoryKeepsDeletedNamespace)
	runSubtest(t, c, "history survives a crash of the controller", testHistorySurvivesCrash)
}

// readReport runs `kubectl berth usage` with args, and decodes its JSON output.
func readReport[Report view.UsageReport | view.ChargebackReport](c *harness.Cluster, args ...string) *Report {
	c.T().Helper()
	var report Report
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl(append([]string{"berth", "usage", "-o=json"}, args...)...)), &report))
	return &report
}

func testCurrentUsage(c *harness.Cluster) {
	c.WaitForOutput("berth usage --as=viewer", "default 2", "5Gi 3.5Gi 0 <none> 1.5Gi", "1 of 1 whole card, and 1 of 1 MIG instance")

	report := readReport[view.UsageReport](c, "--by=label=team", "--as=viewer")
	c.RequireEqual("group with the most waste", report.Items[0].LabelValue, "science")
	c.RequireEqual("wasted VRAM of the idle pods", *report.Items[0].WastedVRAM, report.Items[0].GrantedVRAM)
	c.RequireEqual("cards of a whole card and a quarter", report.Items[0].GrantedCards, 1.25)
	c.RequireEqual("used VRAM", *report.Total.UsedVRAM, 4608*size.Mi)

	c.WaitForOutput("berth top -A", "IDLE", "4.5Gi used")
	idlePods := strings.Fields(c.RunKubectl("berth", "top", "-A", "--sort-by=idle", "-o=name"))[:2]
	c.RequireEqual("pods that have been idle longest", strings.Join(slices.Sorted(slices.Values(idlePods)), " "), "pod/instance pod/notebook")
}

func testWattsReports(c *harness.Cluster) {
	for _, user := range []string{"viewer", "tenant"} {
		c.WaitForOutput("berth top --as="+user, "WATTS", "/5")
		c.WaitForOutput("berth top -o=jsonpath={.items[?(@.pod=='camera')].peakWatts} --as="+user, "9")
		c.WaitForOutput("berth recommend --as="+user, "RECOMMENDED-WATTS", "declares 5 W and has used up to 9 W. Set its limit berth.sh/watts to 10.")
	}
}

func testTenantUsage(c *harness.Cluster) {
	expectedByCommand := map[string]string{
		"berth usage":                   "4Gi 3Gi 0 <none> 1Gi",
		"berth usage --by=label=team":   "<none> 2",
		"berth usage --since=1d":        "pod/llm arc-b580",
		"berth top":                     "4Gi 3Gi 3Gi compute=80%",
		"berth recommend":               "pod/llm main 1 4Gi 3Gi",
		"get namespaceusages -o=yaml":   "pod: llm",
		"berth usage --since=1d -o=csv": "default,pod/camera,orin-nano,",
	}
	for command, expected := range expectedByCommand {
		output := c.WaitForOutput(command+" --as=tenant", expected)
		for _, foreignName := range []string{"research", "science", "notebook", "instance"} {
			c.RequireNoError(CheckNotContains(output, foreignName))
		}
	}
	for _, command := range []string{
		"berth usage -A", "berth usage -n research", "berth usage -n research --since=1d", "berth top -A", "berth top -n research",
		"berth recommend -n research", "get gpuusagerecords", "get namespaceusages -n research",
	} {
		_, err := c.TryKubectl(strings.Fields(command + " --as=tenant")...)
		c.RequireErrorContains(err, "forbidden")
	}
}

func testTenantCannotChangeHistory(c *harness.Cluster) {
	recordName := strings.Fields(c.RunKubectl("get", "gpuusagerecords", "-o=name"))[0]
	for _, object := range []string{recordName, "namespaceusage/history-today"} {
		for _, command := range []string{"delete " + object, "patch --type=merge -p={} " + object} {
			_, err := c.TryKubectl(strings.Fields(command + " --as=tenant")...)
			c.RequireErrorContains(err, "forbidden")
		}
	}

	// Even a tenant with every right in its namespace changes only its own copy, until that is written again.
	c.RunKubectl("create", "rolebinding", "owner", "--clusterrole=cluster-admin", "--user=owner")
	before := readGrantedGiBSeconds(c, "pod/llm")
	c.WaitForOutput("delete namespaceusages --all --wait=false --as=owner")
	if after := readGrantedGiBSeconds(c, "pod/llm"); after < before || before == 0 {
		c.T().Errorf("the history has %v GiB-seconds after the deletion, and had %v before it", after, before)
	}
	c.WaitForOutput("berth usage --since=1d --as=tenant", "pod/llm")
}

// readGrantedGiBSeconds returns a workload's usage in the history.
func readGrantedGiBSeconds(c *harness.Cluster, workload string) (gibSeconds float64) {
	c.T().Helper()
	report := readReport[view.ChargebackReport](c, "--since=1d", "--by=workload", "--as=viewer")
	for _, row := range report.Items {
		if row.Workload == workload {
			gibSeconds += row.GiBHours * 3600
		}
	}
	return gibSeconds
}

// waitForHistory waits until the reported period ends after instant.
func waitForHistory(c *harness.Cluster, instant time.Time) {
	c.T().Helper()
	c.WaitUntil(func() error {
		if end := readReport[view.ChargebackReport](c, "--since=1d").Period.End; !end.After(instant) {
			return fmt.Errorf("the history ends at %s, expected after %s", end, instant)
		}
		return nil
	})
}

// sampleHistory waits until the history covers the current time, and then reads a workload's usage from the records.
func sampleHistory(c *harness.Cluster, workload string) harness.RecordedUsage {
	c.T().Helper()
	waitForHistory(c, time.Now())
	return c.ReadUsageHistory(workload)
}

// checkBudgetSince checks that the usage of a workload since start is that of a budget of gib.
func checkBudgetSince(c *harness.Cluster, workload string, start harness.RecordedUsage, gib float64) error {
	end := sampleHistory(c, workload)
	actual := end.GiBSeconds - start.GiBSeconds
	if expected := gib * end.Through.Sub(start.Through).Seconds(); expected == 0 || math.Abs(actual-expected) > 0.1 {
		return fmt.Errorf("%s has %.2f GiB-seconds from %s to %s, expected %.2f", workload, actual, start.Through, end.Through, expected)
	}
	return nil
}

func testHistoryFollowsResize(c *harness.Cluster) {
	c.RequireNoError(checkBudgetSince(c, "pod/llm", sampleHistory(c, "pod/llm"), 4))
	c.RunKubectl("annotate", "pod", "llm", v1alpha1.AnnotationResizePrefix+"main=3584Mi")
	c.WaitUntil(func() error { return checkBudgetSince(c, "pod/llm", sampleHistory(c, "pod/llm"), 3.5) })
}

func testHistoryKeepsDeletedNamespace(c *harness.Cluster) {
	c.CreateObject(&corev1.Namespace{Name: "2027"})
	c.WaitForOutput("get serviceaccount default -n 2027")
	createdAt := time.Now()
	c.CreatePods(NewPod("short", "vram=1Gi", WithNamespace("2027"), withCardModel("arc-b580")))
	c.WaitForOutput("get pod short -n 2027", "Running")
	c.RunKubectl("patch", "pod", "short", "-n=2027", "--subresource=status", `-p={"status":{"phase":"Succeeded"}}`)
	c.RunKubectl("delete", "namespace", "2027")
	deletedAt := time.Now()

	waitForHistory(c, deletedAt)
	gibSeconds := readGrantedGiBSeconds(c, "pod/short")
	if maxGiBSeconds := deletedAt.Sub(createdAt).Seconds(); gibSeconds <= 0 || gibSeconds > maxGiBSeconds {
		c.T().Errorf("the pod has %v GiB-seconds, expected more than 0 and at most %v", gibSeconds, maxGiBSeconds)
	}
	output, err := c.NewCommand(harness.BinaryPath("kubectl"), "berth", "usage", "--since=1d", "-o=csv").Output()
	rows, parseErr := csv.NewReader(strings.NewReader(string(output))).ReadAll()
	c.RequireNoError(err, parseErr)
	c.RequireEqual("presence of the namespace as text", slices.ContainsFunc(rows, func(row []string) bool { return row[0] == "'2027" }), true)
}

func testHistorySurvivesCrash(c *harness.Cluster) {
	start := sampleHistory(c, "pod/camera")
	c.RequireNoError(c.KillComponent(sandbox.Controller))
	killedAt := time.Now()
	// The successor waits for the Lease to expire.
	c.RequireNoError(c.StartComponent(sandbox.Controller))

	c.RequireNoError(checkBudgetSince(c, "pod/camera", start, 1))
	hasGap := slices.ContainsFunc(readReport[view.ChargebackReport](c, "--since=1d").Gaps, func(gap v1alpha1.TimeRange) bool {
		return !gap.Start.After(killedAt) && gap.End.After(killedAt)
	})
	c.RequireEqual("presence of a gap at the crash", hasGap, true)
}
