package simulate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// EveryNode is the value of Workload.Replicas for one replica on each node that the pod may use.
const EveryNode = -1

// Workload is a number of identical pods from a manifest.
type Workload struct {
	// Name is in kubectl's format, such as deployment/llm.
	Name string
	// Pod is the template of the replicas.
	Pod *corev1.Pod
	// Replicas is EveryNode for a DaemonSet.
	Replicas int
	// Notes say what the manifest has that Pod and Replicas do not model.
	Notes []string
	// AdmissionErr is set if the API server would reject the pods.
	AdmissionErr error
}

// Plan says where the workloads of a Simulation would run.
type Plan struct {
	Workloads []WorkloadResult `json:"workloads"`
	// Capacity describes the cards after all workloads are placed.
	Capacity CapacitySummary `json:"room"`
	// HasPreemptionCandidates is true if an unschedulable pod outranks a preemptible tenant. The plan preempts no pod.
	HasPreemptionCandidates bool `json:"hasPreemptionCandidates,omitempty"`
}

// The values of WorkloadResult.ReasonCode that do not come from a card.
const (
	reasonInvalidRequest explain.ReasonCode = "InvalidRequest"
	reasonInvalidPod     explain.ReasonCode = "InvalidPod"
	reasonQuotaExceeded  explain.ReasonCode = "QuotaExceeded"
	reasonNoNodeFits     explain.ReasonCode = "NoNodeFits"
	reasonVendorRequest  explain.ReasonCode = "WithVendorRequest"
)

