package request

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The names of Berth's container limits, as plain strings for use in messages.
const (
	limitVRAM    = string(v1alpha1.ResourceVRAM)
	limitVRAMMin = string(v1alpha1.ResourceVRAMMin)
	limitCards   = string(v1alpha1.ResourceCards)
	limitGPU     = string(v1alpha1.ResourceGPU)
	limitSM      = string(v1alpha1.ResourceSM)
	limitWatts   = string(v1alpha1.ResourceWatts)
)

const (
	maxWatts = 100_000
	// minLikelyMebibytes is the smallest number without a unit that a user more likely meant as MiB than as GiB.
	minLikelyMebibytes = 256
)

// profilePattern matches a MIG profile as it is written in a resource name, such as 3g.40gb or 1g.10gb.me.
var profilePattern = regexp.MustCompile(`^[0-9]+g\.[0-9]+gb([.-][a-z]+)*$`)

// listLimitNames returns the names of Berth's limits, except for those of MIG profiles.
func listLimitNames() []string {
	return []string{limitVRAM, limitVRAMMin, limitCards, limitGPU, limitSM, limitWatts}
}

// containerLimits has the values of one container's Berth limits. A limit that is not set is 0.
type containerLimits struct {
	containerName string
	vram          size.Bytes
	vramMin       size.Bytes
	// override is the total budget in the container's resize annotation.
	override size.Bytes
	// cardCount is the number of cards that vram is divided among.
	cardCount      int
	wholeCardCount int
	smCount        int
	watts          int
	// migProfiles has the driver's name of the profile of each requested instance.
	migProfiles []string
}

// parseContainer returns the card requests of a container of a pod with these annotations.
func parseContainer(
	container *corev1.Container, lifetime grant.Lifetime, annotations map[string]string,
) ([]CardRequest, error) {
	limits, err := parseLimits(container)
	if err != nil {
		return nil, err
	}
	if limits.requestsCard() {
		limits.override, err = limits.parseOverride(annotations)
		if err != nil {
			return nil, err
		}
	}
	return limits.buildCardRequests(lifetime), nil
}

// parseLimits reads only the limits of a container, because the API server requires the request for an extended
// resource to equal its limit.
func parseLimits(container *corev1.Container) (containerLimits, error) {
	limits := containerLimits{containerName: container.Name}
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
		if err := limits.parseLimit(string(name), container.Resources.Limits[name]); err != nil {
			return containerLimits{}, err
		}
	}
	if err := limits.validateCombination(); err != nil {
		return containerLimits{}, err
	}
	if err := limits.validateMinimum(); err != nil {
		return containerLimits{}, err
	}
	return limits, nil
}

func (l *containerLimits) requestsCard() bool {
	return l.vram > 0 || l.wholeCardCount > 0 || len(l.migProfiles) > 0
}

// parseLimit validates one limit and stores its value. It ignores the resources of other domains, such as cpu.
func (l *containerLimits) parseLimit(name string, value resource.Quantity) error {
	var err error
	switch name {
	case limitVRAM:
		l.vram, err = l.parseVRAM(value)
	case limitVRAMMin:
		l.vramMin, err = l.parseMinimum(value)
	case limitCards:
		l.cardCount, err = l.parseCount(name, value, MaxCardRequests)
		if err == nil && l.cardCount == 0 {
			return l.newError(name, "the number of cards must not be 0", "write 1 or more, or remove the limit")
		}
	case limitGPU:
		l.wholeCardCount, err = l.parseCount(name, value, MaxCardRequests)
	case limitWatts:
		l.watts, err = l.parseCount(name, value, maxWatts)
	case limitSM:
		l.smCount, err = l.parseCount(name, value, grant.MaxSMs)
		if err == nil && l.smCount == 0 {
			return l.newError(name, "the number of SMs must not be 0", "write a count such as 4, or remove the limit")
		}
	default:
		if strings.HasPrefix(name, v1alpha1.ResourceMIGPrefix) {
			return l.parseMIGLimit(name, value)
		}
		if hasBerthLikeDomain(name) {
			knownNames := append(listLimitNames(), mig.ToResourceName("<profile>"))
			return l.newError(name, "Berth has no such resource", suggestKey(name, knownNames))
		}
	}
	return err
}

func (l *containerLimits) parseMIGLimit(name string, value resource.Quantity) error {
	profile := strings.TrimPrefix(name, v1alpha1.ResourceMIGPrefix)
	if !profilePattern.MatchString(profile) {
		return l.newError(name, "the suffix is not the name of a MIG profile",
			"write one such as "+mig.ToResourceName("3g.40gb")+"; `kubectl berth cards` lists the available profiles")
	}
	instanceCount, err := l.parseCount(name, value, MaxCardRequests)
	if err != nil {
		return err
	}
	for range instanceCount {
		l.migProfiles = append(l.migProfiles, mig.ToDriverName(profile))
	}
	return nil
}

