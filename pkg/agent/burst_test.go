package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
	. "github.com/berth-sh/berth/test/fixture"
)

// loadModel allocates a context, lets the agent take one sample, and then allocates vram in one piece.
func (n *budgetNode) loadModel(podName string, vram size.Bytes) error {
	contextErr := n.allocate(podName, 200*size.Mi)
	n.sync()
	return errors.Join(contextErr, n.allocate(podName, vram))
}

func TestEachServerLoadsItsModelWhileTheOthersAreUnloaded(t *testing.T) {
	testCases := map[string]struct {
		fixedBudget size.Bytes
		modelSize   size.Bytes
	}{
		"only burstable tenants": {modelSize: 10 * size.Gi},
		"beside a fixed tenant":  {fixedBudget: 2 * size.Gi, modelSize: 8 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newBudgetNode(t, v1alpha1.CapDriver)
				if testCase.fixedBudget > 0 {
					n.runPod("transcoder", testCase.fixedBudget, 0)
				}
				servers := []string{"a", "b", "c"}
				for _, server := range servers {
					n.runPod(server, size.Gi, 11*size.Gi)
				}

				for _, server := range servers {
					time.Sleep(time.Second)
					RequireNoError(t, n.loadModel(server, testCase.modelSize))
					n.sync()
					if testCase.fixedBudget > 0 {
						RequireNoError(t, n.allocate("transcoder", testCase.fixedBudget))
					}
					RequireNoError(t, n.allocate(server, 0))
					n.sync()
				}
			})
		})
	}
}

// startReclaim returns a node on which "low" and "high" each use 5Gi with a minimum of 1Gi, and on which the fixed pod
// "new" waits for 4Gi.
func startReclaim(t *testing.T, capKind v1alpha1.CapKind) *budgetNode {
	t.Helper()
	n := newBudgetNode(t, capKind)
	for priority, podName := range []string{"low", "high"} {
		n.bindPod(podName, size.Gi, 11*size.Gi, int32(priority))
		_, err := n.startContainer(podName)
		RequireNoError(t, err, n.allocate(podName, 5*size.Gi))
	}
	n.bindPod("new", 4*size.Gi, 0, 0)

	_, err := n.startContainer("new")

	RequireNoError(t, CheckErrorContains(err, "for pod default/low to release borrowed VRAM"))
	if capKind != "" {
		RequireNoError(t, n.checkLimit("low", 5*size.Gi))
	}
	agenttest.RequireEqual(t, "events", n.drainEvents(), []string{"low Reclaiming"})
	reclaim := n.readFile("low").Cards[0].Reclaim
	RequireNoError(t,
		CheckValue("the target", reclaim.Target, 3*size.Gi),
		CheckValue("the time until the deadline", time.Until(reclaim.Deadline), budgetGracePeriod),
	)
	return n
}

func TestReclaim(t *testing.T) {
	testCases := map[string]struct {
		// act is called at the start of the grace period.
		act             func(n *budgetNode)
		expectedStopped bool
	}{
		"borrower shrinks": {
			act: func(n *budgetNode) { RequireNoError(n.t, n.allocate("low", 3*size.Gi)) },
		},
		"other borrower shrinks": {
			act: func(n *budgetNode) { RequireNoError(n.t, n.allocate("high", size.Gi)) },
		},
		"borrower ignores the notice": {
			act:             func(*budgetNode) {},
			expectedStopped: true,
		},
		"agent restart keeps the deadline": {
			act: func(n *budgetNode) {
				RequireNoError(n.t, n.agent.saveState())
				time.Sleep(time.Second)
				n.restartAgent()
			},
			expectedStopped: true,
		},
	}
	for name, testCase := range testCases {
		for _, capKind := range []v1alpha1.CapKind{v1alpha1.CapKernel, v1alpha1.CapDriver, ""} {
			t.Run(name+"/"+string(capKind), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					n := startReclaim(t, capKind)
					deadline := time.Now().Add(budgetGracePeriod)
					testCase.act(n)

					time.Sleep(time.Until(deadline) - time.Millisecond)
					n.sync()
					n.agent.sampleCards(t.Context())
					n.agent.sampleCards(t.Context())
					synctest.Wait()
					RequireNoError(t, CheckValue("whether low runs before its deadline", n.isRunning("low"), true))
					time.Sleep(time.Millisecond)
					n.sync()
					synctest.Wait()

					_, err := n.startContainer("new")
					RequireNoError(t, err, n.allocate("new", 4*size.Gi),
						CheckValue("whether low runs", n.isRunning("low"), !testCase.expectedStopped),
						CheckValue("whether high runs", n.isRunning("high"), true),
					)
				})
			})
		}
	}
}

func TestReclaimEndsWhenTheWaitingPodIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startReclaim(t, v1alpha1.CapDriver)

		n.deletePod("new")
		time.Sleep(budgetGracePeriod)
		n.sync()
		synctest.Wait()

		RequireNoError(t, n.allocate("low", 7*size.Gi),
			CheckValue("the target", n.readFile("low").Cards[0].Reclaim.Target, 0))
	})
}

func TestGrowthWaitsForBorrowerButRestartDoesNot(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.runPod("fixed", 2*size.Gi, 0)
	n.runPod("borrower", size.Gi, 11*size.Gi)
	RequireNoError(t, n.allocate("borrower", 9*size.Gi))

	n.rewriteGrant("fixed", 6*size.Gi, 0)
	n.sync()
	n.stopContainer("fixed")
	_, err := n.startContainer("fixed")
	RequireNoError(t, err, n.checkBudget("fixed", 1, 2*size.Gi), n.checkMessage("fixed", "borrowed VRAM"),
		n.checkCap("fixed", 2*size.Gi), n.checkCap("borrower", 9*size.Gi))

	RequireNoError(t, n.allocate("borrower", 5*size.Gi))
	n.sync()
	RequireNoError(t, n.checkBudget("fixed", 1, 6*size.Gi), n.checkCap("fixed", 6*size.Gi), n.checkCap("borrower", 6*size.Gi))
}

func TestWatchdogLeavesBorrowersTheirGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startReclaim(t, "")
		RequireNoError(t, n.allocate("low", 5*size.Gi+100*size.Mi), n.allocate("high", 5*size.Gi+100*size.Mi))

		for range 3 {
			time.Sleep(time.Second)
			n.sync()
			n.agent.sampleCards(t.Context())
		}
		synctest.Wait()

		agenttest.RequireEqual(t, "events", n.drainEvents(), nil)
	})
}

func TestBudgetOfBoundPodIsNotLent(t *testing.T) {
	testCases := map[string]struct {
		used        size.Bytes
		expectedCap size.Bytes
	}{
		"unused VRAM is withheld":      {expectedCap: 2 * size.Gi},
		"VRAM in use is not reclaimed": {used: 5 * size.Gi, expectedCap: 5 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			n := newBudgetNode(t, v1alpha1.CapDriver)
			n.runPod("server", size.Gi, 11*size.Gi)
			RequireNoError(t, n.allocate("server", testCase.used))

			n.bindPod("job", 10*size.Gi, 0, 0)
			n.sync()

			RequireNoError(t, n.checkCap("server", testCase.expectedCap))
			agenttest.RequireEqual(t, "events", n.drainEvents(), nil)
			n.deletePod("job")
			n.sync()
			RequireNoError(t, n.checkCap("server", 11*size.Gi))
		})
	}
}

func TestObserveReclaimsNothing(t *testing.T) {
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.settings.Observe = true
	n.connectAPIServer()
	n.runPod("borrower", size.Gi, 11*size.Gi)
	RequireNoError(t, n.allocate("borrower", 11*size.Gi))

	n.runPod("fixed", 4*size.Gi, 0)

	agenttest.RequireEqual(t, "events", n.drainEvents(), nil)
}

// burstMachine performs random operations on a budgetNode, as a correct scheduler and arbitrary containers would.
type burstMachine struct {
	*budgetNode
	// violation is the first violation of the invariant, which is checked after every write of a cap.
	violation error
	podCount  int
}

// checkCapsLocked records a violation if a fixed container runs on a card whose caps exceed its capacity.
func (m *burstMachine) checkCapsLocked() {
	var total size.Bytes
	hasFixedContainer := false
	for podName, limit := range m.caps {
		total += limit
		hasFixedContainer = hasFixedContainer || (limit > 0 && m.records[podName].Grants[0].BurstLimit == 0)
	}
	if hasFixedContainer && total > budgetCardCapacity && m.violation == nil {
		m.violation = fmt.Errorf("the caps sum to %s beside a fixed container", total.ExactString())
	}
}

func (m *burstMachine) computeFreeGibibytes() int64 {
	free := budgetCardCapacity
	for _, record := range m.records {
		free -= record.Grants[0].VRAM
	}
	return int64(free / size.Gi)
}

