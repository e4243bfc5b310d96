// Package kubelet simulates the kubelets and container runtimes of the sandbox's nodes. No image is pulled and no command
// is run. The simulated runtime calls the real agent as an NRI runtime would, and starts processes on simulated cards.
package kubelet

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/model"
)

const (
	podWorkerCount    = 8
	initialRetryDelay = 20 * time.Millisecond
	maxRetryDelay     = 2 * time.Second
)

// Options configure the simulated kubelets.
type Options struct {
	// Nodes holds the initial nodes by name.
	Nodes map[string]NodeOptions
	// CardCache is an existing cache of the GPUCards, so that those of a large fleet are not cached twice.
	CardCache cache.Cache
	// Observer may be nil.
	Observer ContainerObserver
}

// ContainerObserver is notified of the containers that actually run on the nodes.
type ContainerObserver interface {
	// OnContainerStarted is called after the devices of a container have been injected, and before it runs.
	OnContainerStarted(pod *corev1.Pod, containerName, containerID string)
	// OnContainerStopped is called when the processes of a container have exited, before the agent is told.
	OnContainerStopped(containerID string)
	// OnCapChanged is called when a container's cap on a card has changed. capBytes is 0 if the cap was removed.
	OnCapChanged(cardName, containerID string, capBytes int64)
	// OnAllocationDenied is called when a container has failed to raise its total allocation to totalBytes.
	OnAllocationDenied(pod *corev1.Pod, containerName string, totalBytes int64)
	// OnPodTerminated is called when all containers of a pod have terminated and will not be restarted.
	OnPodTerminated(podUID types.UID)
}

// Kubelets simulates the kubelets of all nodes with one pod controller.
type Kubelets struct {
	opts     Options
	client   client.Client
	recorder events.EventRecorder
	clock    clock.PassiveClock
	// podEvents enqueues a pod after the agent has stopped one of its containers, or its node was added or removed.
	podEvents chan event.GenericEvent

	mu           sync.Mutex
	nodes        map[string]*node
	podSandboxes map[types.NamespacedName]*podSandbox
}

// AddToManager adds the simulated kubelets to mgr, and connects the agents to them. The cache of mgr must contain only
// bound pods.
func AddToManager(ctx context.Context, mgr manager.Manager, opts Options) (*Kubelets, error) {
	k := &Kubelets{
		opts:         opts,
		client:       mgr.GetClient(),
		recorder:     mgr.GetEventRecorder("berth-sandbox"),
		clock:        clock.RealClock{},
		nodes:        map[string]*node{},
		podEvents:    make(chan event.GenericEvent),
		podSandboxes: map[types.NamespacedName]*podSandbox{},
	}
	for name, nodeOptions := range opts.Nodes {
		k.startNode(ctx, name, nodeOptions)
	}

	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](initialRetryDelay, maxRetryDelay)
	err := builder.ControllerManagedBy(mgr).
		Named("kubelet").
		For(&corev1.Pod{}).
		WatchesRawSource(source.Channel(k.podEvents, &handler.EnqueueRequestForObject{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: podWorkerCount, RateLimiter: rateLimiter}).
		Complete(reconcile.Func(k.reconcilePod))
	if err != nil {
		return nil, fmt.Errorf("creating the pod controller: %w", err)
	}

	cardSource := source.Kind[client.Object](
		opts.CardCache, &v1alpha1.GPUCard{}, &handler.EnqueueRequestForObject{}, predicate.AnnotationChangedPredicate{})
	err = builder.ControllerManagedBy(mgr).
		Named("hardware").
		WatchesRawSource(cardSource).
		Complete(reconcile.Func(k.reconcileCard))
	if err != nil {
		return nil, fmt.Errorf("creating the hardware controller: %w", err)
	}
	return k, nil
}

// ReplaceAgent connects the agent that replace returns to a node, and passes it the running pods. No container starts on
// the node in the meantime.
func (k *Kubelets) ReplaceAgent(ctx context.Context, nodeName string, replace func() *agent.Agent) {
	n := k.getNode(nodeName)
	n.runtimeMu.Lock()
	defer n.runtimeMu.Unlock()
	k.connectAgent(ctx, n, replace())
}

func (k *Kubelets) connectAgent(ctx context.Context, n *node, newAgent *agent.Agent) {
	n.agent.Store(newAgent)
	runtime := model.Runtime{
		Name:             "simulated",
		InjectsCDI:       true,
		ValidatorEnabled: metav1.ConditionTrue,
		StopContainer:    k.stopContainer,
	}
	newAgent.RuntimeConnected(ctx, runtime, k.listRunningPods(n))
}

func (k *Kubelets) listRunningPods(n *node) []model.RunningPod {
	k.mu.Lock()
	defer k.mu.Unlock()
	var pods []model.RunningPod
	for _, sandbox := range k.podSandboxes {
		if sandbox.node == n {
			pods = append(pods, sandbox.toRunningPod())
		}
	}
	return pods
}

// WaitForContainerStarts blocks until the container starts that are in progress on a node have finished.
func (k *Kubelets) WaitForContainerStarts(nodeName string) {
	// Each start holds the read lock, so acquiring the write lock waits for all of them.
	n := k.getNode(nodeName)
	n.runtimeMu.Lock()
	defer n.runtimeMu.Unlock()
}

// stopContainer simulates the StopContainer call of CRI. containerID has the format <namespace>/<pod>/<UUID>.
func (k *Kubelets) stopContainer(ctx context.Context, containerID string, _ time.Duration) error {
	parts := strings.Split(containerID, "/")
	pod := &corev1.Pod{Namespace: parts[0], Name: parts[1]}
	if sandbox := k.getPodSandbox(client.ObjectKeyFromObject(pod)); sandbox != nil {
		sandbox.killContainer(containerID)
	}
	k.enqueuePod(ctx, pod)
	return nil
}

func (k *Kubelets) enqueuePod(ctx context.Context, pod *corev1.Pod) {
	select {
	case k.podEvents <- event.GenericEvent{Object: pod}:
	case <-ctx.Done():
	}
}

// getPodSandbox returns nil if no pod runs under key.
func (k *Kubelets) getPodSandbox(key types.NamespacedName) *podSandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.podSandboxes[key]
}

func (k *Kubelets) setPodSandbox(key types.NamespacedName, sandbox *podSandbox) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.podSandboxes[key] = sandbox
}

func (k *Kubelets) deletePodSandbox(key types.NamespacedName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.podSandboxes, key)
}
