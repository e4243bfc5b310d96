package cardsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

const (
	// componentName is the field manager of the agent's GPUCard fields, and the reporting controller of its events. It
	// must not change: fields that belong to an earlier field manager would never be removed.
	componentName = "berth-agent"
	// controllerName is a label value in controller-runtime's metrics.
	controllerName          = "inventory"
	maxConcurrentReconciles = 8
)

// Options configure a Reconciler.
type Options struct {
	// Agents is keyed by node name. Only the sandbox has more than one agent.
	Agents map[string]*agent.Agent
	// OnNodeUpdate, if not nil, is called with an agent's Node whenever the Node may have changed.
	OnNodeUpdate func(*corev1.Node)
	// OnCardsReported, if not nil, is called after OnNodeUpdate if the Node has a card or a GPUCard.
	OnCardsReported func(*corev1.Node)
}

// AddToManager adds a Reconciler for opts.Agents to mgr. The agents are watched until ctx ends.
func AddToManager(ctx context.Context, mgr manager.Manager, opts Options) (*Reconciler, error) {
	podInformer, err := getPodInformer(ctx, mgr)
	if err != nil {
		return nil, err
	}
	agents := newAgentSet(ctx.Done())
	if err := watchPodTerminations(ctx, podInformer, agents); err != nil {
		return nil, err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.GPUCard{}, v1alpha1.FieldNodeName, kube.IndexByNodeName); err != nil {
		return nil, fmt.Errorf("indexing GPUCards by node: %w", err)
	}
	pods, err := newPodSource(podInformer)
	if err != nil {
		return nil, err
	}
	r := &Reconciler{
		client: mgr.GetClient(),
		writer: kube.CardWriter{Client: mgr.GetClient(), FieldManager: componentName},
		events: mgr.GetEventRecorder(componentName),
		isTerminated: func(tenant model.Tenant) bool {
			return podInformer.HasSynced() && isPodTerminated(podInformer.GetStore(), tenant)
		},
		pods:            pods,
		onNodeUpdate:    opts.OnNodeUpdate,
		onCardsReported: opts.OnCardsReported,
		agents:          agents,
	}
	for nodeName, nodeAgent := range opts.Agents {
		r.SetAgent(nodeName, nodeAgent)
	}

	enqueueAllNodes := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		var requests []reconcile.Request
		for _, nodeName := range agents.listNodeNames() {
			requests = append(requests, reconcile.Request{Name: nodeName})
		}
		return requests
	})
	err = builder.ControllerManagedBy(mgr).
		Named(controllerName).
		WithOptions(controller.Options{MaxConcurrentReconciles: maxConcurrentReconciles}).
		For(&corev1.Node{}).
		// The controller waits for this watch to sync, so an agent never gets its settings before the newest grants.
		Watches(&corev1.Pod{}, eventhandler.New(r.handlePodEvent)).
		Watches(&v1alpha1.GPUCard{}, eventhandler.New(r.handleCardEvent)).
		Watches(&v1alpha1.GPUPolicy{}, enqueueAllNodes, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(source.Channel(r.agents.changedNodes, handler.TypedEnqueueRequestsFromMapFunc(mapNodeNameToRequests))).
		Complete(r)
	if err != nil {
		return nil, fmt.Errorf("building the GPUCard controller: %w", err)
	}
	return r, nil
}

// getPodInformer returns the informer whose store isPodTerminated reads. Unlike the client, the store never blocks.
func getPodInformer(ctx context.Context, mgr manager.Manager) (toolscache.SharedIndexInformer, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return nil, fmt.Errorf("getting the pod informer: %w", err)
	}
	sharedInformer, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, errors.New("the pod cache must not be split by namespace")
	}
	return sharedInformer, nil
}

// isPodTerminated reports whether the pod of tenant is deleted, replaced, terminating or finished according to pods.
func isPodTerminated(pods toolscache.Store, tenant model.Tenant) bool {
	pod := findPod(pods, types.NamespacedName{Namespace: tenant.Namespace, Name: tenant.Name}, tenant.Record.PodUID)
	return pod == nil || isTerminated(pod)
}

func (r *Reconciler) handleCardEvent(oldCard, newCard *v1alpha1.GPUCard, queue eventhandler.Queue) {
	r.deletions.recordEvent(oldCard, newCard)
	queue.Add(reconcile.Request{Name: cmp.Or(newCard, oldCard).Spec.NodeName})
}

func mapNodeNameToRequests(_ context.Context, nodeName string) []reconcile.Request {
	return []reconcile.Request{{Name: nodeName}}
}
