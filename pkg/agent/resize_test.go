package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/simulated"
	. "github.com/berth-sh/berth/test/fixture"
)

func (n *budgetNode) checkMessage(podName, expectedText string) error {
	return CheckErrorContains(errors.New(n.findBudget(podName).Message), expectedText)
}

// checkLimit checks the limit that the watchdog enforces, and the cap in the budget file.
func (n *budgetNode) checkLimit(podName string, expected size.Bytes) error {
	container, _ := n.agent.containers.Find(podName)
	return errors.Join(
		CheckValue("the limit of "+podName, container.FindLimit(n.cardName).Cap, expected),
		CheckValue("the cap in the file of "+podName, n.readFile(podName).Cap, expected),
	)
}

func TestResizeUnderEachKindOfCap(t *testing.T) {
	testCases := map[string]struct {
		capKind                v1alpha1.CapKind
		ignoresLimitBelowUsage bool
		isObserved             bool
		hasHardCap             bool
	}{
		"dmem from Linux 7.3":   {capKind: v1alpha1.CapKernel, hasHardCap: true},
		"dmem before Linux 7.3": {capKind: v1alpha1.CapKernel, ignoresLimitBelowUsage: true, hasHardCap: true},
		"NVIDIA's driver":       {capKind: v1alpha1.CapDriver, hasHardCap: true},
		"watchdog":              {},
		"Observe":               {capKind: v1alpha1.CapKernel, isObserved: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			n := newBudgetNode(t, testCase.capKind)
			n.card.IgnoresLimitBelowUsage = testCase.ignoresLimitBelowUsage
			n.settings.Observe = testCase.isObserved
			n.connectAPIServer()
			requireBudget := func(revision int64, expected size.Bytes) {
				t.Helper()
				n.sync()
				var expectedCap size.Bytes
				if testCase.hasHardCap {
					expectedCap = expected
				}
				RequireNoError(t, n.checkBudget("a", revision, expected), n.checkLimit("a", expected), n.checkCap("a", expectedCap))
			}
			n.runPod("a", 8*size.Gi, 0)
			RequireNoError(t, n.allocate("a", 6*size.Gi))

			n.rewriteGrant("a", 8*size.Gi, 4*size.Gi)
			requireBudget(1, 8*size.Gi)
			RequireNoError(t, n.checkMessage("a", "uses 6Gi, which is more than 4Gi"), n.allocate("a", 3*size.Gi))
			requireBudget(1, 4*size.Gi)
			n.rewriteGrant("a", 4*size.Gi, 0)
			requireBudget(2, 4*size.Gi)
			n.rewriteGrant("a", 7*size.Gi, 0)
			requireBudget(3, 7*size.Gi)

			n.agent.edits.StopContainersWithStaleDevices(t.Context())
			RequireNoError(t, n.allocate("a", 7*size.Gi), CheckValue("the message", n.findBudget("a").Message, ""))
			agenttest.RequireEqual(t, "events", n.drainEvents(), nil)
		})
	}
}

// racingCard is a card on which a container allocates immediately after the next usage sample.
type racingCard struct {
	*simulated.Card
	afterSample func()
}

// ListDevices implements device.Driver.
func (c *racingCard) ListDevices(context.Context) ([]device.Device, error) {
	return []device.Device{c}, nil
}

// ListClients implements device.UsageReader.
func (c *racingCard) ListClients(ctx context.Context) ([]device.Client, error) {
	clients, err := c.Card.ListClients(ctx)
	if c.afterSample != nil {
		c.afterSample()
		c.afterSample = nil
	}
	return clients, err
}

func TestShrinkThatLosesARaceWithAnAllocationIsNotAcknowledged(t *testing.T) {
	n := newBudgetNode(t, "")
	card := &racingCard{Card: n.card}
	n.driver = card
	n.restartAgent()
	n.connectAPIServer()
	n.runPod("a", 8*size.Gi, 0)
	var allocationErr error
	card.afterSample = func() { allocationErr = n.allocate("a", 6*size.Gi) }

	n.rewriteGrant("a", 8*size.Gi, 4*size.Gi)
	n.sync()

	RequireNoError(t, allocationErr, n.checkBudget("a", 1, 8*size.Gi), n.checkLimit("a", 8*size.Gi), n.checkMessage("a", "risen to 6Gi"))
}