func (l *containerLimits) parseVRAM(value resource.Quantity) (size.Bytes, error) {
	vram := size.FromQuantity(&value)
	if vram == 0 {
		return 0, l.newError(limitVRAM, "the budget must be greater than 0",
			"write a size such as 4Gi, use "+limitGPU+" for a whole card, or remove the limit")
	}
	if vram < size.Mi {
		problem, fix := describeMissingUnit(vram)
		return 0, l.newError(limitVRAM, problem, fix)
	}
	if vram >= size.Max {
		return 0, l.newError(limitVRAM, value.String()+" is more than any node has",
			"check the unit, and write a size such as 4Gi")
	}
	return vram, nil
}

// describeMissingUnit returns the problem and the fix for a size that is above 0 and under 1Mi.
func describeMissingUnit(value size.Bytes) (problem, fix string) {
	likelyUnit := "Mi"
	if value < minLikelyMebibytes {
		likelyUnit = "Gi"
	}
	problem = fmt.Sprintf("%d bytes is under 1Mi, so the unit is probably missing", value)
	fix = fmt.Sprintf("write it with a unit, such as %d%s", value, likelyUnit)
	return problem, fix
}

// parseCount returns value as an integer from 0 to maxCount.
func (l *containerLimits) parseCount(name string, value resource.Quantity, maxCount int) (int, error) {
	isInRange := value.Sign() >= 0 && value.CmpInt64(int64(maxCount)) <= 0
	if !isInRange || !isWholeNumber(value) {
		return 0, l.newError(name, value.String()+" is out of range",
			fmt.Sprintf("write a whole number up to %d, with no unit", maxCount))
	}
	return int(value.Value()), nil
}

func isWholeNumber(value resource.Quantity) bool {
	return value.MilliValue()%1000 == 0
}

// validateCombination rejects limits that are valid individually but not together.
func (l *containerLimits) validateCombination() error {
	const conflictFix = "keep one: " + limitVRAM + " shares a card, " + limitGPU + " requests whole cards, " +
		v1alpha1.ResourceMIGPrefix + "* requests instances"
	hasVRAM := l.vram > 0
	hasWholeCards := l.wholeCardCount > 0
	hasInstances := len(l.migProfiles) > 0

	switch {
	case hasVRAM && hasWholeCards:
		return l.newError(limitGPU, "the limit conflicts with "+limitVRAM, conflictFix)
	case hasVRAM && hasInstances:
		return l.newError(limitVRAM, "the limit conflicts with "+mig.ToResourceName(l.migProfiles[0]), conflictFix)
	case hasWholeCards && hasInstances:
		return l.newError(limitGPU, "the limit conflicts with "+mig.ToResourceName(l.migProfiles[0]), conflictFix)
	case l.cardCount > 0 && !hasVRAM:
		return l.newError(limitCards, "the limit divides "+limitVRAM+", which is not set",
			"add "+limitVRAM+" with the total, or use "+limitGPU+" alone for whole cards")
	case l.cardCount > 0 && l.vram/size.Bytes(l.cardCount) < size.Mi:
		return l.newError(limitVRAM, fmt.Sprintf("the budget on each of %d cards is under 1Mi", l.cardCount),
			"write the total for all the cards")
	case l.smCount > 0 && !hasVRAM:
		return l.newError(limitSM, "the limit partitions a shared card, but "+limitVRAM+" is not set",
			"add "+limitVRAM+"; a whole card or a MIG instance needs no partition")
	case l.smCount > 0 && l.cardCount > 1:
		return l.newError(limitSM, "an SM partition cannot span cards", "remove "+limitCards)
	case l.watts > 0 && !hasVRAM && !hasWholeCards && !hasInstances:
		return l.newError(limitWatts, "the container requests no card", "add "+limitVRAM+", or remove the limit")
	default:
		return nil
	}
}

// buildCardRequests returns one CardRequest for each budget, whole card and MIG instance.
func (l *containerLimits) buildCardRequests(lifetime grant.Lifetime) []CardRequest {
	template := CardRequest{Container: l.containerName, Lifetime: lifetime, CardCount: 1, SMCount: int32(l.smCount)}
	var cardRequests []CardRequest
	switch {
	case l.vram > 0:
		template.Kind = KindSharedVRAM
		budget := l.buildBudget()
		template.CardCount = budget.CardCount
		template.VRAM = budget.Desired()
		template.HasOverride = budget.Override > 0
		if budget.IsBurstable() {
			template.BurstLimit = budget.Limit
		}
		cardRequests = slices.Repeat([]CardRequest{template}, template.CardCount)
	case l.wholeCardCount > 0:
		template.Kind = KindWholeCard
		template.CardCount = l.wholeCardCount
		cardRequests = slices.Repeat([]CardRequest{template}, template.CardCount)
	default:
		template.Kind = KindMIGInstance
		for _, profile := range l.migProfiles {
			template.Profile = profile
			cardRequests = append(cardRequests, template)
		}
	}
	// The declared power is divided equally, rounded up.
	for index := range cardRequests {
		cardRequests[index].Watts = (l.watts + len(cardRequests) - 1) / len(cardRequests)
	}
	return cardRequests
}

func (l *containerLimits) newError(limitName, problem, fix string) error {
	return &ValidationError{
		Field:   fmt.Sprintf("container %q, limit %s", l.containerName, limitName),
		Problem: problem,
		Fix:     fix,
	}
}