// WorkloadResult says where the pods of one workload would run.
type WorkloadResult struct {
	Namespace          string         `json:"namespace"`
	Name               string         `json:"name"`
	Placements         []PodPlacement `json:"placed"`
	UnschedulableCount int            `json:"refused"`
	// ReasonCode identifies the cause of Reason: the code of the closest card, InvalidRequest, InvalidPod,
	// WithVendorRequest, QuotaExceeded, NoNodeFits or NoCards.
	ReasonCode explain.ReasonCode `json:"reasonCode,omitempty"`
	// ShortfallBytes is the memory that the closest card lacks, if that is the cause.
	ShortfallBytes size.Bytes `json:"shortfallBytes,omitempty"`
	// Reason explains the first unschedulable pod.
	Reason string   `json:"reason,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// PodPlacement is the node and the grants of one pod.
type PodPlacement struct {
	Node   string        `json:"node"`
	Grants []grant.Grant `json:"grants,omitempty"`
}

func newPodPlacement(allocation *state.PodAllocation) PodPlacement {
	return PodPlacement{Node: allocation.NodeName, Grants: allocation.Grants}
}

// String returns the first grant and the number of others, or the node name if the pod has no grant.
func (p PodPlacement) String() string {
	if len(p.Grants) == 0 {
		return p.Node
	}
	first := fmt.Sprintf("%s (%s)", p.Grants[0].Card, display.FormatGrant(&p.Grants[0]))
	if len(p.Grants) == 1 {
		return first
	}
	return fmt.Sprintf("%s and %d more", first, len(p.Grants)-1)
}

// Simulation is a Plan with the state that it leaves behind.
type Simulation struct {
	Plan    Plan
	Cluster *Cluster
	// Objects lacks the pods that the workloads replace.
	Objects Objects
	// Unplaced has the valid workloads with replicas that did not fit, except DaemonSets.
	Unplaced []UnplacedReplicas
}

// UnplacedReplicas is the pods of a workload that would be pending.
type UnplacedReplicas struct {
	// Name is that of the Workload.
	Name     string
	Template *corev1.Pod
	Count    int
}

// AdmitReplica reports whether the ResourceQuotas let the API server create one more pod from template, and if so
// counts that pod against them.
func (s *Simulation) AdmitReplica(template *corev1.Pod) bool {
	if s.Cluster.quotaAccount.Check(template) != nil {
		return false
	}
	s.Cluster.quotaAccount.Add(template)
	return true
}

// NewSimulation places workloads in the cluster of objects: by descending priority, then those that replace running
// pods, and then in the given order. An existing pod of a workload stays where it is if its request is unchanged, and
// is replaced otherwise.
func NewSimulation(objects Objects, workloads []Workload) *Simulation {
	existingByKey, remainingPods := matchExistingPods(objects.Pods, workloads)
	objects.Pods = remainingPods
	cluster := NewCluster(objects)
	cluster.quotaAccount = quota.NewAccount(objects.ResourceQuotas, objects.Pods)

	// The slice is never nil, so that JSON output has an empty array.
	plan := Plan{Workloads: []WorkloadResult{}}
	var requests []plannedRequest
	var unplaced []UnplacedReplicas
	advertisedResources := rewrite.ListAdvertisedResources(objects.Nodes...)
	for _, planned := range sortWorkloads(workloads, existingByKey) {
		existing := existingByKey[workload.GetKey(planned.Pod)]
		result := WorkloadResult{
			Namespace: planned.Pod.Namespace,
			Name:      planned.Name,
			// The slice is never nil, so that JSON output has an empty array.
			Placements: append([]PodPlacement{}, existing.kept...),
			Notes:      slices.Concat(planned.Notes, listCaveats(planned.Pod), existing.listNotes()),
		}
		declared, err := parseTemplateRequest(planned.Pod)
		if err != nil || planned.AdmissionErr != nil {
			result.recordInvalidPod(planned, err)
			plan.Workloads = append(plan.Workloads, result)
			continue
		}
		if unserved := rewrite.ListUnservedResources(planned.Pod, advertisedResources); len(unserved) > 0 {
			result.Notes = planned.Notes
			result.rejectReplicas(planned, reasonVendorRequest,
				fmt.Sprintf("The pod requests %s, which no node advertises.", display.FormatList(unserved)))
			plan.Workloads = append(plan.Workloads, result)
			continue
		}

		sized := cluster.ComputeEffectiveRequest(planned.Pod, declared)
		result.Notes = append(result.Notes, cluster.DescribeSizing(planned.Pod, declared, sized)...)
		template := admitTemplate(planned.Pod, sized)
		if planned.Replicas == EveryNode {
			cluster.placeOnEveryNode(template, sized, &result)
		} else {
			cluster.placeReplicas(template, sized, planned.Replicas, &result)
		}
		plan.Workloads = append(plan.Workloads, result)
		if planned.Replicas != EveryNode && result.UnschedulableCount > 0 {
			unplaced = append(unplaced, UnplacedReplicas{Name: planned.Name, Template: template, Count: result.UnschedulableCount})
		}
		if sized.CardRequestCount() > 0 {
			requests = append(requests, plannedRequest{request: sized, filters: fit.NewNodeFilters(template, sized)})
		}
	}
	for i := range plan.Workloads {
		result := &plan.Workloads[i]
		result.Notes = append(result.Notes, cluster.listBurstNotes(result.Placements)...)
	}
	plan.HasPreemptionCandidates = slices.ContainsFunc(unplaced, cluster.outranksPreemptibleTenant)
	plan.Capacity = cluster.summarizeCapacity(requests)
	return &Simulation{Plan: plan, Cluster: cluster, Objects: objects, Unplaced: unplaced}
}

func (c *Cluster) outranksPreemptibleTenant(replicas UnplacedReplicas) bool {
	preemptor := c.state.BuildBasePendingPod(replicas.Template)
	return slices.ContainsFunc(c.state.Nodes(), func(node *state.NodeSnapshot) bool {
		return slices.ContainsFunc(node.Allocations, preemptor.CanPreempt)
	})
}

// recordInvalidPod marks all replicas of planned as unschedulable, because of requestErr or else of its AdmissionErr.
func (r *WorkloadResult) recordInvalidPod(planned Workload, requestErr error) {
	if requestErr != nil {
		r.rejectReplicas(planned, reasonInvalidRequest, "Invalid GPU request: "+requestErr.Error())
	} else {
		r.rejectReplicas(planned, reasonInvalidPod, "Invalid pod: "+planned.AdmissionErr.Error())
	}
}

// rejectReplicas marks all replicas of planned as unschedulable. A workload for every node counts as one replica.
func (r *WorkloadResult) rejectReplicas(planned Workload, code explain.ReasonCode, reason string) {
	r.UnschedulableCount = planned.Replicas
	if planned.Replicas == EveryNode {
		r.UnschedulableCount = 1
	}
	r.ReasonCode = code
	r.Reason = reason
}

// sortWorkloads returns a copy of workloads in the order in which they are placed.
func sortWorkloads(workloads []Workload, existingByKey map[string]*existingPods) []Workload {
	// At equal priority, a workload that replaces running pods is placed first.
	getRank := func(planned Workload) int {
		if existingByKey[workload.GetKey(planned.Pod)].replacedCount > 0 {
			return 0
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(workloads), func(a, b Workload) int {
		return cmp.Or(
			cmp.Compare(schedulinghelpers.PodPriority(b.Pod), schedulinghelpers.PodPriority(a.Pod)),
			cmp.Compare(getRank(a), getRank(b)),
		)
	})
}

// placeOnEveryNode places a replica on each eligible node that result has none on yet.
func (c *Cluster) placeOnEveryNode(template *corev1.Pod, podRequest *request.Request, result *WorkloadResult) {
	nodesWithReplica := sets.New[string]()
	for _, placement := range result.Placements {
		nodesWithReplica.Insert(placement.Node)
	}
	for _, node := range c.listNodesByName() {
		// The DaemonSet controller creates a pod even on a node that is too small for it.
		if !nodesWithReplica.Has(node.Name) && fit.PassesNodeFilters(template, node) {
			c.placeReplica(template, podRequest, node.Name, result)
		}
	}
}

// placeReplicas places replicas until result has replicaCount. After one replica is unschedulable, so are the rest.
func (c *Cluster) placeReplicas(template *corev1.Pod, podRequest *request.Request, replicaCount int, result *WorkloadResult) {
	for len(result.Placements) < replicaCount && result.UnschedulableCount == 0 {
		c.placeReplica(template, podRequest, template.Spec.NodeName, result)
	}
	result.UnschedulableCount = replicaCount - len(result.Placements)
}

// placeReplica schedules one replica and records the outcome in result. An empty nodeName allows any node.
func (c *Cluster) placeReplica(template *corev1.Pod, podRequest *request.Request, nodeName string, result *WorkloadResult) {
	if err := c.quotaAccount.Check(template); err != nil {
		result.UnschedulableCount++
		result.ReasonCode = cmp.Or(result.ReasonCode, reasonQuotaExceeded)
		result.Reason = cmp.Or(result.Reason, err.Error()+".")
		return
	}
	// The quota is applied for each replica, because the earlier replicas have used some of it.
	podRequest = c.state.ApplyQuota(template, podRequest.WithQuota(nil))
	var allocation *state.PodAllocation
	if nodeName == "" {
		allocation = c.SchedulePod(template, podRequest)
	} else {
		allocation = c.schedulePodOnNode(template, podRequest, nodeName)
	}
	if allocation != nil {
		c.quotaAccount.Add(template)
		result.Placements = append(result.Placements, newPodPlacement(allocation))
		for _, warning := range explain.DescribeCUDAImages(c.state.Node(allocation.NodeName), template, allocation.Grants) {
			if !slices.Contains(result.Notes, warning) {
				result.Notes = append(result.Notes, warning)
			}
		}
		return
	}
	result.UnschedulableCount++
	if result.UnschedulableCount == 1 {
		c.recordRejection(template, podRequest, nodeName, result)
	}
}

// recordRejection records in result why pod does not fit the named node, or for an empty nodeName any node.
func (c *Cluster) recordRejection(pod *corev1.Pod, podRequest *request.Request, nodeName string, result *WorkloadResult) {
	if podRequest.CardRequestCount() == 0 {
		result.ReasonCode = reasonNoNodeFits
		result.Reason = "No node that matches the pod's selectors and tolerations has enough free CPU and memory."
		return
	}
	result.ReasonCode = explain.CodeNoCards
	if nodeName != "" && len(c.state.Node(nodeName).Cards) == 0 {
		result.Reason = fmt.Sprintf("Node %s has no cards.", nodeName)
		return
	}
	explainer := c.newExplainer(pod, podRequest, 1)
	if nodeName != "" {
		explainer.Nodes = []*state.NodeSnapshot{c.state.Node(nodeName)}
	}
	report := explainer.Explain()
	result.Reason = report.FormatSummary()
	if len(report.Cards) > 0 {
		result.ReasonCode = report.Cards[0].Reason
		result.ShortfallBytes = report.Cards[0].ShortfallBytes
	}
}
