package recommender_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/burst"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

const (
	simulatedNodeName  = "n-0"
	simulatedCardCount = 4
	// contextVRAM is what a model server allocates before it loads a model.
	contextVRAM = 512 * size.Mi
)

// sizingPolicy is a way to choose budgets. With the zero value, every tenant keeps its limit.
type sizingPolicy struct {
	name string
	// restartsToResize means that a tenant is restarted to get its first recommendation, and when it has outgrown it.
	restartsToResize bool
	resizesInPlace   bool
	// hasBurstableSwappers means that model swappers declare swapperMinimum.
	hasBurstableSwappers bool
}

// elasticResult has the totals of a simulation.
type elasticResult struct {
	// tenantsPerCard is the average over the last week.
	tenantsPerCard float64
	tenantDays     float64
	restartCount   int
	resizeCount    int
	// deniedCount counts the allocations of fixed tenants that were denied. knownDeniedCount is the part of them that did
	// not exceed the tenant's recorded peak.
	deniedCount      int
	knownDeniedCount int
	burstCount       int
	deniedBurstCount int
}

type simulatedCard struct {
	object   v1alpha1.GPUCard
	capacity size.Bytes
}

// simulatedNode admits a queue of tenants, in order, to the cards of one node. Tenants never leave.
type simulatedNode struct {
	tb      testing.TB
	policy  sizingPolicy
	node    *corev1.Node
	cards   []*simulatedCard
	tenants []*simulatedTenant
	result  elasticResult
}

// simulateNode runs policy for dayCount days, in steps of one minute.
func simulateNode(tb testing.TB, policy sizingPolicy, limits limitRange, seed uint64, dayCount int) elasticResult {
	tb.Helper()
	const minutesPerWeek = 7 * minutesPerDay
	minuteCount := dayCount * minutesPerDay
	n := newSimulatedNode(tb, policy)
	pending := newSimulatedTenant(seed, 0, limits, minuteCount)
	for minute := range minuteCount {
		for minute%minutesPerHour == 0 && n.tryAdmit(pending, minute) {
			pending = newSimulatedTenant(seed, len(n.tenants), limits, minuteCount)
		}
		for _, tenant := range n.tenants {
			n.runTenant(tenant, minute)
		}
		n.result.tenantDays += float64(len(n.tenants)) / minutesPerDay
		if minute >= minuteCount-minutesPerWeek {
			n.result.tenantsPerCard += float64(len(n.tenants)) / simulatedCardCount / minutesPerWeek
		}
	}
	return n.result
}

func newSimulatedNode(tb testing.TB, policy sizingPolicy) *simulatedNode {
	tb.Helper()
	nodeEntry := fmt.Sprintf("{name: n, cards: [{model: h100-80gb, count: %d}]}", simulatedCardCount)
	cluster, cards := statefixture.NewClusterWithCards(tb, nodeEntry)
	n := &simulatedNode{tb: tb, policy: policy, node: fixture.ParseFleet(tb, "nodes: ["+nodeEntry+"]")[0].ToNodeObject()}
	for _, card := range cards {
		capacity := cluster.Node(simulatedNodeName).FindCard(card.Name).Capacity()
		n.cards = append(n.cards, &simulatedCard{object: card, capacity: capacity})
	}
	return n
}

// tryAdmit starts tenant if the scheduler's fit rules find a card for it.
func (n *simulatedNode) tryAdmit(tenant *simulatedTenant, minute int) bool {
	tenant.isBurstable = tenant.isSwapper && n.policy.hasBurstableSwappers
	limits := fmt.Sprintf("vram=%d", tenant.limit)
	if tenant.isBurstable {
		limits += fmt.Sprintf(" vram-min=%d", swapperMinimum)
	}
	card := n.findCard(tenant, limits)
	if card == nil {
		return false
	}
	tenant.admit(card, minute)
	n.tenants = append(n.tenants, tenant)
	return true
}

// findCard returns the card that the fit rules choose for a new pod of tenant with limits, or nil.
func (n *simulatedNode) findCard(tenant *simulatedTenant, limits string) *simulatedCard {
	podRequest := statefixture.ParseRequest(n.tb, fixture.NewPod(tenant.name, limits))
	plan, fits := fit.FindPlan(n.buildSnapshot(tenant), podRequest)
	if !fits {
		return nil
	}
	index := slices.IndexFunc(n.cards, func(card *simulatedCard) bool { return card.object.Name == plan.Grants[0].Card })
	return n.cards[index]
}

// buildSnapshot returns the scheduler's state, without the tenant excluded.
func (n *simulatedNode) buildSnapshot(excluded *simulatedTenant) *state.NodeSnapshot {
	cluster := state.NewCluster()
	cluster.SetNode(n.node)
	for _, card := range n.cards {
		object := &card.object
		for _, tenant := range n.tenants {
			if tenant.card != card || tenant == excluded {
				continue
			}
			granted := grant.Grant{Container: "main", Card: object.Name, VRAM: tenant.budget}
			if tenant.isBurstable {
				granted.BurstLimit = tenant.limit
			}
			pod := fixture.NewBoundPod(n.tb, tenant.name, simulatedNodeName, granted)
			cluster.SetPod(pod)
			if tenant.isBurstable {
				object = fixture.ReportUsage(object, pod, "main", tenant.used.ExactString())
			}
		}
		cluster.SetCard(object)
	}
	return cluster.Node(simulatedNodeName)
}

