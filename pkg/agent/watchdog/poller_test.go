package watchdog

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/admission"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// polledCard is a 16Gi card without a hard cap, and also the Usage and MemoryLimits of its Manager. The pod "tenant" has
// a budget of 4Gi, and the pod "neighbor" one of 8Gi.
type polledCard struct {
	agenttest.Device
	failedContainerIDs sets.Set[string]

	mu           sync.Mutex
	tenantVRAM   size.Bytes
	neighborVRAM size.Bytes
	// pendingVRAM is in the card's total, but belongs to no process yet.
	pendingVRAM size.Bytes
	// doubleCountedVRAM is added to the tenant's usage in the next sample only.
	doubleCountedVRAM size.Bytes
	readErr           error
	readCount         int
	sampleCount       int
}

// update calls change with the card's lock held.
func (c *polledCard) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *polledCard) ReadUsedVRAM(context.Context) (size.Bytes, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readCount++
	return c.tenantVRAM + c.neighborVRAM + c.pendingVRAM, c.readErr
}

func (c *polledCard) ListClientsWithoutLoad(context.Context) ([]device.Client, error) {
	return nil, errors.New("the Manager must use SampleVRAM")
}

func (c *polledCard) SampleVRAM(context.Context, string, *model.Card) (model.UsageSample, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sampleCount++
	tenantVRAM := c.tenantVRAM + c.doubleCountedVRAM
	c.doubleCountedVRAM = 0
	return model.UsageSample{At: time.Now(), Containers: []model.UsageReading{
		{PodUID: "tenant", ContainerID: "tenant", Budget: 4 * size.Gi, VRAM: tenantVRAM},
		{PodUID: "neighbor", ContainerID: "neighbor", Budget: 8 * size.Gi, VRAM: c.neighborVRAM},
	}}, nil
}

func (c *polledCard) ListFailedContainerIDs(string) sets.Set[string] {
	return c.failedContainerIDs
}

func (c *polledCard) getCounts() (readCount, sampleCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readCount, c.sampleCount
}

func newPolledNode() (*agenttest.Node, *polledCard) {
	card := &polledCard{tenantVRAM: size.Gi, neighborVRAM: size.Gi}
	node := agenttest.NewNode(&model.Card{
		Device:         card,
		Hardware:       &v1alpha1.Hardware{VRAM: new((16 * size.Gi).Quantity())},
		MemoryLimitErr: device.ErrMemoryLimitUnsupported,
	})
	node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{VRAM: 4 * size.Gi}))
	node.AddTenant(agenttest.NewContainer("neighbor", grant.Grant{VRAM: 8 * size.Gi}))
	return node, card
}

// startPolling returns 1 ms after a poll, which is the worst moment for an allocation.
func startPolling(t *testing.T, node *agenttest.Node, card *polledCard) *Manager {
	admissionManager := admission.NewManager("node", node.Tenants, node.Actions)
	admissionManager.SetCards(node.Inventory(), nil)
	manager := NewManager(Options{
		Cards:        node,
		Admission:    admissionManager,
		Containers:   node,
		MemoryLimits: card,
		Usage:        card,
		RecordEvent:  node.RecordEvent,
	})
	manager.SyncPollers(t.Context())
	advanceTime(time.Second + time.Millisecond)
	return manager
}

func advanceTime(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestPollerActsWithin100Milliseconds(t *testing.T) {
	testCases := map[string]struct {
		tenantVRAM          size.Bytes
		neighborVRAM        size.Bytes
		doubleCountedVRAM   size.Bytes
		expectedStops       []string
		expectedEvents      []string
		expectedSampleCount int
	}{
		"tenant takes its neighbor's budget": {
			tenantVRAM:          8*size.Gi + 1,
			neighborVRAM:        size.Gi,
			expectedStops:       []string{"tenant OverBudget"},
			expectedEvents:      []string{"neighbor NeighborOverBudget"},
			expectedSampleCount: 3,
		},
		"neighbor that uses its whole budget is not warned": {
			tenantVRAM:          9 * size.Gi,
			neighborVRAM:        8 * size.Gi,
			expectedStops:       []string{"tenant OverBudget"},
			expectedSampleCount: 3,
		},
		"growth that cannot be a violation costs no sample": {
			tenantVRAM:   8 * size.Gi,
			neighborVRAM: size.Gi,
		},
		"tenants fill their budgets": {
			tenantVRAM:          4 * size.Gi,
			neighborVRAM:        8 * size.Gi,
			expectedSampleCount: 2,
		},
		"buffer is counted twice in one sample": {
			tenantVRAM:          4 * size.Gi,
			neighborVRAM:        8 * size.Gi,
			doubleCountedVRAM:   5 * size.Gi,
			expectedSampleCount: 3,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node, card := newPolledNode()
				startPolling(t, node, card)
				card.update(func() {
					card.tenantVRAM = testCase.tenantVRAM
					card.neighborVRAM = testCase.neighborVRAM
					card.doubleCountedVRAM = testCase.doubleCountedVRAM
					card.sampleCount = 0
				})

				advanceTime(pollInterval + confirmationDelay)
				agenttest.RequireEqual(t, "stops", node.ListStops(), testCase.expectedStops)
				advanceTime(time.Minute)
				agenttest.RequireEqual(t, "stops after a minute", node.ListStops(), testCase.expectedStops)
				agenttest.RequireEqual(t, "events", node.ListEvents(), testCase.expectedEvents)
				_, sampleCount := card.getCounts()
				RequireNoError(t, CheckValue("the number of samples", sampleCount, testCase.expectedSampleCount))
			})
		})
	}
}

