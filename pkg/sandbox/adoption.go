package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/offline/fleet"
)

// AnnotationCards on a Node that is not in the fleet makes the sandbox simulate the node. The value lists its cards as
// in a fleet file. A Node without the annotation may belong to a real kubelet, and is left alone.
const AnnotationCards = "sandbox.berth.sh/cards"

// nodeCachePollPeriod is the interval at which the cache is checked for a write to a Node.
const nodeCachePollPeriod = 10 * time.Millisecond

// nodeAdopter runs an agent and a kubelet for each Node that has AnnotationCards, until the Node is deleted.
type nodeAdopter struct {
	sandbox  *Sandbox
	client   client.Client
	recorder events.EventRecorder
	// adoptedUIDs maps the name of each adopted Node to its UID. There is one worker, so the map has no lock.
	adoptedUIDs map[string]types.UID
}

func (s *Sandbox) addNodeAdopter(mgr manager.Manager) error {
	adopter := &nodeAdopter{
		sandbox:     s,
		client:      mgr.GetClient(),
		recorder:    mgr.GetEventRecorder("berth-sandbox"),
		adoptedUIDs: map[string]types.UID{},
	}
	return builder.ControllerManagedBy(mgr).Named("adoption").For(&corev1.Node{}).Complete(adopter)
}

// Reconcile implements reconcile.Reconciler.
func (a *nodeAdopter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var object corev1.Node
	if err := a.client.Get(ctx, request.NamespacedName, &object); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	// The UID is empty if the Node was deleted, and differs if it was created again.
	if uid, isAdopted := a.adoptedUIDs[request.Name]; isAdopted && uid != object.UID {
		if err := a.stopNode(ctx, request.Name); err != nil {
			return reconcile.Result{}, err
		}
	}

	cardsYAML, hasAnnotation := object.Annotations[AnnotationCards]
	if !hasAnnotation || a.sandbox.getAgentRunner(object.Name) != nil {
		return reconcile.Result{}, nil
	}
	node, err := fleet.NewNodeWithCards(object.Name, cardsYAML)
	if err != nil {
		a.recorder.Eventf(&object, nil, corev1.EventTypeWarning, "InvalidAnnotation", "Simulate", "%s: %s", AnnotationCards, err)
		return reconcile.Result{}, nil
	}
	if err := a.registerNode(ctx, &object, node.ToNodeObject()); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, a.startNode(ctx, &object, node)
}

// registerNode makes object Ready, and adds the labels and resources of defaults that it lacks, as a kubelet does for a
// Node that exists already.
func (a *nodeAdopter) registerNode(ctx context.Context, object, defaults *corev1.Node) error {
	patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
	oldVersion := object.ResourceVersion
	maps.Copy(defaults.Labels, object.Labels)
	object.Labels = defaults.Labels

	allocatable := defaults.Status.Allocatable
	maps.Copy(allocatable, object.Status.Capacity)
	maps.Copy(allocatable, object.Status.Allocatable)
	object.Status.Allocatable = allocatable
	object.Status.Capacity = allocatable

	ready := defaults.Status.Conditions[0]
	ready.LastHeartbeatTime = metav1.Now()
	ready.LastTransitionTime = ready.LastHeartbeatTime
	isReadyCondition := func(condition corev1.NodeCondition) bool { return condition.Type == corev1.NodeReady }
	object.Status.Conditions = append(slices.DeleteFunc(object.Status.Conditions, isReadyCondition), ready)

	// The status subresource of a Node also accepts changes to its labels.
	if err := a.client.Status().Patch(ctx, object, patch); err != nil {
		return fmt.Errorf("updating the status of node %s: %w", object.Name, err)
	}
	if object.ResourceVersion == oldVersion {
		return nil
	}
	// The kubelet reads the same cache, and would reject a bound pod while the Node there has no allocatable resources.
	return a.waitForCachedUpdate(ctx, object.Name, oldVersion)
}

// waitForCachedUpdate waits until the cached Node no longer has the resourceVersion oldVersion.
func (a *nodeAdopter) waitForCachedUpdate(ctx context.Context, nodeName, oldVersion string) error {
	return wait.PollUntilContextCancel(ctx, nodeCachePollPeriod, true, func(ctx context.Context) (bool, error) {
		var cached corev1.Node
		err := a.client.Get(ctx, client.ObjectKey{Name: nodeName}, &cached)
		return cached.ResourceVersion != oldVersion, err
	})
}

func (a *nodeAdopter) startNode(ctx context.Context, object *corev1.Node, node fleet.Node) error {
	// The context of a reconcile is canceled only when the manager stops, so it can bound the agent's lifetime.
	options, err := a.sandbox.startNodeAgent(ctx, node)
	if err != nil {
		return err
	}
	a.adoptedUIDs[node.Name] = object.UID
	if len(node.Cards) > 0 {
		a.sandbox.StartHeartbeat(ctx, object)
	}
	a.sandbox.cardSync.SetAgent(node.Name, options.Agent)
	return a.sandbox.kubelets.AddNode(ctx, node.Name, options)
}

// stopNode stops the simulation of a deleted Node. The garbage collector deletes its GPUCards and its Lease.
func (a *nodeAdopter) stopNode(ctx context.Context, nodeName string) error {
	if err := a.sandbox.kubelets.RemoveNode(ctx, nodeName); err != nil {
		return err
	}
	a.sandbox.stopNodeAgent(nodeName)
	delete(a.adoptedUIDs, nodeName)
	return nil
}
