//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// TestGPU needs one idle NVIDIA card that is not in MIG mode. It changes no setting of the card, and never resets it.
func TestGPU(t *testing.T) {
	n := startTestNode(t)
	installCDIHook(n, latestCDIHookVariable)
	n.importTestImage(buildTenant(t))
	n.ApplyManifests("{apiVersion: berth.sh/v1alpha1, kind: GPUPolicy, metadata: {name: never-reset}, spec: {recovery: Manual}}")
	n.startAgentBinary("/", harness.BinaryPath(sandbox.Agent))
	n.WaitUntil(func() error {
		return CheckValue("count of cards", len(n.ListCards()), 1)
	})
	cardName := n.ListCards()[0].Name

	// The scenarios are independent, and time on a GPU is expensive, so a failure does not skip the remaining ones.
	runScenario := func(name string, run func(gpuNode)) {
		t.Run(name, func(t *testing.T) {
			g := gpuNode{testNode: n.forSubtest(t), cardName: cardName}
			defer g.clearCard()
			run(g)
		})
	}
	runScenario("idle card", testHardwareMatchesNVIDIASMI)
	runScenario("busy tenant", testTenantIsInjectedAndMeasured)
	runScenario("budgets that fill the card", testEveryBudgetCanBeAllocated)
	runScenario("tenant over its budget", testBudgetIsEnforced)
	runScenario("tenant that allocates until it fails", testOutOfMemoryIsNotADeviceFault)
	runScenario("SM partitions", testSMPartitionsAreDisjoint)
	runScenario("unmanaged process", testUnmanagedProcessIsCounted)
}

func testHardwareMatchesNVIDIASMI(g gpuNode) {
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionReady, "True")
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionClockStable, "True")
	hardware := g.GetCard(g.cardName).Status.Hardware
	smiOutput := runCommand(g.t, "nvidia-smi", "--query-gpu=uuid,pci.bus_id,power.limit", "--format=csv,noheader")
	g.RequireContains(smiOutput, hardware.ID, strings.ToUpper(hardware.Address),
		fmt.Sprint(" ", hardware.PowerCapWatts, "."))
	g.t.Log(g.RunKubectl("berth", "cards"))
}

func testTenantIsInjectedAndMeasured(g gpuNode) {
	g.CreatePods(newTenantPod("busy", "vram=4Gi", 2*size.Gi, tenantBusy), newRunnablePod("no-gpu", ""))
	report := g.waitForReport("busy")
	g.waitForScriptOutput("no-gpu", "ls /dev/nvidiactl", "No such file")
	cardVRAM := size.FromQuantity(g.GetCard(g.cardName).Status.Hardware.VRAM)
	g.RequireEqual("MiB of memory that CUDA reports", report.Total/size.Mi, cardVRAM/size.Mi)

	usage := g.waitForUsage("busy", report.Allocated)
	g.t.Logf("a tenant that allocates %s is measured at %s", report.Allocated, &usage.VRAM)
	if overhead := size.FromQuantity(&usage.VRAM) - report.Allocated; overhead >= size.Gi {
		g.t.Fatalf("the usage exceeds the allocation by %s, expected less than 1Gi for the CUDA context", overhead)
	}
	g.WaitUntil(func() error {
		if load := g.waitForUsage("busy", report.Allocated).Load; load == nil || load.Compute < 50 {
			return fmt.Errorf("the load is %+v, expected at least 50%% compute", load)
		}
		return nil
	})
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionFullyBudgeted, "True")
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionClockStable, "True")
	g.t.Log(g.RunKubectl("berth", "top"))
}

// testEveryBudgetCanBeAllocated shows that all of the VRAM that the card reports as free really exists.
func testEveryBudgetCanBeAllocated(g gpuNode) {
	const (
		tenantCount    = 8
		allocationUnit = 2 * size.Mi
	)
	budget := (g.getFreeVRAM() / tenantCount).FloorMi()
	limits := "vram=" + budget.ExactString()

	// Measure the CUDA context, which is a part of each budget.
	g.CreatePods(newTenantPod("context-only", limits, 0, tenantIdle))
	g.waitForReport("context-only")
	contextVRAM := g.waitForUsage("context-only", size.Mi).VRAM
	g.clearCard()

	allocation := (budget - size.FromQuantity(&contextVRAM)) / allocationUnit * allocationUnit
	var podNames []string
	for i := range tenantCount {
		podName := fmt.Sprint("filler-", i)
		podNames = append(podNames, podName)
		g.CreatePods(newTenantPod(podName, limits, allocation, tenantIdle))
	}
	for _, podName := range podNames {
		g.RequireEqual("allocation of "+podName, g.waitForReport(podName).Allocated, allocation)
		g.waitForUsage(podName, allocation)
	}
	g.CreateAndWaitForUnschedulable(newRunnablePod("one-too-many", "vram=1Gi"), "short")
	for _, podName := range podNames {
		g.requireNoRestart(podName)
	}
	g.t.Logf("%d tenants with budgets of %s each allocate %s in addition to a context of %s",
		tenantCount, budget.ExactString(), allocation.ExactString(), &contextVRAM)
}

