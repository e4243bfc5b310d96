package explain

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// scenario is a pod and a node as they would be after some changes. It is copy-on-write: a change replaces a field
// with a pointer to an edited copy, and never modifies the object that other scenarios share.
type scenario struct {
	explainer *Explainer
	// pod has the containers' berth.sh limits and the annotations. For everything else, request is authoritative.
	pod     *corev1.Pod
	request *request.Request
	filters *fit.NodeFilters
	node    *state.NodeSnapshot
	// cardName is the card that is being explained. A request for a single card is evaluated on no other.
	cardName string
}

// fitsWithoutBacktracking reports whether the first attempt at a plan succeeds. To bound the cost of a message,
// suggestions that would need backtracking are omitted.
func fitsWithoutBacktracking(node *state.NodeSnapshot, podRequest *request.Request) bool {
	var noBacktracking fit.SearchLimit
	_, outcome := noBacktracking.ComputeCost(node, podRequest)
	return outcome == fit.Found
}

// selectCards returns the node with only the cards that the request is evaluated on.
func (s scenario) selectCards() *state.NodeSnapshot {
	if s.request.CardRequestCount() > 1 || len(s.node.Cards) == 1 {
		return s.node
	}
	node := *s.node
	node.Cards = []state.CardSnapshot{*s.node.FindCard(s.cardName)}
	node.Topology = topology.Layout{}
	return &node
}

// fitsCards reports whether the request fits the cards, regardless of the node filters.
func (s scenario) fitsCards() bool {
	return fitsWithoutBacktracking(s.selectCards(), s.request)
}

// fitsNode reports whether the pod passes the node filters and fits the cards.
func (s scenario) fitsNode() bool {
	return s.filters.Allows(s.node) && s.fitsCards()
}

// fitsCardsAfter reports whether the request is valid and fits the cards after a change.
func (s scenario) fitsCardsAfter(change Change) bool {
	changed, isValid := s.applyChanges(change)
	return isValid && changed.fitsCards()
}

// applyChanges returns the scenario after the changes, and false if they make the request invalid.
func (s scenario) applyChanges(changes ...Change) (scenario, bool) {
	for index := range changes {
		change := &changes[index]
		switch {
		case change.Limits != nil:
			isValid := s.replaceLimits(change.Container, change.Limits)
			if !isValid {
				return s, false
			}
		case change.Card != "":
			s.node = s.node.WithEditedCard(change.Card, change.editCard)
			s.updateQuota()
		default:
			s.editPodOrNode(change)
		}
	}
	return s, true
}

// editCard applies a change that names a card to card, which must be a copy.
func (c *Change) editCard(card *state.Card) {
	switch c.Kind {
	case UncordonCard:
		card.Cordoned = false
	case MakeCardReady:
		card.NotReadyMessage = ""
	case UpgradeAgent:
		card.SupportsResize = true
	case ReleaseCard:
		card.Power.ThrottleWatts = 0
		card.Power.ExcludedWorkloads = nil
	case WaitForStableClock:
		card.Power.ThrottleMessage = ""
	case StopUngrantedUse:
		card.UngrantedVRAM = 0
	case DestroyForeignInstances:
		card.ForeignInstances = nil
	case AllowProfile:
		card.Settings.MIGProfiles = append(slices.Clone(card.Settings.MIGProfiles), c.Profile)
	case RaiseMaxTenants:
		card.Settings.MaxTenants = c.PodCount
	case SetPowerBudget:
		card.Settings.PowerBudgetWatts = c.Watts
	default:
		// The other kinds do not name a card.
	}
}

// editPodOrNode applies a change that neither has Limits nor names a card.
func (s *scenario) editPodOrNode(change *Change) {
	switch change.Kind {
	case RemoveSameCard:
		s.pod = new(*s.pod)
		s.pod.Annotations = maps.Clone(s.pod.Annotations)
		delete(s.pod.Annotations, v1alpha1.AnnotationSameCard)
		podRequest := *s.request
		podRequest.SameCard = false
		s.setRequest(&podRequest)
	case LowerInterconnect:
		// The empty value of a removed annotation parses as the level that accepts any cards.
		level, _ := topology.ParseRequirement(change.Interconnect)
		s.setRequest(s.request.WithInterconnect(level))
	case SetMemoryRequest:
		podRequest := *s.request
		podRequest.HostResources.Memory += change.Memory - podRequest.MemoryRequest
		podRequest.MemoryRequest = change.Memory
		s.setRequest(&podRequest)
	case SetCPURequest:
		podRequest := *s.request
		podRequest.HostResources.MilliCPU = change.MilliCPU + s.pod.Spec.Overhead.Cpu().MilliValue()
		s.setRequest(&podRequest)
	case RemovePods:
		s.node = s.node.Without(func(allocation *state.PodAllocation) bool {
			return slices.Contains(change.allocationKeys, allocation.Key())
		})
	case WaitForBorrowers:
		s.node = s.node.WithoutBorrowing(func(_ string, podUID types.UID) bool {
			return slices.Contains(change.PodUIDs, podUID)
		})
	case RaisePriority:
		s.node = s.node.WithReclaimableVRAM(*change.Priority)
	case RemoveMemoryBoundPods:
		s.node = s.node.WithoutMemoryBoundNonGPUPods()
	case FreeNodeResources:
		freed := request.Resources{MilliCPU: change.MilliCPU, Memory: change.Memory, Pods: change.PodCount}
		s.node = new(*s.node)
		s.node.FreeResources = s.node.FreeResources.Add(freed)
	case UncordonNode:
		s.removeTaints(corev1.TaintNodeUnschedulable)
		s.node.Object.Spec.Unschedulable = false
	case TolerateTaint, ResolveNodeCondition:
		// For the node filters, a tolerated taint is equivalent to no taint.
		s.removeTaints(change.TaintKey)
	default:
		// The other kinds have Limits or name a card.
	}
}

