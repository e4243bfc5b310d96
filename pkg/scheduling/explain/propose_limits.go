package explain

import (
	"fmt"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// proposeSmallerRequest returns the largest budget or profile that currently fits the cards.
func (s scenario) proposeSmallerRequest(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	switch cardRequest.Kind {
	case request.KindMIGInstance:
		return s.proposeOtherProfile(diagnosis)
	case request.KindSharedVRAM:
		if cardRequest.IsBurstable() {
			return s.proposeSmallerBurstableRequest(diagnosis)
		}
		vram := s.findLargestBudget(diagnosis, cardRequest.VRAM-1)
		if vram == 0 {
			return nil
		}
		return []Change{s.newLowerVRAMChange(cardRequest, vram)}
	default:
		return nil
	}
}

// proposeCardSizedRequest returns a smaller request for a card that is too small: the largest that currently fits or,
// if none does, the capacity of the empty card. The latter fits only after further changes.
func (s scenario) proposeCardSizedRequest(diagnosis *fit.CardDiagnosis) []Change {
	changes := s.proposeSmallerRequest(diagnosis)
	if len(changes) == 0 && diagnosis.CardRequest.Kind == request.KindSharedVRAM && diagnosis.Available >= size.Mi {
		return []Change{s.newLowerVRAMChange(diagnosis.CardRequest, diagnosis.Available.FloorMi())}
	}
	return changes
}

func (s scenario) newLowerVRAMChange(cardRequest *request.CardRequest, vramPerCard size.Bytes) Change {
	totalVRAM := (vramPerCard * size.Bytes(cardRequest.CardCount)).FloorSuggestion()
	limits := s.copyLimits(cardRequest.Container)
	limits[v1alpha1.ResourceVRAM] = totalVRAM.Quantity()
	text := fmt.Sprintf("lower %s to %s", v1alpha1.ResourceVRAM, totalVRAM.SuggestionString())
	minimum, hasMinimum := limits[v1alpha1.ResourceVRAMMin]
	if hasMinimum && size.FromQuantity(&minimum) > totalVRAM {
		limits[v1alpha1.ResourceVRAMMin] = totalVRAM.Quantity()
		text = fmt.Sprintf("lower %s and %s to %s", v1alpha1.ResourceVRAM, v1alpha1.ResourceVRAMMin, totalVRAM.SuggestionString())
	}
	return s.newLimitsChange(LowerVRAM, cardRequest, limits, text)
}

// findLargestBudget returns the largest budget per card, up to maxVRAM, with which the diagnosed container fits, or 0.
func (s scenario) findLargestBudget(diagnosis *fit.CardDiagnosis, maxVRAM size.Bytes) size.Bytes {
	node := s.selectCards()
	fitsWithBudget := func(vram size.Bytes) bool {
		return fitsWithoutBacktracking(node, s.request.WithBudget(diagnosis.CardRequest.Container, vram))
	}
	geometry := diagnosis.Card.Geometry
	if geometry == nil {
		mebibytes := findLargest(int(maxVRAM/size.Mi), func(mebibytes int) bool {
			return fitsWithBudget(size.Bytes(mebibytes) * size.Mi)
		})
		return size.Bytes(mebibytes) * size.Mi
	}
	// A binary search would be wrong in MIG mode: a larger profile can have a free placement where a smaller has none.
	for _, profile := range slices.Backward(geometry.Profiles) {
		if profile.VRAM <= maxVRAM && fitsWithBudget(profile.VRAM) {
			return profile.VRAM
		}
	}
	return 0
}

// proposeOtherProfile returns the smallest profile that fits and has the requested memory, or else the largest that fits.
func (s scenario) proposeOtherProfile(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	geometry := diagnosis.Card.Geometry
	if geometry == nil || cardRequest.Kind != request.KindMIGInstance {
		return nil
	}
	requestedVRAM := parseNominalProfileVRAM(cardRequest.Profile)
	if diagnosis.Profile != nil {
		requestedVRAM = diagnosis.Profile.VRAM
	}
	var best *mig.Profile
	for _, profile := range geometry.Profiles {
		if !profile.Allowed || profile.Name == cardRequest.Profile {
			continue
		}
		// Among profiles with equal memory, keep the first that fits. A base profile precedes its variants.
		if best != nil && best.VRAM == profile.VRAM {
			continue
		}
		if !s.fitsCardsAfter(s.newProfileChange(cardRequest, profile)) {
			continue
		}
		best = profile
		if profile.VRAM >= requestedVRAM {
			break
		}
	}
	if best == nil {
		return nil
	}
	return []Change{s.newProfileChange(cardRequest, best)}
}

// newProfileChange returns a change that moves all instances of the requested profile to profile, in addition to any
// instances of profile that the container already requests.
func (s scenario) newProfileChange(cardRequest *request.CardRequest, profile *mig.Profile) Change {
	oldName := corev1.ResourceName(cardRequest.ResourceName())
	newName := corev1.ResourceName(mig.ToResourceName(profile.Name))
	limits := s.copyLimits(cardRequest.Container)
	instanceCount := limits[oldName].DeepCopy()
	instanceCount.Add(limits[newName])
	delete(limits, oldName)
	limits[newName] = instanceCount
	change := s.newLimitsChange(RequestProfile, cardRequest, limits, fmt.Sprintf("request %s instead of %s", newName, oldName))
	change.Profile = profile.Name
	return change
}

// proposeLowerCount returns the largest number of cards or instances that currently fits.
func (s scenario) proposeLowerCount(cardRequest *request.CardRequest) []Change {
	name := corev1.ResourceName(cardRequest.ResourceName())
	if cardRequest.Kind == request.KindSharedVRAM {
		name = v1alpha1.ResourceCards
	}
	requestedCount := s.copyLimits(cardRequest.Container)[name]
	maxCount := int(requestedCount.Value()) - 1
	newChange := func(count int) Change {
		limits := s.copyLimits(cardRequest.Container)
		limits[name] = newCountQuantity(count)
		return s.newLimitsChange(LowerCount, cardRequest, limits, fmt.Sprintf("lower %s to %d", name, count))
	}
	if cardRequest.Kind != request.KindSharedVRAM {
		return s.findLargestFittingChange(maxCount, newChange)
	}
	// A binary search would be wrong for shared VRAM: with fewer cards, each needs a larger part of the budget.
	for count := min(maxCount, len(s.node.Cards)); count > 0; count-- {
		change := newChange(count)
		if s.fitsCardsAfter(change) {
			return []Change{change}
		}
	}
	return nil
}

// proposeSplit returns the smallest number of cards over which the container's budget fits.
func (s scenario) proposeSplit(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	if cardRequest.Kind != request.KindSharedVRAM || diagnosis.Available <= 0 {
		return nil
	}
	totalVRAM := max(cardRequest.VRAM, cardRequest.BurstLimit) * size.Bytes(cardRequest.CardCount)
	minCount := max(cardRequest.CardCount+1, int(totalVRAM/diagnosis.Available))
	for count := minCount; count <= len(s.node.Cards); count++ {
		limits := s.copyLimits(cardRequest.Container)
		limits[v1alpha1.ResourceCards] = newCountQuantity(count)
		text := fmt.Sprintf("split the budget with %s: %d", v1alpha1.ResourceCards, count)
		change := s.newLimitsChange(SplitVRAM, cardRequest, limits, text)
		if s.fitsCardsAfter(change) {
			return []Change{change}
		}
	}
	return nil
}

// proposeSharedVRAM replaces one whole card or one instance with the largest budget that fits, up to maxVRAM.
func (s scenario) proposeSharedVRAM(diagnosis *fit.CardDiagnosis, maxVRAM size.Bytes) []Change {
	cardRequest := diagnosis.CardRequest
	oldName := corev1.ResourceName(cardRequest.ResourceName())
	requestedCount := s.copyLimits(cardRequest.Container)[oldName]
	if cardRequest.Kind == request.KindSharedVRAM || requestedCount.Value() != 1 {
		return nil
	}
	newChange := func(vram size.Bytes) Change {
		limits := s.copyLimits(cardRequest.Container, oldName)
		limits[v1alpha1.ResourceVRAM] = vram.Quantity()
		text := fmt.Sprintf("request %s: %s instead of %s", v1alpha1.ResourceVRAM, vram.SuggestionString(), oldName)
		return s.newLimitsChange(RequestSharedVRAM, cardRequest, limits, text)
	}
	withSharedVRAM, isValid := s.applyChanges(newChange(maxVRAM))
	if !isValid {
		return nil
	}
	vram := withSharedVRAM.findLargestBudget(diagnosis, maxVRAM)
	if vram == 0 {
		return nil
	}
	return []Change{newChange(vram.FloorSuggestion())}
}

// proposeWholeCard replaces a budget with whole cards, if those provide at least as much memory.
func (s scenario) proposeWholeCard(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	if cardRequest.Kind != request.KindSharedVRAM {
		return nil
	}
	// In unified memory, the budget of a whole card is the pod's memory request.
	if diagnosis.Card.UnifiedMemory && s.request.MemoryRequest < max(cardRequest.VRAM, cardRequest.BurstLimit) {
		return nil
	}
	limits := s.copyLimits(cardRequest.Container,
		v1alpha1.ResourceVRAM, v1alpha1.ResourceVRAMMin, v1alpha1.ResourceCards, v1alpha1.ResourceSM)
	limits[v1alpha1.ResourceGPU] = newCountQuantity(cardRequest.CardCount)
	text := fmt.Sprintf("request %s: %d instead of %s", v1alpha1.ResourceGPU, cardRequest.CardCount, v1alpha1.ResourceVRAM)
	if cardRequest.IsBurstable() {
		text += " and " + string(v1alpha1.ResourceVRAMMin)
	}
	if cardRequest.SMCount > 0 {
		text += " and " + string(v1alpha1.ResourceSM)
	}
	return s.keepIfCardsFit(s.newLimitsChange(RequestWholeCard, cardRequest, limits, text))
}

// newLimitsChange returns a change that replaces the limits of cardRequest's container. The text names the container
// if another container of the pod has a GPU request too.
func (s scenario) newLimitsChange(
	kind ChangeKind, cardRequest *request.CardRequest, limits corev1.ResourceList, text string,
) Change {
	container := cardRequest.Container
	isOtherContainer := func(other request.CardRequest) bool { return other.Container != container }
	if slices.ContainsFunc(s.request.ListCardRequests(), isOtherContainer) {
		text += fmt.Sprintf(" in container %q", container)
	}
	return Change{Kind: kind, Text: text, Container: container, Limits: limits}
}

// keepIfCardsFit returns the change if the request fits the cards after it, and nil otherwise.
func (s scenario) keepIfCardsFit(change Change) []Change {
	if !s.fitsCardsAfter(change) {
		return nil
	}
	return []Change{change}
}

// findLargestFittingChange returns the change for the largest value, from 1 to maxValue, after which the request fits
// the cards, or nil.
func (s scenario) findLargestFittingChange(maxValue int, newChange func(value int) Change) []Change {
	value := findLargest(maxValue, func(value int) bool { return s.fitsCardsAfter(newChange(value)) })
	if value == 0 {
		return nil
	}
	return []Change{newChange(value)}
}

// findLargest returns the largest accepted value from 1 to maxValue, or 0. It is a binary search, so every value below
// an accepted one must be accepted too.
func findLargest(maxValue int, isAccepted func(value int) bool) int {
	if maxValue < 1 || !isAccepted(1) {
		return 0
	}
	// The value 1 is accepted, so the search covers 2 to maxValue.
	const searchStart = 2
	firstRejected := searchStart + sort.Search(maxValue-1, func(index int) bool {
		return !isAccepted(searchStart + index)
	})
	return firstRejected - 1
}

func newCountQuantity(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count), resource.DecimalSI)
}

// parseNominalProfileVRAM returns the memory that a profile's name states, such as 40 GB for 3g.40gb, or 0.
func parseNominalProfileVRAM(profileName string) size.Bytes {
	var computeSlices int
	var gigabytes int
	if _, err := fmt.Sscanf(profileName, "%dg.%dgb", &computeSlices, &gigabytes); err != nil {
		return 0
	}
	const bytesPerGigabyte = 1e9
	// The name is user input, so the size is clamped to prevent an overflow.
	return size.Bytes(min(gigabytes, int(size.Max/size.Gi))) * bytesPerGigabyte
}