func (m *burstMachine) drawPodName(t *rapid.T) string {
	if len(m.records) == 0 {
		t.Skip("the node has no pods")
	}
	return rapid.SampledFrom(slices.Sorted(maps.Keys(m.records))).Draw(t, "pod")
}

func (m *burstMachine) bindRandomPod(t *rapid.T) {
	if m.computeFreeGibibytes() == 0 {
		t.Skip("the card is full")
	}
	m.podCount++
	podName := fmt.Sprint("pod-", m.podCount)
	budget := size.Bytes(rapid.Int64Range(1, min(4, m.computeFreeGibibytes())).Draw(t, "budget")) * size.Gi
	burstLimit := rapid.SampledFrom([]size.Bytes{0, 6 * size.Gi, 11 * size.Gi}).Draw(t, "burstLimit")
	m.bindPod(podName, budget, burstLimit, rapid.Int32Range(0, 1).Draw(t, "priority"))
	// A container that is rejected is started by a later restartRandomContainer.
	_, _ = m.startContainer(podName)
}

func (m *burstMachine) restartRandomContainer(t *rapid.T) {
	podName := m.drawPodName(t)
	m.stopContainer(podName)
	_, _ = m.startContainer(podName)
}

// resizeRandomPod performs the scheduler's next step for a pod.
func (m *burstMachine) resizeRandomPod(t *rapid.T) {
	podName := m.drawPodName(t)
	record := m.records[podName]
	current := record.Grants[0]
	if current.ShrinkTarget > 0 && m.checkBudget(podName, record.Revision, current.ShrinkTarget) == nil {
		m.rewriteGrant(podName, current.ShrinkTarget, 0)
		return
	}
	maxGibibytes := min(6, int64(current.VRAM/size.Gi)+m.computeFreeGibibytes())
	budget := size.Bytes(rapid.Int64Range(1, maxGibibytes).Draw(t, "budget")) * size.Gi
	if budget < current.VRAM {
		m.rewriteGrant(podName, current.VRAM, budget)
	} else {
		m.rewriteGrant(podName, budget, 0)
	}
}

// allocateRandomAmount fails the test if a fixed container is denied an allocation within its cap.
func (m *burstMachine) allocateRandomAmount(t *rapid.T) {
	podName := m.drawPodName(t)
	if !m.isRunning(podName) {
		t.Skip("the container does not run")
	}
	vram := m.caps[podName] * size.Bytes(rapid.IntRange(0, 4).Draw(t, "quarters")) / 4
	err := m.allocate(podName, vram)
	if errors.Is(err, simulated.ErrOutOfMemory) && m.records[podName].Grants[0].BurstLimit == 0 {
		t.Fatalf("fixed pod %s was denied %s under a cap of %s", podName, vram, m.caps[podName])
	}
}

func TestFixedTenantIsNeverShort(t *testing.T) {
	CheckProperty(t, 50, func(propertyT *rapid.T) {
		m := &burstMachine{budgetNode: newBudgetNode(t, v1alpha1.CapDriver)}
		m.onCapChange = m.checkCapsLocked
		// No grace period ends, so no borrower is stopped concurrently.
		m.gracePeriod = time.Hour
		propertyT.Repeat(map[string]func(*rapid.T){
			"bind":     m.bindRandomPod,
			"restart":  m.restartRandomContainer,
			"resize":   m.resizeRandomPod,
			"allocate": m.allocateRandomAmount,
			"sync":     func(*rapid.T) { m.sync() },
			"delete":   func(t *rapid.T) { m.deletePod(m.drawPodName(t)) },
			"crash": func(*rapid.T) {
				m.restartAgent()
				m.connectAPIServer()
			},
			"": func(t *rapid.T) {
				if m.violation != nil {
					t.Fatal(m.violation)
				}
			},
		})
	})
}

func TestReserveBelowDefaultLeavesBorrowedVRAMInPlace(t *testing.T) {
	const reserve = 64 * size.Mi
	const borrowerVRAM = budgetCardCapacity + budgetCardReserve - reserve - 4*size.Gi
	n := newBudgetNode(t, v1alpha1.CapDriver)
	n.settings.Reserved = reserve
	n.connectAPIServer()
	n.runPod("borrower", size.Gi, 11*size.Gi)
	RequireNoError(t, n.allocate("borrower", borrowerVRAM))

	n.runPod("fixed", 4*size.Gi, 0)

	RequireNoError(t, n.checkCap("borrower", borrowerVRAM))
	agenttest.RequireEqual(t, "events", n.drainEvents(), nil)
}