func TestPollerFindsViolationAfterEarlierChanges(t *testing.T) {
	testCases := map[string][]func(*polledCard){
		"neighbor frees as much as the tenant later allocates": {
			func(card *polledCard) { card.neighborVRAM = 8 * size.Gi },
			func(card *polledCard) { card.tenantVRAM = 4 * size.Gi },
			func(card *polledCard) { card.neighborVRAM = 0 },
			func(card *polledCard) { card.tenantVRAM = 9 * size.Gi },
		},
		"tenant grows in small steps": {
			func(card *polledCard) { card.tenantVRAM = 4 * size.Gi },
			func(card *polledCard) { card.tenantVRAM = 7 * size.Gi },
			func(card *polledCard) { card.tenantVRAM = 8*size.Gi + 1 },
		},
		"total includes an allocation before its process does": {
			func(card *polledCard) { card.pendingVRAM = 9 * size.Gi },
			func(card *polledCard) {
				card.pendingVRAM = 0
				card.tenantVRAM = 10 * size.Gi
			},
		},
	}
	for name, steps := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node, card := newPolledNode()
				startPolling(t, node, card)
				for _, step := range steps {
					agenttest.RequireEqual(t, "stops before the last step", node.ListStops(), nil)
					card.update(func() { step(card) })
					advanceTime(pollInterval)
				}
				advanceTime(confirmationDelay)
				agenttest.RequireEqual(t, "stops", node.ListStops(), []string{"tenant OverBudget"})
			})
		})
	}
}

func TestSyncPollersSelectsCards(t *testing.T) {
	testCases := map[string]struct {
		modify           func(*agenttest.Node, *polledCard)
		expectedIsPolled bool
	}{
		"shared card without a hard cap": {
			modify:           func(*agenttest.Node, *polledCard) {},
			expectedIsPolled: true,
		},
		"hard cap that has failed for a container": {
			modify: func(node *agenttest.Node, card *polledCard) {
				node.Card.MemoryLimitErr = nil
				card.failedContainerIDs = sets.New("tenant")
			},
			expectedIsPolled: true,
		},
		"hard cap":         {modify: func(node *agenttest.Node, _ *polledCard) { node.Card.MemoryLimitErr = nil }},
		"one tenant":       {modify: func(node *agenttest.Node, _ *polledCard) { node.Tenants = node.Tenants[:1] }},
		"Observe":          {modify: func(node *agenttest.Node, _ *polledCard) { node.Mode = model.EnforcementObserve }},
		"unknown settings": {modify: func(node *agenttest.Node, _ *polledCard) { node.Mode = model.EnforcementUnknown }},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node, card := newPolledNode()
				testCase.modify(node, card)
				startPolling(t, node, card)
				readCount, _ := card.getCounts()
				RequireNoError(t, CheckValue("whether the card is polled", readCount > 0, testCase.expectedIsPolled))
			})
		})
	}
}

func TestPollerSurvivesErrorsAndStopsWhenUnneeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, card := newPolledNode()
		manager := startPolling(t, node, card)
		manager.SyncPollers(t.Context())
		card.update(func() { card.readCount = 0 })
		advanceTime(time.Second)
		readCount, _ := card.getCounts()
		RequireNoError(t, CheckValue("the reads in a second, after a repeated sync", readCount, 20))

		card.update(func() { card.readErr = device.ErrPaused })
		advanceTime(time.Second)
		card.update(func() {
			card.readErr = nil
			card.tenantVRAM = 9 * size.Gi
		})
		advanceTime(time.Second)
		agenttest.RequireEqual(t, "stops", node.ListStops(), []string{"tenant OverBudget"})

		node.Mode = model.EnforcementObserve
		manager.SyncPollers(t.Context())
		card.update(func() { card.readCount = 0 })
		advanceTime(time.Second)
		readCount, _ = card.getCounts()
		RequireNoError(t, CheckValue("the reads under Observe", readCount, 0))
	})
}
