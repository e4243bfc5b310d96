// Package cardsync reconciles GPUCards with a node's agent, in both directions. It publishes the agent's cards and pod
// events to the API server, and passes each card's settings and each pod's grant and termination to the agent.
package cardsync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/accesspolicy"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/kube"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpucards,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups=berth.sh,resources=gpucards/status,verbs=patch
// +kubebuilder:rbac:groups=berth.sh,resources=gpupolicies,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// NodeAgent is the part of agent.Agent that a Reconciler uses.
type NodeAgent interface {
	SetSettings(settings map[string]model.Settings)
	LastSettings(cardName string) model.Settings
	UpdateAccessPolicy(decision accesspolicy.Decision)
	SetTerminationCheck(isTerminated func(model.Tenant) bool)
	SetPodSource(source model.PodSource)
	PodTerminating(ctx context.Context, podUID types.UID, deadline time.Time)
	RequestBudgetSync()
	Changed() <-chan struct{}
	BuildReports(expectedCardNames ...string) map[string]agent.CardReport
	DrainEvents() []model.PodEvent
}

// Reconciler reconciles all GPUCards of the node that a request names. It writes a GPUCard only if the card has
// changed.
type Reconciler struct {
	client       client.Client
	writer       kube.CardWriter
	events       events.EventRecorder
	isTerminated func(model.Tenant) bool
	pods         model.PodSource
	// onNodeUpdate and onCardsReported may be nil.
	onNodeUpdate    func(*corev1.Node)
	onCardsReported func(*corev1.Node)
	agents          *agentSet
	deletions       deletionLog
}

// SetAgent makes nodeAgent the agent of the node named nodeName, replacing any earlier one.
func (r *Reconciler) SetAgent(nodeName string, nodeAgent NodeAgent) {
	nodeAgent.SetTerminationCheck(r.isTerminated)
	nodeAgent.SetPodSource(r.pods)
	r.agents.set(nodeName, nodeAgent)
	// A pod event before this point did not wake nodeAgent.
	nodeAgent.RequestBudgetSync()
}

// RemoveAgent stops reconciling the node named nodeName.
func (r *Reconciler) RemoveAgent(nodeName string) {
	r.agents.remove(nodeName)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, r.reconcileNode(ctx, request.Name)
}

func (r *Reconciler) reconcileNode(ctx context.Context, nodeName string) error {
	nodeAgent := r.agents.get(nodeName)
	if nodeAgent == nil {
		return nil
	}
	cards, err := r.listCards(ctx, nodeName)
	if err != nil {
		return err
	}
	var policies v1alpha1.GPUPolicyList
	if err := r.client.List(ctx, &policies, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing GPUPolicies: %w", err)
	}
	cardNames := slices.Collect(maps.Keys(cards))
	deletedCards, isInSync := r.deletions.takeDeleted(nodeName, cardNames)
	if !isInSync {
		return nil
	}

	// The settings are updated even if the Node has been deleted, because it may register again.
	policySet := policy.NewSet(policies.Items)
	settings := map[string]model.Settings{}
	for _, card := range slices.AppendSeq(deletedCards, maps.Values(cards)) {
		settings[card.Name] = computeSettings(card, policySet)
	}
	nodeAgent.SetSettings(settings)

	var node corev1.Node
	if err := r.client.Get(ctx, client.ObjectKey{Name: nodeName}, &node); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("getting Node %s: %w", nodeName, err))
	}
	if r.onNodeUpdate != nil {
		r.onNodeUpdate(&node)
	}
	nodeAgent.UpdateAccessPolicy(accesspolicy.Decide(&node, cards, settings))
	r.recordPodEvents(nodeAgent.DrainEvents())

	reports := nodeAgent.BuildReports(cardNames...)
	if len(reports) > 0 && r.onCardsReported != nil {
		r.onCardsReported(&node)
	}
	var errs []error
	for cardName, report := range reports {
		errs = append(errs, r.publishCard(ctx, cardUpdate{
			node:         &node,
			cardName:     cardName,
			current:      cards[cardName],
			reported:     report.GPUCardStatus,
			lastSettings: nodeAgent.LastSettings(cardName),
		}))
	}
	return errors.Join(errs...)
}

// listCards returns the cached GPUCards of a node by name. They must not be modified.
func (r *Reconciler) listCards(ctx context.Context, nodeName string) (map[string]*v1alpha1.GPUCard, error) {
	var list v1alpha1.GPUCardList
	if err := r.client.List(ctx, &list, kube.MatchNodeName(nodeName), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the GPUCards of node %s: %w", nodeName, err)
	}
	cards := make(map[string]*v1alpha1.GPUCard, len(list.Items))
	for i := range list.Items {
		cards[list.Items[i].Name] = &list.Items[i]
	}
	return cards, nil
}

func (r *Reconciler) recordPodEvents(podEvents []model.PodEvent) {
	for _, event := range podEvents {
		pod := &corev1.Pod{Namespace: event.Pod.Namespace, Name: event.Pod.Name, UID: event.PodUID}
		r.events.Eventf(pod, nil, event.Type, event.Reason, actionEnforce, "%s", event.Message)
	}
}
