package kubelet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/device/simulated"
)

// NodeOptions describe one simulated node.
type NodeOptions struct {
	// Agent is the initial agent of the node.
	Agent *agent.Agent
	// Cards holds the node's cards by the name of their GPUCard.
	Cards map[string]*simulated.Card
	// InitialAllocatable applies while the Node object does not exist.
	InitialAllocatable corev1.ResourceList
	// DefaultCardName is the card that a pod without a grant uses, as if a device plugin had assigned it. The name is
	// empty if the node has no cards.
	DefaultCardName string
}

// node is the state of one simulated node.
type node struct {
	options NodeOptions
	// runtimeMu is held for reading while the runtime starts or stops a pod, and for writing while the agent is replaced.
	runtimeMu  sync.RWMutex
	agent      atomic.Pointer[agent.Agent]
	admissions admissionCache
}

// AddNode starts the kubelet of another node. It also runs the pods that are already bound to the node.
func (k *Kubelets) AddNode(ctx context.Context, nodeName string, options NodeOptions) error {
	k.startNode(ctx, nodeName, options)
	return k.enqueuePodsOnNode(ctx, nodeName)
}

// RemoveNode stops the kubelet and the containers of a node. As after the loss of a machine, the node's pods keep their
// status until kube-controller-manager deletes them.
func (k *Kubelets) RemoveNode(ctx context.Context, nodeName string) error {
	k.mu.Lock()
	delete(k.nodes, nodeName)
	k.mu.Unlock()
	return k.enqueuePodsOnNode(ctx, nodeName)
}

func (k *Kubelets) startNode(ctx context.Context, nodeName string, options NodeOptions) {
	n := &node{options: options, admissions: admissionCache{byPod: map[types.NamespacedName]admission{}}}
	k.connectAgent(ctx, n, options.Agent)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.nodes[nodeName] = n
}

// getNode returns nil if the node is not simulated.
func (k *Kubelets) getNode(nodeName string) *node {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.nodes[nodeName]
}

func (k *Kubelets) enqueuePodsOnNode(ctx context.Context, nodeName string) error {
	var pods corev1.PodList
	if err := k.client.List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", nodeName, err)
	}
	for index := range pods.Items {
		if pod := &pods.Items[index]; pod.Spec.NodeName == nodeName {
			k.enqueuePod(ctx, pod)
		}
	}
	return nil
}
