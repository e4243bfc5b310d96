// Package nodeprotection annotates the nodes that a node autoscaler would wrongly consider unneeded.
//
// An autoscaler keeps a node with an ordinary tenant, because no node in its simulation has the tenant's berth.sh
// resources. It does not see reservations, which only the scheduler knows.
package nodeprotection

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The admission policy berth-scheduler-nodes limits this permission to the protection annotations.
//
// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch

const (
	// syncPeriod is far shorter than the 15 s for which Karpenter validates a removal, and than Cluster Autoscaler's
	// default of 10 minutes.
	syncPeriod     = time.Second
	requestTimeout = 15 * time.Second
)

// Protector keeps the protection annotations of the nodes current.
type Protector struct {
	Client corev1client.NodeInterface
	Nodes  corelisters.NodeLister
	// ListSnapshots returns the allocation state of every node.
	ListSnapshots func() []*state.NodeSnapshot
}

// Run syncs the nodes until ctx is canceled. Call it once the reservations are restored.
func (p *Protector) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, p.syncNodes, syncPeriod)
}

func (p *Protector) syncNodes(ctx context.Context) {
	var lastErr error
	for _, snapshot := range p.ListSnapshots() {
		// The object in a snapshot is not updated for a change of its annotations.
		node, err := p.Nodes.Get(snapshot.Name)
		if err != nil {
			continue
		}
		switch {
		case needsProtection(node, snapshot.Allocations):
			err = p.patchAnnotations(ctx, node, autoscaler.AddProtection(node.Annotations))
		case metav1.HasAnnotation(node.ObjectMeta, v1alpha1.AnnotationProtection):
			err = p.patchAnnotations(ctx, node, autoscaler.RemoveProtection(node.Annotations))
		}
		if err != nil {
			lastErr = err
		}
	}
	if lastErr != nil {
		klog.FromContext(ctx).Error(lastErr, "Failed to update the annotations that protect nodes from autoscalers")
	}
}

// needsProtection reports whether an autoscaler could remove node although Berth needs it for one of allocations.
func needsProtection(node *corev1.Node, allocations []*state.PodAllocation) bool {
	// Autoscalers manage only nodes that have a provider ID.
	if node.Spec.ProviderID == "" {
		return false
	}
	hasTenant := false
	for _, allocation := range allocations {
		if allocation.Rollout.Kind == workload.RolloutDaemonSet {
			continue
		}
		// Cluster Autoscaler ignores pods below --expendable-pods-priority-cutoff, which is -10 by default.
		if !allocation.State.IsBoundOrAssumed() || allocation.Priority < 0 {
			return true
		}
		hasTenant = true
	}
	return hasTenant && autoscaler.AdvertisesBerthResource(node)
}

// patchAnnotations replaces the annotations of node, unless they are current or node has changed since it was read.
func (p *Protector) patchAnnotations(ctx context.Context, node *corev1.Node, annotations map[string]string) error {
	if maps.Equal(node.Annotations, annotations) {
		return nil
	}
	updated := node.DeepCopy()
	updated.Annotations = annotations
	patch := client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})
	data, err := patch.Data(updated)
	if err != nil {
		return fmt.Errorf("encoding the patch of node %q: %w", node.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = p.Client.Patch(ctx, node.Name, patch.Type(), data, metav1.PatchOptions{})
	// After a conflict, the next sync reads the new version.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("patching node %q: %w", node.Name, err)
	}
	return nil
}