func testBudgetIsEnforced(g gpuNode) {
	overBudget := newTenantPod("over-budget", "vram=2Gi", 5*size.Gi, tenantIdle)
	if g.GetCard(g.cardName).Status.Hardware.Cap != v1alpha1.CapWatchdog {
		g.CreatePods(overBudget)
		if allocated := g.waitForReport("over-budget").Allocated; allocated > 2*size.Gi {
			g.t.Fatalf("the tenant allocated %s with a cap of 2Gi", allocated)
		}
		return
	}

	// The watchdog acts only when the card is overcommitted, so grant all other VRAM to a second tenant.
	remainingVRAM := g.getFreeVRAM() - 2*size.Gi
	g.CreatePods(newTenantPod("within-budget", "vram="+remainingVRAM.ExactString(), size.Gi, tenantBusy))
	g.waitForReport("within-budget")
	g.CreatePods(overBudget)
	g.WaitForEvent("over-budget", v1alpha1.EventOverBudget, "against a budget of 2Gi")
	g.waitForRestart("over-budget", exitCodeSIGKILL)
	g.requireNoRestart("within-budget")
}

func testOutOfMemoryIsNotADeviceFault(g gpuNode) {
	g.CreatePods(newTenantPod("whole", "gpu=1", size.Max, tenantIdle))
	usage := g.waitForUsage("whole", g.waitForReport("whole").Allocated)
	budget := g.WaitForRunning("whole")[0].VRAM
	if size.FromQuantity(&usage.VRAM) < budget {
		g.t.Fatalf("the tenant obtained %s, expected at least its budget of %s", &usage.VRAM, budget.ExactString())
	}
	g.RequireEqual("status.recovery", g.GetCard(g.cardName).Status.Recovery, nil)
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionReady, "True")
	g.t.Logf("a tenant with a budget of %s obtained %s", budget.ExactString(), &usage.VRAM)
}

// testSMPartitionsAreDisjoint grants every SM that can be granted, in partitions of increasing size, and checks on
// which SMs each tenant's kernel ran.
func testSMPartitionsAreDisjoint(g gpuNode) {
	layout := g.GetCard(g.cardName).Status.Hardware.SMs
	var podNames []string
	remainingCount := layout.Count / layout.Alignment * layout.Alignment
	for multiple := int32(1); remainingCount >= layout.Minimum; multiple++ {
		smCount := min(remainingCount, layout.RoundUp(multiple*layout.Alignment))
		remainingCount -= smCount
		podName := fmt.Sprint("partition-", multiple)
		podNames = append(podNames, podName)
		g.CreatePods(newTenantPod(podName, fmt.Sprint("vram=1Gi sm=", smCount), 0, tenantIdle))
	}

	usedSMs := sets.New[int]()
	for _, podName := range podNames {
		grantedSMs := g.WaitForRunning(podName)[0].SMs
		actualSMs := g.waitForReport(podName).SMs
		g.t.Logf("partition %+v ran on SMs %v", grantedSMs, actualSMs)
		g.RequireEqual("count of SMs on which "+podName+" ran", len(actualSMs), int(grantedSMs.Count))
		if usedSMs.HasAny(actualSMs...) {
			g.t.Fatalf("pod %s ran on an SM of another partition", podName)
		}
		usedSMs.Insert(actualSMs...)
	}
}

func testUnmanagedProcessIsCounted(g gpuNode) {
	oldFreeVRAM := g.getFreeVRAM()
	g.startDaemon("unmanaged", tenantPath, "4096", string(tenantIdle))
	defer g.killDaemons("unmanaged")
	g.WaitForCardCondition(g.cardName, v1alpha1.ConditionFullyBudgeted, "False", "tenant")
	g.WaitUntil(func() error {
		if decrease := oldFreeVRAM - g.getFreeVRAM(); decrease <= 3*size.Gi {
			return fmt.Errorf("free VRAM decreased by %s, expected more than 3Gi", decrease)
		}
		return nil
	})
}