// setRequest replaces the request, and makes the node filters check its CPU and memory.
func (s *scenario) setRequest(podRequest *request.Request) {
	s.request = podRequest
	s.filters = s.filters.WithRequests(podRequest.HostResources)
}

// updateQuota recomputes the quota limit after a change to the limits or to a card, which may increase the grants.
func (s *scenario) updateQuota() {
	limit := s.explainer.FindQuotaLimit(s.pod, s.request)
	if limit != s.request.Quota {
		podRequest := *s.request
		podRequest.Quota = limit
		s.setRequest(&podRequest)
	}
}

// removeTaints gives the scenario its own copy of the Node object, without the taints that have the given key.
func (s *scenario) removeTaints(key string) {
	object := new(*s.node.Object)
	object.Spec.Taints = slices.DeleteFunc(slices.Clone(object.Spec.Taints), func(taint corev1.Taint) bool {
		return taint.Key == key
	})
	s.node = new(*s.node)
	s.node.Object = object
}

// replaceLimits replaces a container's berth.sh limits, and reports whether the result is a valid request.
func (s *scenario) replaceLimits(container string, limits corev1.ResourceList) bool {
	pod := new(*s.pod)
	pod.Spec.Containers = slices.Clone(pod.Spec.Containers)
	pod.Spec.InitContainers = slices.Clone(pod.Spec.InitContainers)
	resources := &findContainer(pod, container).Resources
	resources.Limits = replaceBerthResources(resources.Limits, limits)
	resources.Requests = replaceBerthResources(resources.Requests, limits)

	parsed, err := request.Parse(pod)
	if parsed == nil || err != nil {
		return false
	}
	parsed = keepRightSizedBudgets(parsed, s.request)

	podRequest := *s.request
	podRequest.Sidecars = parsed.Sidecars
	podRequest.Phases = parsed.Phases
	s.pod = pod
	s.setRequest(&podRequest)
	s.updateQuota()
	return true
}

// keepRightSizedBudgets lowers the budgets in newRequest, which are the containers' limits, to those in oldRequest.
// Right-sizing made the old budgets smaller than the limits, and would do so again.
func keepRightSizedBudgets(newRequest, oldRequest *request.Request) *request.Request {
	newCardRequests := newRequest.ListCardRequests()
	for _, old := range slices.Compact(oldRequest.ListCardRequests()) {
		if old.Kind != request.KindSharedVRAM {
			continue
		}
		isRightSized := slices.ContainsFunc(newCardRequests, func(cardRequest request.CardRequest) bool {
			return cardRequest.Container == old.Container &&
				cardRequest.CardCount == old.CardCount &&
				cardRequest.IsBurstable() == old.IsBurstable() &&
				cardRequest.VRAM > old.VRAM
		})
		if isRightSized {
			newRequest = newRequest.WithBudget(old.Container, old.VRAM)
		}
	}
	return newRequest
}

// replaceBerthResources returns the entries of replacement, plus the entries of list that are not berth.sh resources.
func replaceBerthResources(list, replacement corev1.ResourceList) corev1.ResourceList {
	result := maps.Clone(replacement)
	for name, quantity := range list {
		if !request.IsBerthResource(name) {
			result[name] = quantity
		}
	}
	return result
}

// copyLimits returns a container's berth.sh limits, without the omitted ones.
func (s scenario) copyLimits(container string, omitted ...corev1.ResourceName) corev1.ResourceList {
	limits := corev1.ResourceList{}
	for name, quantity := range findContainer(s.pod, container).Resources.Limits {
		if request.IsBerthResource(name) && !slices.Contains(omitted, name) {
			limits[name] = quantity
		}
	}
	return limits
}

// computeFreeMemory returns the largest memory request of the pod's containers that fits the node.
func (s scenario) computeFreeMemory() size.Bytes {
	overhead := s.request.HostResources.Memory - s.request.MemoryRequest
	return max(0, s.node.FreeResources.Memory-overhead).FloorMi()
}

// findContainer returns the container or init container with the given name, which must exist.
func findContainer(pod *corev1.Pod, name string) *corev1.Container {
	hasName := func(container corev1.Container) bool { return container.Name == name }
	if index := slices.IndexFunc(pod.Spec.Containers, hasName); index >= 0 {
		return &pod.Spec.Containers[index]
	}
	return &pod.Spec.InitContainers[slices.IndexFunc(pod.Spec.InitContainers, hasName)]
}
