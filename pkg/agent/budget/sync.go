package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// minBusyLoad is the load of any engine from which a container counts as busy.
const minBusyLoad = 0.05

var errUsageUnreadable = errors.New("the container's usage cannot be read")

// cardSync is one synchronization of a card, during which the card's lock is held.
type cardSync struct {
	*Manager
	card     *cardState
	snapshot *state.CardSnapshot
	now      time.Time
	// isObserved is true under "enforcement: Observe", where nothing is reclaimed and nothing waits.
	isObserved bool
	// isUsageKnown is true if the usage of the card's containers has been read in this synchronization.
	isUsageKnown  bool
	ungrantedVRAM size.Bytes
}

// syncCardLocked brings the limits on a card in line with the admitted grants and the usage.
func (m *Manager) syncCardLocked(ctx context.Context, card *cardState) Activity {
	// The mode is read first. Once it is known, the grants are either stored or from the API server, and so are never
	// outdated annotations of a sandbox.
	mode := m.opts.Cards.EnforcementMode(card.name)
	snapshot := m.opts.Admission.FindCard(card.name)
	if snapshot == nil || mode == model.EnforcementUnknown {
		return ActivityNone
	}
	card.updateGrants(snapshot)
	card.updateContainers(m.opts.Containers.ListRunningOnCard(card.name), m.opts.Files)

	s := &cardSync{Manager: m, card: card, snapshot: snapshot, isObserved: mode == model.EnforcementObserve}
	s.storeRevisions()
	if slices.ContainsFunc(card.entries, needsUsage) {
		s.readUsage(ctx)
	}
	s.now = time.Now()

	s.lowerBudgets(ctx)
	spare := s.computeSpareVRAM()
	lendable := s.computeLendableVRAM(spare)
	s.lowerBurstCaps(ctx, lendable)
	s.reclaimBorrowedVRAM(ctx)
	isSettled := s.isSettled(spare)
	s.raiseBudgets(ctx, isSettled)
	if isSettled {
		s.raiseBurstCaps(ctx, lendable)
	}
	s.publish()

	switch {
	case !isSettled || len(card.listBorrowers()) > 1:
		return ActivityContended
	case slices.ContainsFunc(card.entries, func(e *entry) bool { return needsUsage(e) || e.storedRevision != e.revision }):
		return ActivitySampling
	default:
		return ActivityNone
	}
}

func needsUsage(e *entry) bool {
	return e.isBorrower() || e.isShrinking()
}

// storeRevisions writes new revisions to the state file. A revision is acknowledged only after that, because a restarted
// agent would otherwise take the older, larger budget from the sandbox's annotation.
func (s *cardSync) storeRevisions() {
	if !slices.ContainsFunc(s.card.entries, func(e *entry) bool { return e.storedRevision != e.revision }) {
		return
	}
	err := s.opts.SaveState()
	for _, e := range s.card.entries {
		if err == nil {
			e.storedRevision = e.revision
		}
		if e.storedRevision != e.revision {
			e.message = fmt.Sprintf("the agent cannot store revision %d of the grant: %.500s", e.revision, err)
		}
	}
}

// readUsage updates the usage and the demand of the containers whose limit depends on them.
func (s *cardSync) readUsage(ctx context.Context) {
	card := s.opts.Cards.Inventory().Cards[s.card.name]
	if !card.IsResponding() {
		return
	}
	// The read is not canceled with ctx, because that would count as a failure of the card.
	ctx = context.WithoutCancel(ctx)
	sample, ok := s.opts.Usage.SampleCard(ctx, s.card.name, card)
	if !ok {
		return
	}
	readings := map[string]model.UsageReading{}
	for _, reading := range sample.Containers {
		readings[reading.ContainerID] = reading
	}
	for _, e := range s.card.entries {
		if !needsUsage(e) {
			continue
		}
		reading := readings[e.running.ID]
		chargedVRAM, err := s.readChargedVRAM(ctx, card, e.running.Cgroup)
		if err != nil {
			return
		}
		reading.VRAM = max(reading.VRAM, chargedVRAM)
		e.observeReading(reading, sample.At)
	}
	s.isUsageKnown = true
	s.ungrantedVRAM = sample.SumUngrantedVRAM()
}

// readChargedVRAM returns the VRAM that the kernel has charged to cgroup, or 0 if the card has no such accounting. Unlike
// a sample, the charge includes a process that has only just opened the card.
func (s *cardSync) readChargedVRAM(ctx context.Context, card *model.Card, cgroup string) (size.Bytes, error) {
	reader, ok := card.Device.(device.CgroupUsageReader)
	if !ok {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, devicecall.SampleTimeout)
	defer cancel()
	return s.usageReads.Call(ctx, s.card.name, func() (size.Bytes, error) {
		current, _ := reader.ReadCgroupUsage(ctx, cgroup)
		return current, nil
	})
}

// setLimit puts limit in force for a running container, even if its cap cannot be written. The cap then counts as
// changed, because the write is retried and may have taken effect.
func (s *cardSync) setLimit(ctx context.Context, e *entry, limit model.Limit) error {
	e.limit = limit
	e.running.isCapKnown = true
	s.opts.Containers.SetLimit(e.running.ID, s.card.name, limit)
	return s.opts.MemoryLimits.SetLimit(context.WithoutCancel(ctx), e.running.PodContainer, s.card.name, limit)
}

// tryLimit puts limit in force for a running container only if its cap can be written and read back, and the container's
// usage is then within it. The usage is read again, because some caps accept a limit below it, and the container may
// have allocated since the sample.
func (s *cardSync) tryLimit(ctx context.Context, e *entry, limit model.Limit) error {
	ctx = context.WithoutCancel(ctx)
	if err := s.opts.MemoryLimits.TryLimit(ctx, e.running.PodContainer, s.card.name, limit); err != nil {
		return err
	}
	used, err := s.readContainerUsage(ctx, e.running.PodContainer)
	if err == nil && used > max(limit.Cap, e.running.used) {
		err = fmt.Errorf("the container's usage has risen to %s", used.CeilString())
	}
	if err != nil {
		if e.running.isCapKnown {
			_ = s.setLimit(ctx, e, e.limit) // The memory limit manager reports the error, and retries.
		}
		return err
	}
	e.limit = limit
	e.running.isCapKnown = true
	return nil
}

// readContainerUsage returns the VRAM that one container uses now, from the cheapest source that the card has.
func (s *cardSync) readContainerUsage(ctx context.Context, container model.PodContainer) (size.Bytes, error) {
	card := s.opts.Cards.Inventory().Cards[s.card.name]
	if !card.IsResponding() {
		return 0, errUsageUnreadable
	}
	chargedVRAM, err := s.readChargedVRAM(ctx, card, container.Cgroup)
	if err != nil || chargedVRAM > 0 {
		return chargedVRAM, err
	}

	pollCtx, cancel := context.WithTimeout(ctx, devicecall.SampleTimeout)
	defer cancel()
	sample, err := s.usageReads.Call(pollCtx, s.card.name, func() (model.UsageSample, error) {
		return s.opts.Usage.SampleVRAM(pollCtx, s.card.name, card)
	})
	if err != nil {
		var ok bool
		sample, ok = s.opts.Usage.SampleCard(ctx, s.card.name, card)
		if !ok {
			return 0, errUsageUnreadable
		}
	}
	for _, reading := range sample.Containers {
		if reading.ContainerID == container.ID {
			return reading.VRAM, nil
		}
	}
	return 0, nil
}
