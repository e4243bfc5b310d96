package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Usage is the budget and the measured usage of one container, or of one process outside any pod, on one card.
type Usage struct {
	v1alpha1.ContainerUsage `json:",inline"`
	// MeasuredVRAM and MeasuredPeak replace the embedded vram and peak in JSON, so that unmeasured values are omitted.
	MeasuredVRAM *resource.Quantity `json:"vram,omitempty"`
	MeasuredPeak *resource.Quantity `json:"peak,omitempty"`

	Node   string            `json:"node"`
	Card   string            `json:"card"`
	Budget resource.Quantity `json:"budget,omitzero"`
	// IsInit is true for an init container that exits before the pod's other containers start.
	IsInit bool `json:"init,omitempty"`
	// BurstLimit is set for a burstable container, whose Budget is its guaranteed minimum. Cap is its current cap, if
	// the agent has reported one.
	BurstLimit *resource.Quantity `json:"burstLimit,omitempty"`
	Cap        *resource.Quantity `json:"cap,omitempty"`
	// Resize is set while a resize of the container is not complete.
	Resize *Resize `json:"resize,omitempty"`
	// ObservedAt is nil if the usage is not measured.
	ObservedAt *metav1.Time `json:"observedAt,omitempty"`
	// IdleSince is set if the container has a grant and has had no load for five minutes or more. It is not set for an
	// init container that uses no VRAM, which has usually exited.
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
	// DeclaredWatts is the part of the container's berth.sh/watts that applies to this card.
	DeclaredWatts int32 `json:"declaredWatts,omitempty"`
	// PodBudget is the VRAM that the pod is guaranteed on this card. It is less than the sum of its containers' budgets if
	// some of them run one after another.
	PodBudget size.Bytes `json:"-"`
}

// markMeasured records that the embedded ContainerUsage was measured at observedAt. idle lists the idle containers of the card.
func (u *Usage) markMeasured(observedAt *metav1.Time, idle []v1alpha1.IdleContainer) {
	peak := max(size.FromQuantity(&u.Peak), size.FromQuantity(&u.VRAM))
	u.ObservedAt = observedAt
	u.MeasuredVRAM = new(u.VRAM)
	u.MeasuredPeak = new(peak.Quantity())
	if u.IsInit && u.VRAM.IsZero() {
		return
	}
	if container := accounting.FindIdleContainer(idle, u.PodUID, u.Container); container != nil {
		u.IdleSince = &container.Since
	}
}

