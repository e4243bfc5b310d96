package containeredits

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// prepareTimeout limits the wait for drivers, MIG instances and SM partitions. The runtime creates one container at a
// time, so all other containers wait too.
const prepareTimeout = 500 * time.Millisecond

// Cards provides the cards and their enforcement modes.
type Cards interface {
	Inventory() *model.Inventory
	EnforcementMode(cardName string) model.EnforcementMode
}

// Admission provides the capacity of the cards.
type Admission interface {
	FindCard(cardName string) *state.CardSnapshot
}

// MemoryLimits reports whether limits can be set on a card.
type MemoryLimits interface {
	HasLastSetFailed(cardName string) bool
}

// LibraryCaps provides the files and variables of HAMi-core.
type LibraryCaps interface {
	PrepareInjection(grants []grant.Grant) (*model.LibraryInjection, error)
}

// MIGInstances provides access to the instances of MIG grants.
type MIGInstances interface {
	WaitForAccess(ctx context.Context, cardName string, podUID types.UID, placement v1alpha1.MIGInstance) (device.Access, error)
	FindAccess(cardName string, podUID types.UID, placement v1alpha1.MIGInstance) (device.Access, bool)
}

// SMPartitions provides access to the SM partitions that MPS enforces.
type SMPartitions interface {
	WaitForAccess(ctx context.Context, pod model.Pod, smGrant grant.Grant) (access device.Access, isEnforced bool, err error)
}

// Containers lists and stops containers.
type Containers interface {
	ListRunningWithGrants() []model.PodContainer
	StopAsync(ctx context.Context, request model.StopRequest) bool
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards        Cards
	Admission    Admission
	MemoryLimits MemoryLimits
	LibraryCaps  LibraryCaps
	MIGInstances MIGInstances
	SMPartitions SMPartitions
	Containers   Containers
	// RecordEvent receives an event for a container that cannot get its library cap.
	RecordEvent func(model.PodEvent)
}

// Manager is safe for concurrent use. It has no lock, because it derives every result from the other managers.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts}
}

// PrepareEdits returns the edits for one container of pod. grants are the admitted grants of that container, and are
// empty if only other containers of the pod have grants.
func (m *Manager) PrepareEdits(ctx context.Context, pod model.Pod, grants []grant.Grant) (Edits, error) {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	preparedGrants := make([]preparedGrant, 0, len(grants))
	for _, containerGrant := range grants {
		prepared, err := m.prepareGrant(ctx, pod, containerGrant)
		if err != nil {
			return Edits{}, fmt.Errorf("card %s: %w", containerGrant.Card, err)
		}
		preparedGrants = append(preparedGrants, prepared)
	}
	library := m.prepareLibraryCap(pod, grants)
	if library != nil {
		for i := range preparedGrants {
			preparedGrants[i].visibleVRAM = min(preparedGrants[i].visibleVRAM, library.Limit)
		}
	}

	edits := buildEdits(preparedGrants)
	if library != nil {
		edits.addLibraryCap(library)
	}
	if slices.ContainsFunc(grants, m.needsPoolLimits) {
		edits.PoolLimits = computePoolLimits(preparedGrants)
	}
	return edits, nil
}

// prepareLibraryCap returns the library cap for a container of pod that has grants, or nil if it gets none. A failure
// is only reported, because a cap must never keep a container from starting.
func (m *Manager) prepareLibraryCap(pod model.Pod, grants []grant.Grant) *model.LibraryInjection {
	injection, err := m.opts.LibraryCaps.PrepareInjection(grants)
	if err != nil {
		m.opts.RecordEvent(model.PodEvent{
			Pod:     pod.NamespacedName,
			PodUID:  pod.Record.PodUID,
			Type:    corev1.EventTypeWarning,
			Reason:  v1alpha1.EventUncapped,
			Message: fmt.Sprintf("Container %q runs without HAMi-core: %.500s", grants[0].Container, err),
		})
		return nil
	}
	return injection
}

// needsPoolLimits reports whether a framework's default pool could exceed containerGrant and must not. The defaults
// already fit in a whole card and in a MIG instance, and under Observe a program's own demand is to be measured.
func (m *Manager) needsPoolLimits(containerGrant grant.Grant) bool {
	isShared := !containerGrant.Exclusive && !containerGrant.IsMIG()
	return isShared && m.opts.Cards.EnforcementMode(containerGrant.Card) != model.EnforcementObserve
}

// prepareGrant collects the data for injecting one grant. It waits for the MIG instance or MPS partition of the grant,
// if there is one.
func (m *Manager) prepareGrant(ctx context.Context, pod model.Pod, containerGrant grant.Grant) (preparedGrant, error) {
	cardName := containerGrant.Card
	if containerGrant.IsMIG() {
		access, err := m.opts.MIGInstances.WaitForAccess(ctx, cardName, pod.Record.PodUID, containerGrant.MIG)
		return preparedGrant{grant: containerGrant, access: access, visibleVRAM: containerGrant.VRAM}, err
	}

	card := m.opts.Cards.Inventory().Cards[cardName]
	snapshot := m.opts.Admission.FindCard(cardName)
	if !card.IsResponding() || snapshot == nil {
		return preparedGrant{}, model.ErrCardNotListed
	}
	prepared := preparedGrant{grant: containerGrant, visibleVRAM: snapshot.VRAM, smMechanism: card.Hardware.SMs.Mechanism}
	if m.isBudgetReportedAsTotal(cardName, card) {
		// The cap of a burstable container may be anywhere up to its limit when the program reads the total.
		prepared.visibleVRAM = min(snapshot.VRAM, max(containerGrant.VRAM, containerGrant.BurstLimit))
	}
	if containerGrant.SMs.Count > 0 && prepared.smMechanism == v1alpha1.SMMechanismMPS {
		smAccess, isEnforced, err := m.opts.SMPartitions.WaitForAccess(ctx, pod, containerGrant)
		if err != nil {
			return preparedGrant{}, err
		}
		prepared.smAccess = smAccess
		if !isEnforced {
			prepared.smMechanism = v1alpha1.SMMechanismGreenContext
		}
	}
	access, err := m.calls.Call(ctx, cardName, func() (device.Access, error) { return card.Device.PrepareAccess(ctx) })
	prepared.access = access
	return prepared, err
}

// isBudgetReportedAsTotal reports whether a container will see its budget as the card's total memory. Only the limit of
// NVIDIA's driver has that effect. While setting that limit fails, the result is false, because the resulting smaller
// EnvFraction is safe with and without a limit.
func (m *Manager) isBudgetReportedAsTotal(cardName string, card *model.Card) bool {
	return card.Hardware.Cap == v1alpha1.CapDriver &&
		m.opts.Cards.EnforcementMode(cardName) == model.EnforcementEnforce &&
		!m.opts.MemoryLimits.HasLastSetFailed(cardName)
}
