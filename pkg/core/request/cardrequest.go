package request

import (
	"cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Kind is the way in which a container requests a card.
type Kind uint8

const (
	// KindWholeCard is a request for exclusive use of a card, with berth.sh/gpu.
	KindWholeCard Kind = iota
	// KindMIGInstance is a request for an instance of a named profile, with berth.sh/mig-<profile>.
	KindMIGInstance
	// KindSharedVRAM is a request for a budget on a card that may be shared, with berth.sh/vram.
	KindSharedVRAM
)

// Difficulty ranks kinds by how hard they are to place, from 0 for KindSharedVRAM to 2 for KindWholeCard.
func (k Kind) Difficulty() int {
	switch k {
	case KindWholeCard:
		return 2
	case KindMIGInstance:
		return 1
	default:
		return 0
	}
}

// CardRequestSpec is the kind and size of a CardRequest, independent of its container.
type CardRequestSpec struct {
	Kind Kind
	// VRAM is the budget on one card, which is the guaranteed minimum of a burstable container. It is set only for
	// KindSharedVRAM.
	VRAM size.Bytes
	// Profile is the driver's name of the MIG profile. It is set only for KindMIGInstance.
	Profile string
}

// SelectProfile returns the profile that satisfies the request on a card in MIG mode, or nil if there is none.
func (s *CardRequestSpec) SelectProfile(geometry *mig.Geometry) *mig.Profile {
	switch s.Kind {
	case KindWholeCard:
		return geometry.FindWholeCardProfile()
	case KindMIGInstance:
		return geometry.FindProfile(s.Profile)
	default:
		return geometry.FindSmallestProfile(s.VRAM)
	}
}

// CardRequest is the part of a container's request that must be placed on a single card.
type CardRequest struct {
	CardRequestSpec
	Container string
	Lifetime  grant.Lifetime
	// CardCount is the number of distinct cards that the container needs, including this one.
	CardCount int
	// BurstLimit is the maximum that a burstable container may use on one card. It is 0 for a fixed container.
	BurstLimit size.Bytes
	// HasOverride is true if VRAM comes from the container's resize annotation. Right-sizing must not change it then.
	HasOverride bool
	// SMCount is 0 if the container requests no SM partition.
	SMCount int32
	// Watts is this card's part of the container's declared power usage, or 0 if it declares none.
	Watts int
}

// IsBurstable reports whether the container may use more than VRAM, up to BurstLimit.
func (r *CardRequest) IsBurstable() bool {
	return r.BurstLimit > 0
}

// ResourceName returns the name of the container limit that the request came from.
func (r *CardRequest) ResourceName() string {
	switch r.Kind {
	case KindWholeCard:
		return string(v1alpha1.ResourceGPU)
	case KindMIGInstance:
		return mig.ToResourceName(r.Profile)
	default:
		return string(v1alpha1.ResourceVRAM)
	}
}

// DivideBudget returns the budget on each of the container's cards for a total over all of them. The result is
// rounded up, and is at least 1Mi.
func (r *CardRequest) DivideBudget(total size.Bytes) size.Bytes {
	cardCount := size.Bytes(r.CardCount)
	return max(size.Mi, (total+cardCount-1)/cardCount)
}

// compareCardRequests orders the request that is hardest to place first.
func compareCardRequests(a, b CardRequest) int {
	return cmp.Or(
		compareKindAndProfile(&a, &b),
		cmp.Compare(b.VRAM, a.VRAM),
		cmp.Compare(b.SMCount, a.SMCount),
	)
}

// comparePhases orders the largest phase first. Each phase must be sorted by compareCardRequests.
func comparePhases(a, b []CardRequest) int {
	return cmp.Or(
		compareKindAndProfile(&a[0], &b[0]),
		cmp.Compare(sumVRAM(b), sumVRAM(a)),
		cmp.Compare(len(b), len(a)),
	)
}

// compareKindAndProfile orders the harder kind first, and then the larger profile. Comparing names is sufficient,
// because the name of a profile starts with its number of compute slices.
func compareKindAndProfile(a, b *CardRequest) int {
	return cmp.Or(cmp.Compare(b.Kind.Difficulty(), a.Kind.Difficulty()), cmp.Compare(b.Profile, a.Profile))
}

func sumVRAM(cardRequests []CardRequest) size.Bytes {
	var sum size.Bytes
	for index := range cardRequests {
		sum += cardRequests[index].VRAM
	}
	return sum
}