// computeMaxBudget returns the largest budget that tenant could have on card.
func (n *simulatedNode) computeMaxBudget(tenant *simulatedTenant, card *simulatedCard) size.Bytes {
	available := card.capacity
	for _, other := range n.tenants {
		if other.card == card && other != tenant {
			available -= max(other.budget, other.used)
		}
	}
	return available
}

// runTenant applies the demand of one minute, and then the policy.
func (n *simulatedNode) runTenant(tenant *simulatedTenant, minute int) {
	demand := tenant.demands[minute-tenant.admittedMinute]
	if tenant.isBurstable {
		n.runBurstableTenant(tenant, demand, minute)
		return
	}
	if tenant.allocate(demand, tenant.budget) {
		n.result.deniedCount++
		if demand <= workload.ComputePeakVRAM(&tenant.workingSet.History) {
			n.result.knownDeniedCount++
		}
	}
	isRightSized := n.policy.resizesInPlace || n.policy.restartsToResize
	if !isRightSized || !tenant.measure(minute) {
		return
	}
	if n.policy.resizesInPlace {
		n.resizeInPlace(tenant, minute)
	}
	if n.policy.restartsToResize && !tenant.hasRestarted && tenant.getNewPodBudget() < tenant.budget {
		n.restart(tenant, tenant.card, tenant.getNewPodBudget())
	}
	n.replaceIfOutgrown(tenant)
}

// runBurstableTenant loads or unloads a model. A load is one allocation, which follows that of a context.
func (n *simulatedNode) runBurstableTenant(tenant *simulatedTenant, demand size.Bytes, minute int) {
	now := toSimulatedTime(minute)
	previousDemand := tenant.demands[max(0, minute-tenant.admittedMinute-1)]
	if demand <= tenant.budget {
		tenant.allocate(demand, tenant.budget)
	} else if demand != previousDemand {
		n.result.burstCount++
		tenant.burstDemand.Observe(burst.Sample{Allocated: contextVRAM, Cap: tenant.budget, IsBusy: true}, now)
		// Overlapping caps do not guarantee that the card has the memory.
		if tenant.allocate(demand, min(n.computeBurstCap(tenant, minute), n.computeMaxBudget(tenant, tenant.card))) {
			n.result.deniedBurstCount++
		}
	}
	tenant.burstDemand.Observe(burst.Sample{Allocated: tenant.used, Cap: tenant.limit, IsBusy: tenant.used > tenant.budget}, now)
}

// computeBurstCap returns the cap that the agent's division gives a burstable tenant.
func (n *simulatedNode) computeBurstCap(tenant *simulatedTenant, minute int) size.Bytes {
	card := burst.Card{Spare: tenant.card.capacity}
	var borrowers []burst.Tenant
	var tenantIndex int
	for _, other := range n.tenants {
		if other.card != tenant.card {
			continue
		}
		card.Spare -= other.budget
		if !other.isBurstable {
			card.HasFixedTenant = true
			continue
		}
		if other == tenant {
			tenantIndex = len(borrowers)
		}
		borrowers = append(borrowers, burst.Tenant{Minimum: other.budget, Limit: other.limit, Used: other.used, Demand: other.burstDemand})
	}
	return burst.Divide(card, borrowers, toSimulatedTime(minute))[tenantIndex]
}

// resizeInPlace applies the budget that DecideBudget chooses, if it fits the tenant's card.
func (n *simulatedNode) resizeInPlace(tenant *simulatedTenant, minute int) {
	maxBudget := n.computeMaxBudget(tenant, tenant.card)
	desired := recommender.DecideBudget(recommender.RunningContainer{
		Budget:       tenant.budget,
		Declared:     tenant.limit,
		MaxAvailable: maxBudget,
		CardCount:    1,
		Usage:        &recommender.RecentUsage{Peak: tenant.observation.Peak, Pressure: tenant.observation.Pressure},
		WorkingSet:   &tenant.workingSet,
	}, toSimulatedTime(minute))
	if desired != tenant.budget && desired <= maxBudget {
		tenant.budget = desired
		tenant.observation.Budget = desired
		n.result.resizeCount++
	}
}

// replaceIfOutgrown restarts a tenant that has outgrown its budget, with the largest budget that is free on any card.
func (n *simulatedNode) replaceIfOutgrown(tenant *simulatedTenant) {
	target := tenant.getNewPodBudget()
	if !tenant.observation.HasOutgrownBudget() || target <= tenant.budget {
		return
	}
	minBudget := min(target, max(tenant.observation.Peak, tenant.budget+recommender.MinGrowth))
	if n.policy.resizesInPlace && n.computeMaxBudget(tenant, tenant.card) >= minBudget {
		return
	}
	var maxBudget size.Bytes
	for _, card := range n.cards {
		maxBudget = max(maxBudget, n.computeMaxBudget(tenant, card).FloorMi())
	}
	if maxBudget < minBudget {
		return
	}
	budget := min(target, maxBudget)
	if card := n.findCard(tenant, fmt.Sprintf("vram=%d", budget)); card != nil {
		n.restart(tenant, card, budget)
	}
}

func (n *simulatedNode) restart(tenant *simulatedTenant, card *simulatedCard, budget size.Bytes) {
	tenant.start(card, budget)
	tenant.hasRestarted = true
	n.result.restartCount++
}
