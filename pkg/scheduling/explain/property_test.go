package explain_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/component-helpers/resource"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/test/fixture"
)

// defaultReservedBytes is the VRAM that the default GPUPolicy keeps out of every budget.
const defaultReservedBytes = 256 << 20

// TestEverySuggestionMakesThePodFit applies each suggestion to the API objects, as a user would, and schedules the
// pod on a cluster that is built from the result.
func TestEverySuggestionMakesThePodFit(t *testing.T) {
	countByKind := map[explain.ChangeKind]int{}
	suggestionCount := 0
	compoundCount := 0
	fixture.CheckProperty(t, 6000, func(t *rapid.T) {
		family := rapid.SampledFrom(listClusterFamilies()).Draw(t, "family")
		objects := drawCluster(t, family)
		pod := drawPendingPod(t, family)
		podRequest, err := request.Parse(pod)
		if err != nil {
			return
		}
		cluster := simulate.NewCluster(objects)
		sized := cluster.ComputeEffectiveRequest(pod, podRequest)
		report := cluster.ExplainPod(pod, sized, math.MaxInt)
		if closest := cluster.ExplainPod(pod, sized, 1).Cards[0]; closest.Card != report.Cards[0].Card {
			t.Fatalf("the closest card is %s with MaxCards 1, and %s with all cards", closest.Card, report.Cards[0].Card)
		}
		for _, result := range report.Cards {
			for _, suggestion := range result.Suggestions {
				t.Logf("card %s %s: %s", result.Card, result.Problem, suggestion)
				state := copyNodeState(objects, pod, suggestion.Node)
				for _, change := range suggestion.Changes {
					state.applyChange(t, change)
					countByKind[change.Kind]++
				}
				state.requireFit(t)
				suggestionCount++
				if len(suggestion.Changes) > 1 {
					compoundCount++
				}
			}
		}
	})
	t.Logf("%d suggestions, %d with several changes: %v", suggestionCount, compoundCount, countByKind)
	for _, kind := range listChangeKinds() {
		if countByKind[kind] == 0 {
			t.Errorf("no suggestion had a change of kind %s", kind)
		}
	}
	if len(countByKind) != len(listChangeKinds()) {
		t.Errorf("suggestions had %d kinds of change, but listChangeKinds has %d", len(countByKind), len(listChangeKinds()))
	}
	if compoundCount == 0 {
		t.Error("no suggestion had several changes")
	}
}

// listChangeKinds returns every ChangeKind.
func listChangeKinds() []explain.ChangeKind {
	return []explain.ChangeKind{
		explain.LowerVRAM, explain.LowerCount, explain.SplitVRAM, explain.RequestProfile,
		explain.RequestSharedVRAM, explain.RequestWholeCard, explain.SetSMs, explain.RemoveSMs,
		explain.SetWatts, explain.LowerMinimum, explain.RemoveMinimum, explain.RaisePriority,
		explain.WaitForBorrowers, explain.UpgradeAgent, explain.RemoveSameCard, explain.LowerInterconnect,
		explain.SetMemoryRequest, explain.SetCPURequest, explain.TolerateTaint, explain.RemovePods,
		explain.RemoveMemoryBoundPods, explain.FreeNodeResources, explain.UncordonNode, explain.ResolveNodeCondition,
		explain.UncordonCard, explain.MakeCardReady, explain.ReleaseCard, explain.WaitForStableClock,
		explain.StopUngrantedUse, explain.DestroyForeignInstances, explain.AllowProfile, explain.RaiseMaxTenants,
		explain.SetPowerBudget,
	}
}

// nodeState is a copy of one node's objects, and of the pending pod.
type nodeState struct {
	simulate.Objects
	pod *corev1.Pod
}

func copyNodeState(objects simulate.Objects, pod *corev1.Pod, nodeName string) *nodeState {
	state := &nodeState{pod: pod.DeepCopy()}
	state.ResourceQuotas = objects.ResourceQuotas
	for index, card := range objects.Cards {
		if card.Spec.NodeName == nodeName {
			state.Cards = append(state.Cards, *card.DeepCopy())
			// drawCardSettings creates one policy per card, at the same index.
			state.Policies = append(state.Policies, *objects.Policies[index].DeepCopy())
		}
	}
	for _, node := range objects.Nodes {
		if node.Name == nodeName {
			state.Nodes = append(state.Nodes, *node.DeepCopy())
		}
	}
	// The pods of other nodes count against the quota.
	state.Pods = slices.Clone(objects.Pods)
	return state
}