func TestLibraryCapChangesOnlyAtRestart(t *testing.T) {
	n := newBudgetNode(t, "")
	n.hasLibraryCap = true
	n.runPod("a", 8*size.Gi, 0)

	n.rewriteGrant("a", 8*size.Gi, 4*size.Gi)
	n.sync()
	RequireNoError(t, n.checkBudget("a", 1, 8*size.Gi), n.checkMessage("a", "restarts"))
	n.rewriteGrant("a", 10*size.Gi, 0)
	n.sync()
	n.restartAgent()
	RequireNoError(t, n.checkBudget("a", 2, 8*size.Gi), n.checkMessage("a", "restarts"), n.checkLimit("a", 8*size.Gi))

	n.stopContainer("a")
	edits, err := n.startContainer("a")
	RequireNoError(t, err, n.checkBudget("a", 2, 10*size.Gi),
		CheckValue(containeredits.EnvBytes, edits.Env[containeredits.EnvBytes], "10737418240"))
}

func TestGrowthWaitsForTheAgentsLedger(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.runPod("a", 4*size.Gi, 0)
	n.runPod("b", 6*size.Gi, 0)

	n.rewriteGrant("a", 8*size.Gi, 0)
	n.sync()
	n.restartAgent()
	RequireNoError(t, n.checkBudget("a", 1, 4*size.Gi), n.checkMessage("a", "does not fit"), n.checkCap("a", 4*size.Gi))

	n.connectAPIServer()
	n.deletePod("b")
	n.sync()
	RequireNoError(t, n.checkBudget("a", 1, 8*size.Gi), n.checkCap("a", 8*size.Gi))
}

func TestOlderLargerBudgetNeverReturns(t *testing.T) {
	removeStateFile := func(n *budgetNode) {
		RequireNoError(n.t, os.Remove(filepath.Join(n.hostRoot, StateFileName)))
	}
	restartContainer := func(n *budgetNode) {
		n.stopContainer("shrunk")
		edits, err := n.startContainer("shrunk")
		RequireNoError(n.t, err, CheckValue(containeredits.EnvBytes, edits.Env[containeredits.EnvBytes], "4294967296"))
	}
	// The sandbox of "shrunk" has a grant of 8Gi. The state file has its shrink target of 4Gi, but not the final revision.
	testCases := map[string]func(n *budgetNode){
		"container restart": restartContainer,
		"new sandbox with the old annotation": func(n *budgetNode) {
			pod := n.sandboxes["shrunk"]
			n.stopContainer("shrunk")
			n.agent.SandboxRemoved(n.t.Context(), pod)
			pod.SandboxID = "new"
			n.sandboxes["shrunk"] = pod
			restartContainer(n)
		},
		"agent restart": func(n *budgetNode) {
			n.restartAgent()
			restartContainer(n)
		},
		"agent restart while the usage is unreadable": func(n *budgetNode) {
			n.card.InjectFault(simulated.FaultKinds()[0], nil)
			n.restartAgent()
			n.card.InjectFault("", nil)
			n.agent.cards.Discover(n.t.Context())
			n.sync()
		},
		"lost state file": func(n *budgetNode) {
			removeStateFile(n)
			n.restartAgent()
			n.connectAPIServer()
		},
		"lost state file, and a container restart without the API server": func(n *budgetNode) {
			n.stopContainer("shrunk")
			n.stopContainer("neighbor")
			removeStateFile(n)
			n.restartAgent()
			_, err := n.startContainer("shrunk")
			RequireNoError(n.t, CheckErrorContains(err, "waiting for revision 2"))
			n.connectAPIServer()
			restartContainer(n)
		},
		"reboot": func(n *budgetNode) {
			n.stopContainer("shrunk")
			n.stopContainer("neighbor")
			RequireNoError(n.t, os.RemoveAll(filepath.Join(n.hostRoot, budgetfile.NodeDir)))
			n.restartAgent()
			restartContainer(n)
		},
	}
	for name, disturb := range testCases {
		t.Run(name, func(t *testing.T) {
			n := newBudgetNode(t, v1alpha1.CapDriver)
			n.runPod("shrunk", 8*size.Gi, 0)
			n.rewriteGrant("shrunk", 8*size.Gi, 4*size.Gi)
			n.sync()
			statePath := filepath.Join(n.hostRoot, StateFileName)
			stateAtAcknowledgement, err := os.ReadFile(statePath)
			RequireNoError(t, err, n.checkBudget("shrunk", 1, 4*size.Gi))
			n.rewriteGrant("shrunk", 4*size.Gi, 0)
			n.runPod("neighbor", 8*size.Gi, 0)
			RequireNoError(t, os.WriteFile(statePath, stateAtAcknowledgement, 0o600))
			n.onCapChange = func() {
				if actual := n.caps["shrunk"]; actual > 4*size.Gi {
					t.Errorf("the cap became %s, expected at most 4Gi", actual)
				}
			}

			disturb(n)

			n.sync()
			RequireNoError(t, n.checkCap("shrunk", 4*size.Gi), n.checkLimit("shrunk", 4*size.Gi))
		})
	}
}