// ReadUsage returns the containers and processes on the selected cards. It sets the Resize of those whose pods are in
// resizeNamespace, or in any namespace if that is empty, unless the user may not list those pods.
func (r *Reader) ReadUsage(ctx context.Context, query CardQuery, resizeNamespace string) ([]Usage, error) {
	nodeNames, err := r.resolveNodeNames(ctx, query.Names)
	if err != nil {
		return nil, err
	}
	var cards []v1alpha1.GPUCard
	var pods []corev1.Pod
	var group errgroup.Group
	group.Go(func() (err error) {
		cards, err = r.listCards(ctx, nodeNames)
		return err
	})
	group.Go(func() (err error) {
		client := r.clients.Kubernetes.CoreV1().Pods(resizeNamespace)
		selectors := newFieldSelectors(v1alpha1.FieldNodeName, nodeNames)
		pods, err = r.listWatchable[corev1.Pod](ctx, "pods", resizeNamespace, client, selectors...)
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var usages []Usage
	knownNames := sets.New[string]()
	for index := range cards {
		card := &cards[index]
		knownNames.Insert(card.Name, card.Spec.NodeName)
		if query.matchesCard(card.Spec.NodeName, card.Name, labels.Set(card.Labels)) {
			usages = append(usages, listCardUsage(card)...)
		}
	}
	if err := query.checkNames(knownNames); err != nil {
		return nil, err
	}
	addResizes(usages, pods)
	return usages, nil
}

// ReadNamespaceUsage returns the grants of one namespace's pods on the named nodes or cards, with the measurements that
// the controller has copied to the namespace. It serves users who can read their namespace but not GPUCards, which name
// the pods of all namespaces. If they cannot read that copy either, the result has no measurements.
func (r *Reader) ReadNamespaceUsage(ctx context.Context, namespace string, names []string) ([]Usage, error) {
	pods, err := r.listPodsInNamespace(ctx, namespace)
	if err != nil {
		return nil, err
	}
	namespaceUsages, err := r.listNamespaceUsages(ctx, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	usageByTenant := indexTenantUsage(namespaceUsages)
	query := CardQuery{Names: names}
	var usages []Usage
	for index := range pods {
		usages = append(usages, listPodUsage(&pods[index], usageByTenant)...)
	}
	return slices.DeleteFunc(usages, func(usage Usage) bool { return !query.matchesName(usage.Node) && !query.matchesName(usage.Card) }), nil
}

// listPodUsage returns one usage for each container of pod and each card on which it has a grant.
func listPodUsage(pod *corev1.Pod, usageByTenant map[tenantKey]v1alpha1.TenantUsage) []Usage {
	allocation := state.ParseBoundAllocation(pod)
	if allocation == nil {
		return nil
	}
	var usages []Usage
	for _, cardGrant := range allocation.Grants {
		// A container has several grants on one card if it has several MIG instances.
		index := slices.IndexFunc(usages, func(usage Usage) bool { return usage.Container == cardGrant.Container && usage.Card == cardGrant.Card })
		if index < 0 {
			index = len(usages)
			usages = append(usages, newContainerUsage(pod, &cardGrant, usageByTenant[tenantKey{podUID: pod.UID, card: cardGrant.Card}]))
		}
		usages[index].Budget.Add(cardGrant.VRAM.Quantity())
		usages[index].DeclaredWatts += int32(cardGrant.Watts)
		card := &state.Card{Name: cardGrant.Card}
		usages[index].PodBudget = card.ComputeFootprint(allocation.ListGrantsOnCard(card.Name)).VRAM
	}
	return usages
}

// newContainerUsage returns the usage of the container of cardGrant, without its budget. tenant may be the zero value.
func newContainerUsage(pod *corev1.Pod, cardGrant *grant.Grant, tenant v1alpha1.TenantUsage) Usage {
	usage := Usage{
		Namespace: pod.Namespace,
		Pod:       pod.Name,
		PodUID:    pod.UID,
		Container: cardGrant.Container,
		Node:      pod.Spec.NodeName,
		Card:      cardGrant.Card,
		IsInit:    cardGrant.Role == grant.RoleInit,
		Resize:    findContainerResize(pod, cardGrant.Container),
	}
	if cardGrant.IsBurstable() {
		usage.BurstLimit = new(cardGrant.BurstLimit.Quantity())
	}
	if tenant.ObservedAt == nil {
		return usage
	}
	for _, measured := range tenant.Containers {
		if measured.Container == cardGrant.Container {
			usage.ContainerUsage = measured
		}
	}
	usage.markMeasured(tenant.ObservedAt, tenant.Idle)
	return usage
}

// listCardUsage returns a card's containers, sorted by name, followed by its processes that are in no pod.
func listCardUsage(card *v1alpha1.GPUCard) []Usage {
	var measured *v1alpha1.Usage
	if recommender.HasCurrentUsage(&card.Status) {
		measured = card.Status.Usage
	}
	usages := listContainerUsage(card, measured)
	if measured != nil {
		for _, process := range measured.Processes {
			usages = append(usages, Usage{
				Container: fmt.Sprintf("%s (pid %d)", process.Command, process.PID),
				VRAM:      process.VRAM,
				Ungranted: true,
			})
		}
	}
	for index := range usages {
		usage := &usages[index]
		usage.Node = card.Spec.NodeName
		usage.Card = card.Name
		if measured != nil {
			usage.markMeasured(&measured.ObservedAt, measured.Idle)
		}
	}
	return usages
}

type containerKey struct {
	podUID    types.UID
	container string
}

// listContainerUsage joins a card's grants with cardUsage, which may be nil. It omits containers with no grant and no usage.
func listContainerUsage(card *v1alpha1.GPUCard, cardUsage *v1alpha1.Usage) []Usage {
	usageByContainer := map[containerKey]Usage{}
	for _, tenant := range card.Status.Tenants {
		for _, container := range tenant.Containers {
			key := containerKey{podUID: tenant.UID, container: container.Name}
			usage := usageByContainer[key]
			usage.Namespace = tenant.Namespace
			usage.Pod = tenant.Name
			usage.PodUID = tenant.UID
			usage.Container = container.Name
			usage.IsInit = container.Init
			usage.Budget.Add(container.VRAM)
			usage.PodBudget = size.FromQuantity(&tenant.Budget)
			usage.DeclaredWatts += container.Watts
			usage.BurstLimit = container.BurstLimit
			usage.Cap = findCurrentCap(card, tenant.UID, container.Name)
			usageByContainer[key] = usage
		}
	}
	if cardUsage != nil {
		for _, measured := range cardUsage.Containers {
			key := containerKey{podUID: measured.PodUID, container: measured.Container}
			usage, hasGrant := usageByContainer[key]
			if hasGrant || !measured.VRAM.IsZero() {
				usage.ContainerUsage = measured
				usageByContainer[key] = usage
			}
		}
	}
	return slices.SortedFunc(maps.Values(usageByContainer), func(a, b Usage) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container))
	})
}
