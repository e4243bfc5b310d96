package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/burst"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// lockTimeout limits the wait for the cards' locks while the runtime waits for the agent.
const lockTimeout = 300 * time.Millisecond

var errCardBusy = errors.New("the caps of its burstable containers are being changed")

// PrepareContainer puts the budgets of a container of an admitted pod in force, and writes its budget file. It returns
// the container's grants, with VRAM set to those budgets.
//
// While a budget is still lent to a burstable container, the result is an error and the container must not be created.
// The kubelet retries that without counting a restart.
func (m *Manager) PrepareContainer(ctx context.Context, pod model.Pod, containerName string) ([]grant.Grant, error) {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	key := newKey(pod, containerName)
	grants := pod.Grants(containerName)
	if err := m.checkRevision(key, pod.Record.Revision, grants); err != nil {
		return nil, err
	}

	unmanagedBudgets := map[string]size.Bytes{}
	for index := range grants {
		containerGrant := &grants[index]
		budget, err := m.prepareGrant(ctx, key, *containerGrant)
		if err != nil {
			return nil, fmt.Errorf("card %s: %w", containerGrant.Card, err)
		}
		if budget == 0 {
			budget = containerGrant.TargetVRAM()
			unmanagedBudgets[containerGrant.Card] += budget
		}
		containerGrant.VRAM = budget
		containerGrant.ShrinkTarget = 0
	}
	for cardName, budget := range unmanagedBudgets {
		m.writeFile(key, pod.Record.Revision, budgetfile.Card{Name: cardName, Budget: budget, Cap: budget})
	}
	return grants, nil
}

// checkRevision returns an error if the container's budget file proves that revision is outdated. That happens when the
// agent has lost its state file, and has not reached the API server since.
func (m *Manager) checkRevision(key budgetfile.Key, revision int64, grants []grant.Grant) error {
	if len(grants) == 0 || m.opts.Cards.EnforcementMode(grants[0].Card) != model.EnforcementUnknown {
		return nil
	}
	if appliedRevision := m.opts.Files.Find(key).Revision; appliedRevision > revision {
		return fmt.Errorf("the pod has been resized; waiting for revision %d of its grant from the API server", appliedRevision)
	}
	return nil
}

// prepareGrant returns the budget in force for a grant. The result is 0 if the card's synchronization does not manage
// the grant: it is a MIG instance, or the card's settings are unknown, or the card's driver hangs and nothing is lent.
func (m *Manager) prepareGrant(ctx context.Context, key budgetfile.Key, containerGrant grant.Grant) (size.Bytes, error) {
	if containerGrant.IsMIG() {
		return 0, nil
	}
	card, isLocked := m.lockCard(ctx, containerGrant.Card)
	if !isLocked {
		if hasBurstableGrant(m.opts.Admission.FindCard(containerGrant.Card)) {
			return 0, errCardBusy
		}
		return 0, nil
	}
	defer card.unlock()

	if e := card.findEntry(key); e != nil {
		e.isCreated = false
	}
	// A cap that could not be lowered is retried at once, because the kubelet's next attempt is about 10 s away.
	for attemptCount := 0; ; attemptCount++ {
		m.syncCardLocked(ctx, card)
		e := card.findEntry(key)
		if e == nil {
			return 0, nil
		}
		if e.limit.Budget > 0 {
			e.isCreated = e.running == nil
			return e.limit.Budget, nil
		}
		isReclaiming := slices.ContainsFunc(card.entries, (*entry).isReclaiming)
		if isReclaiming || attemptCount >= maxLoweringFailures || ctx.Err() != nil {
			return 0, errors.New(e.message)
		}
	}
}

func hasBurstableGrant(snapshot *state.CardSnapshot) bool {
	return snapshot != nil && slices.ContainsFunc(snapshot.Allocations, func(allocation state.CardAllocation) bool {
		return allocation.Record.HasBurstableGrant()
	})
}

// StartContainer adds a container whose process has not run yet to the container store, and sets its caps. A burstable
// container gets its share of the unused VRAM before it runs. StartContainer reports whether the container has caps.
func (m *Manager) StartContainer(ctx context.Context, container model.PodContainer) (hasLimits bool) {
	lockedCards := m.lockContainerCards(ctx, container)
	defer func() {
		for _, card := range lockedCards {
			card.unlock()
		}
	}()

	container.Limits = map[string]model.Limit{}
	for _, containerGrant := range container.Grants {
		if !containerGrant.IsMIG() {
			container.Limits[containerGrant.Card] = model.NewFixedLimit(containerGrant.TargetVRAM())
		}
	}
	var burstCards []*cardState
	for _, card := range lockedCards {
		e := card.findEntry(newKey(container.Pod, container.Name))
		if e == nil || e.limit.Budget == 0 {
			// The next synchronization adopts the container.
			continue
		}
		e.limit.Cap = e.limit.Budget
		e.isCreated = false
		container.Limits[card.name] = e.limit
		e.running = &runningContainer{PodContainer: container, isCapKnown: true, demand: burst.NewDemand(time.Now())}
		if e.grant.IsBurstable() {
			burstCards = append(burstCards, card)
		}
	}

	m.opts.Containers.Add(container)
	hasLimits = m.opts.MemoryLimits.AddContainer(ctx, container)
	for _, card := range burstCards {
		m.syncCardLocked(ctx, card)
	}
	return hasLimits
}

// lockContainerCards locks the cards on which container has a budget, in the order of their names. It omits a card whose
// lock is not free within lockTimeout.
func (m *Manager) lockContainerCards(ctx context.Context, container model.PodContainer) []*cardState {
	var cardNames []string
	for _, containerGrant := range container.Grants {
		if !containerGrant.IsMIG() {
			cardNames = append(cardNames, containerGrant.Card)
		}
	}
	slices.Sort(cardNames)

	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	var lockedCards []*cardState
	for _, cardName := range slices.Compact(cardNames) {
		if card, isLocked := m.lockCard(ctx, cardName); isLocked {
			lockedCards = append(lockedCards, card)
		}
	}
	return lockedCards
}