func TestRevisionIsNotAcknowledgedUntilStored(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.runPod("a", 8*size.Gi, 0)
	// A directory at the path of the state file makes every write fail.
	statePath := filepath.Join(n.hostRoot, StateFileName)
	RequireNoError(t, os.MkdirAll(filepath.Join(statePath, "child"), 0o700))

	n.rewriteGrant("a", 8*size.Gi, 4*size.Gi)
	n.sync()
	RequireNoError(t, CheckValue("the revision", n.findBudget("a").Revision, 0), n.checkMessage("a", "cannot store revision 1"))

	RequireNoError(t, os.RemoveAll(statePath))
	n.sync()
	RequireNoError(t, n.checkBudget("a", 1, 4*size.Gi))
}

func TestBudgetFileIsMountedAndRemoved(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.bindPod("a", 8*size.Gi, 0, 0)

	edits, err := n.startContainer("a")

	RequireNoError(t, err, CheckValue(budgetfile.EnvPath, edits.Env[budgetfile.EnvPath], "/dev/berth/budget.json"))
	agenttest.RequireEqual(t, "mounts", edits.ReadOnlyMounts, map[string]string{"/dev/berth": "/run/berth/budgets/a/main"})
	content, err := os.ReadFile(filepath.Join(n.hostRoot, "run/berth/budgets/a/main/budget.json"))
	expected := `{"revision":0,"budgetBytes":8589934592,"capBytes":8589934592,` +
		`"cards":[{"name":"` + n.cardName + `","budgetBytes":8589934592,"capBytes":8589934592}]}`
	RequireNoError(t, err, CheckValue("the content", strings.Join(strings.Fields(string(content)), ""), expected))

	n.deletePod("a")
	n.sync()
	n.agent.removeUnusedBudgetFiles()
	podDirs, err := os.ReadDir(filepath.Join(n.hostRoot, budgetfile.NodeDir))
	RequireNoError(t, err, CheckValue("the count of directories", len(podDirs), 0))
}

func TestContainerStartsWithoutAnUnwritableBudgetFile(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	RequireNoError(t, os.WriteFile(filepath.Join(n.hostRoot, "run"), nil, 0o600))
	n.bindPod("a", 8*size.Gi, 0, 0)

	edits, err := n.startContainer("a")

	RequireNoError(t, err, n.checkCap("a", 8*size.Gi), CheckValue("the count of mounts", len(edits.ReadOnlyMounts), 0))
}
