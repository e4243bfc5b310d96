// Package accounting computes what pods are granted and what they use, both at one time and summed over time. The
// controller records and exports the results, and the reports show them.
package accounting

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Totals is the granted and the used capacity of some pods at one time.
type Totals struct {
	// GrantedVRAM is the guaranteed VRAM.
	GrantedVRAM size.Bytes
	// GrantedCards is the sum of the granted fractions of cards.
	GrantedCards float64
	// MeasuredVRAM is the part of GrantedVRAM that is on measured cards. UsedVRAM, IdleVRAM and WastedVRAM cover only
	// those cards.
	MeasuredVRAM size.Bytes
	UsedVRAM     size.Bytes
	// IdleVRAM is granted only to idle containers.
	IdleVRAM size.Bytes
	// WastedVRAM is IdleVRAM, plus the VRAM that the other containers are granted and do not use.
	WastedVRAM size.Bytes
	// IdleSince is when the pod that has been idle longest became idle. It is zero if IdleVRAM is 0.
	IdleSince time.Time

	WholeCardCount       int
	IdleWholeCardCount   int
	MIGInstanceCount     int
	IdleMIGInstanceCount int
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	t.GrantedVRAM += other.GrantedVRAM
	t.GrantedCards += other.GrantedCards
	t.MeasuredVRAM += other.MeasuredVRAM
	t.UsedVRAM += other.UsedVRAM
	t.IdleVRAM += other.IdleVRAM
	t.WastedVRAM += other.WastedVRAM
	t.WholeCardCount += other.WholeCardCount
	t.IdleWholeCardCount += other.IdleWholeCardCount
	t.MIGInstanceCount += other.MIGInstanceCount
	t.IdleMIGInstanceCount += other.IdleMIGInstanceCount
	if !other.IdleSince.IsZero() && (t.IdleSince.IsZero() || other.IdleSince.Before(t.IdleSince)) {
		t.IdleSince = other.IdleSince
	}
}

// ComputeIdleDuration returns the time from IdleSince to now, or 0 if nothing is idle.
func (t *Totals) ComputeIdleDuration(now time.Time) time.Duration {
	if t.IdleSince.IsZero() {
		return 0
	}
	return max(0, now.Sub(t.IdleSince))
}

// ExtractTenantUsage returns what card says about one pod. The result has nothing about any other pod, and has no
// measurement if the card's may be stale.
func ExtractTenantUsage(card *v1alpha1.GPUCard, podUID types.UID) v1alpha1.TenantUsage {
	usage := v1alpha1.TenantUsage{PodUID: podUID, Card: card.Name}
	if vram := size.FromCard(card); vram > 0 {
		usage.CardVRAM = vram.Quantity()
	}
	if hardware := card.Status.Hardware; hardware != nil {
		usage.Model = hardware.Model
		for _, profile := range hardware.MIGProfiles {
			usage.MemorySlices = max(usage.MemorySlices, profile.MemorySlices)
		}
	}
	if !recommender.HasCurrentUsage(&card.Status) {
		return usage
	}
	usage.ObservedAt = new(card.Status.Usage.ObservedAt)
	for _, container := range card.Status.Usage.Containers {
		if container.PodUID == podUID {
			usage.Containers = append(usage.Containers, container)
		}
	}
	for _, container := range card.Status.Usage.Idle {
		if container.PodUID == podUID {
			usage.Idle = append(usage.Idle, container)
		}
	}
	return usage
}

// ListCardNames returns the sorted names of the cards of grants.
func ListCardNames(grants []grant.Grant) []string {
	names := make([]string, len(grants))
	for index := range grants {
		names[index] = grants[index].Card
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ComputeShare returns the totals of one pod on the card of usage. record has the pod's grants.
func ComputeShare(record *grant.Record, usage *v1alpha1.TenantUsage) Totals {
	grants := record.ListGrantsOnCard(usage.Card)
	card := &state.Card{Name: usage.Card}
	share := Totals{GrantedVRAM: card.ComputeFootprint(grants).VRAM, MIGInstanceCount: countMIGInstances(grants)}
	switch cardVRAM := size.FromQuantity(&usage.CardVRAM); {
	case slices.ContainsFunc(grants, func(granted grant.Grant) bool { return granted.Exclusive }):
		share.WholeCardCount = 1
		share.GrantedCards = 1
	case share.MIGInstanceCount > 0 && usage.MemorySlices > 0:
		share.GrantedCards = float64(countMemorySlices(grants)) / float64(usage.MemorySlices)
	case cardVRAM > 0:
		share.GrantedCards = float64(share.GrantedVRAM) / float64(cardVRAM)
	}
	if usage.ObservedAt != nil {
		share.addMeasurement(card, grants, usage)
	}
	return share
}

// addMeasurement sets the measured fields of a pod's share of a card. grants are the pod's grants on that card.
func (t *Totals) addMeasurement(card *state.Card, grants []grant.Grant, usage *v1alpha1.TenantUsage) {
	hasActiveContainer := slices.ContainsFunc(grants, func(granted grant.Grant) bool {
		return FindIdleContainer(usage.Idle, usage.PodUID, granted.Container) == nil
	})
	var activeGrants []grant.Grant
	var latestIdleSince time.Time
	for _, granted := range grants {
		idle := FindIdleContainer(usage.Idle, usage.PodUID, granted.Container)
		// An init container that has exited does not make a part of an active pod idle.
		if idle == nil || (granted.Role == grant.RoleInit && hasActiveContainer) {
			activeGrants = append(activeGrants, granted)
		} else if idle.Since.After(latestIdleSince) {
			latestIdleSince = idle.Since.Time
		}
	}
	var activeUsedVRAM size.Bytes
	for index := range usage.Containers {
		container := &usage.Containers[index]
		if container.Ungranted {
			continue
		}
		t.UsedVRAM += size.FromQuantity(&container.VRAM)
		if grant.FindByContainer(activeGrants, container.Container) != nil {
			activeUsedVRAM += size.FromQuantity(&container.VRAM)
		}
	}

	activeVRAM := card.ComputeFootprint(activeGrants).VRAM
	t.MeasuredVRAM = t.GrantedVRAM
	t.IdleVRAM = t.GrantedVRAM - activeVRAM
	t.WastedVRAM = t.IdleVRAM + max(0, activeVRAM-activeUsedVRAM)
	t.IdleMIGInstanceCount = t.MIGInstanceCount - countMIGInstances(activeGrants)
	if len(activeGrants) == 0 {
		t.IdleWholeCardCount = t.WholeCardCount
	}
	if t.IdleVRAM > 0 {
		t.IdleSince = latestIdleSince
	}
}

// FindIdleContainer returns the entry of a pod's container in idle, or nil.
func FindIdleContainer(idle []v1alpha1.IdleContainer, podUID types.UID, containerName string) *v1alpha1.IdleContainer {
	for index := range idle {
		if idle[index].PodUID == podUID && idle[index].Container == containerName {
			return &idle[index]
		}
	}
	return nil
}

// countMemorySlices returns the number of memory slices that any of the MIG instances of grants occupies.
func countMemorySlices(grants []grant.Grant) int {
	var occupied mig.Mask
	for index := range grants {
		occupied |= mig.NewInstanceMask(grants[index].MIG)
	}
	return occupied.Count()
}

// countMIGInstances counts an instance once, even if containers that run one after another are granted it.
func countMIGInstances(grants []grant.Grant) int {
	instances := sets.New[v1alpha1.MIGInstance]()
	for index := range grants {
		if grants[index].IsMIG() {
			instances.Insert(grants[index].MIG)
		}
	}
	return instances.Len()
}