func (s *nodeState) listContainers() []*corev1.Container {
	var containers []*corev1.Container
	for index := range s.pod.Spec.Containers {
		containers = append(containers, &s.pod.Spec.Containers[index])
	}
	for index := range s.pod.Spec.InitContainers {
		containers = append(containers, &s.pod.Spec.InitContainers[index])
	}
	return containers
}

func (s *nodeState) setLimits(name string, limits corev1.ResourceList) {
	for _, container := range s.listContainers() {
		if container.Name != name {
			continue
		}
		for _, list := range []corev1.ResourceList{container.Resources.Limits, container.Resources.Requests} {
			maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool {
				return strings.HasPrefix(string(name), v1alpha1.Prefix)
			})
			maps.Copy(list, limits)
		}
	}
}

// setTotalRequest gives the first container all of the pod's request for a resource.
func (s *nodeState) setTotalRequest(name corev1.ResourceName, total resource.Quantity) {
	for _, container := range s.listContainers() {
		delete(container.Resources.Limits, name)
		delete(container.Resources.Requests, name)
	}
	s.pod.Spec.Containers[0].Resources.Requests[name] = total
}

func (s *nodeState) removeTaints(key string) {
	s.Nodes[0].Spec.Taints = slices.DeleteFunc(s.Nodes[0].Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func (s *nodeState) removeUsage(podUIDs []types.UID) {
	for index := range s.Cards {
		if usage := s.Cards[index].Status.Usage; usage != nil {
			usage.Containers = slices.DeleteFunc(usage.Containers, func(container v1alpha1.ContainerUsage) bool {
				return slices.Contains(podUIDs, container.PodUID)
			})
		}
	}
}

// addAllocatable has the same effect on the pending pod as lowering other pods' requests.
func (s *nodeState) addAllocatable(name corev1.ResourceName, amount resource.Quantity) {
	amount.Add(s.Nodes[0].Status.Allocatable[name])
	s.Nodes[0].Status.Allocatable[name] = amount
}

func (s *nodeState) applyChange(t *rapid.T, change explain.Change) {
	switch change.Kind {
	case explain.LowerVRAM, explain.LowerCount, explain.SplitVRAM, explain.RequestProfile, explain.RequestSharedVRAM,
		explain.RequestWholeCard, explain.SetSMs, explain.RemoveSMs, explain.SetWatts, explain.LowerMinimum,
		explain.RemoveMinimum:
		s.setLimits(change.Container, change.Limits)
	case explain.RemoveSameCard:
		delete(s.pod.Annotations, v1alpha1.AnnotationSameCard)
	case explain.LowerInterconnect:
		delete(s.pod.Annotations, v1alpha1.AnnotationInterconnect)
		if change.Interconnect != "" {
			s.pod.Annotations[v1alpha1.AnnotationInterconnect] = change.Interconnect
		}
	case explain.SetMemoryRequest:
		s.setTotalRequest(corev1.ResourceMemory, change.Memory.Quantity())
	case explain.SetCPURequest:
		s.setTotalRequest(corev1.ResourceCPU, *resource.NewMilliQuantity(change.MilliCPU, resource.DecimalSI))
	case explain.TolerateTaint:
		toleration := corev1.Toleration{Key: change.TaintKey, Operator: corev1.TolerationOpExists}
		s.pod.Spec.Tolerations = append(s.pod.Spec.Tolerations, toleration)
	case explain.RemovePods:
		s.Pods = slices.DeleteFunc(s.Pods, func(pod corev1.Pod) bool { return slices.Contains(change.PodUIDs, pod.UID) })
	case explain.RaisePriority:
		s.pod.Spec.Priority = change.Priority
	case explain.WaitForBorrowers:
		s.removeUsage(change.PodUIDs)
	case explain.RemoveMemoryBoundPods:
		s.Pods = slices.DeleteFunc(s.Pods, func(pod corev1.Pod) bool {
			return pod.Annotations[v1alpha1.AnnotationMemoryBound] != "" && pod.Annotations[v1alpha1.AnnotationGrant] == ""
		})
	case explain.FreeNodeResources:
		s.addAllocatable(corev1.ResourceCPU, *resource.NewMilliQuantity(change.MilliCPU, resource.DecimalSI))
		s.addAllocatable(corev1.ResourceMemory, change.Memory.Quantity())
	case explain.UncordonNode:
		s.Nodes[0].Spec.Unschedulable = false
		s.removeTaints(corev1.TaintNodeUnschedulable)
	case explain.ResolveNodeCondition:
		s.removeTaints(change.TaintKey)
	default:
		index := slices.IndexFunc(s.Cards, func(card v1alpha1.GPUCard) bool { return card.Name == change.Card })
		applyCardChange(t, change, &s.Cards[index], &s.Policies[index].Spec)
	}
}

func applyCardChange(t *rapid.T, change explain.Change, card *v1alpha1.GPUCard, policy *v1alpha1.GPUPolicySpec) {
	switch change.Kind {
	case explain.UncordonCard:
		card.Spec.Unschedulable = false
	case explain.MakeCardReady:
		setCondition(card, v1alpha1.ConditionReady, metav1.ConditionTrue, "Resolved")
	case explain.UpgradeAgent:
		card.Status.SupportsResize = true
	case explain.ReleaseCard:
		card.Status.Shed = nil
		card.Status.Power.SagWatts = 0
	case explain.WaitForStableClock:
		setCondition(card, v1alpha1.ConditionClockStable, metav1.ConditionTrue, "Resolved")
	case explain.StopUngrantedUse:
		card.Status.Usage.Ungranted = resource.Quantity{}
	case explain.DestroyForeignInstances:
		card.Status.ForeignInstances = nil
	case explain.AllowProfile:
		policy.MIGProfiles = append(policy.MIGProfiles, change.Profile)
	case explain.RaiseMaxTenants:
		policy.MaxTenants = new(int32(change.PodCount))
	case explain.SetPowerBudget:
		policy.PowerBudgetWatts = int32(change.Watts)
	default:
		t.Fatalf("the test cannot apply a change of kind %s", change.Kind)
	}
}

// requireFit schedules the pod, and then checks the result with code that is independent of the scheduler.
func (s *nodeState) requireFit(t *rapid.T) {
	podRequest := parseRequest(t, s.pod)
	cluster := simulate.NewCluster(s.Objects)
	sized := cluster.ComputeEffectiveRequest(s.pod, podRequest)
	allocation := cluster.SchedulePod(s.pod, sized)
	if allocation == nil {
		t.Fatalf("the pod does not fit after the suggestion: %s", cluster.ExplainPod(s.pod, sized, 1).FormatSummary())
	}
	grantsByPod := [][]grant.Grant{allocation.Grants}
	for _, pod := range s.Pods {
		if record, err := grant.ParseRecord(pod.UID, pod.Annotations); err == nil {
			grantsByPod = append(grantsByPod, record.Grants)
		}
	}
	for _, card := range s.Cards {
		fixture.RequireNoError(t, fixture.AuditCard(card.Name, card.Status.Hardware, defaultReservedBytes, grantsByPod))
		isInService := !card.Spec.Unschedulable && meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
		if len(allocation.ListGrantsOnCard(card.Name)) > 0 && !isInService {
			t.Fatalf("card %s is cordoned or not Ready", card.Name)
		}
	}
	s.requireNodeAcceptsPod(t)
}

func (s *nodeState) requireNodeAcceptsPod(t *rapid.T) {
	node := &s.Nodes[0]
	fixture.RequireNoError(t, fixture.CheckValue("spec.unschedulable", node.Spec.Unschedulable, false))
	for _, taint := range node.Spec.Taints {
		isTolerated := slices.ContainsFunc(s.pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
			return toleration.Key == taint.Key
		})
		fixture.RequireNoError(t, fixture.CheckValue("taint "+taint.Key+" is tolerated", isTolerated, true))
	}
	for key, value := range s.pod.Spec.NodeSelector {
		fixture.RequireNoError(t, fixture.CheckValue("node label "+key, node.Labels[key], value))
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		total := podresources.PodRequests(s.pod, podresources.PodResourcesOptions{})[name]
		if total.IsZero() {
			continue
		}
		for index := range s.Pods {
			if s.Pods[index].Spec.NodeName == node.Name {
				total.Add(podresources.PodRequests(&s.Pods[index], podresources.PodResourcesOptions{})[name])
			}
		}
		if allocatable := node.Status.Allocatable[name]; total.Cmp(allocatable) > 0 {
			t.Fatalf("pods request %s of %s, and %s is allocatable", &total, name, &allocatable)
		}
	}
}
