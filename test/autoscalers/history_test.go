//go:build autoscalers

package autoscalers

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/harness"
)

// history records what the final state of a cluster does not show.
type history struct {
	mu sync.Mutex
	// addedNodeNames contains every node that the pool has ever had.
	addedNodeNames sets.Set[string]
	// evictedTenantNames contains the tenants that were evicted, preempted, or deleted because their node was.
	evictedTenantNames sets.Set[string]
}

// recordHistory watches the nodes and pods until the test ends.
func recordHistory(c *harness.Cluster) *history {
	h := &history{addedNodeNames: sets.New[string](), evictedTenantNames: sets.New[string]()}
	informers, err := cache.New(c.AdminConfig, cache.Options{})
	c.RequireNoError(err)
	nodes, err := informers.GetInformer(c.Context(), &corev1.Node{})
	c.RequireNoError(err)
	_, err = nodes.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: h.recordNode})
	c.RequireNoError(err)
	pods, err := informers.GetInformer(c.Context(), &corev1.Pod{})
	c.RequireNoError(err)
	_, err = pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: h.recordPodUpdate})
	c.RequireNoError(err)
	// Start fails only if it is called twice.
	go func() { _ = informers.Start(c.Context()) }()
	c.RequireEqual("the informers have synced", informers.WaitForCacheSync(c.Context()), true)
	return h
}

func (h *history) recordNode(object any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if node := object.(*corev1.Node); node.Spec.ProviderID != "" {
		h.addedNodeNames.Insert(node.Name)
	}
}

func (h *history) recordPodUpdate(_, object any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pod := object.(*corev1.Pod)
	_, disruption := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget)
	if disruption != nil && pod.Annotations[v1alpha1.AnnotationGrant] != "" {
		h.evictedTenantNames.Insert(pod.Name)
	}
}

func (h *history) countAddedNodes() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.addedNodeNames.Len()
}

func (h *history) listEvictedTenants() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return sets.List(h.evictedTenantNames)
}
