package integration

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestWatchdogStopsContainerOnlyWhenCardIsOvercommitted(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-a770]}]")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionEnforced, "True Watchdog")

	// An excess that fits in the unbudgeted VRAM is tolerated, and is not granted to another pod.
	c.CreateAndWaitForRunning(NewPod("over-budget", "vram=4Gi", withVRAMUsage("7Gi")))
	c.CreateDeployment(NewPod("within-budget", "vram=8Gi", withVRAMUsage("1Gi")))
	c.WaitForReadyReplica("within-budget")
	c.WaitForOutput("berth top", "over budget by 3Gi")
	c.CreateAndWaitForUnschedulable(NewPod("late", "vram=1Gi"), "short")

	// A larger excess overlaps the other tenant's budget.
	setVRAMUsage(c, "over-budget", "9Gi")
	c.WaitForEvent("over-budget", "OverBudget", "used 9Gi", "budget of 4Gi")
	c.WaitForOutput("get pod over-budget -o jsonpath={..lastState.terminated.exitCode}", "137")
	c.WaitForReadyReplica("within-budget", "restarts=0")
}
