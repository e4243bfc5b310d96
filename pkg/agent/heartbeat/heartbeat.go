// Package heartbeat renews an agent's Lease. The controller marks the cards of a node as not ready when the Lease
// expires.
package heartbeat

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/kube"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=berth-system

const (
	// DefaultDuration is the duration of the Lease. It equals the kubelet's default.
	DefaultDuration = 40 * time.Second
	// renewalsPerDuration is also the same as the kubelet's.
	renewalsPerDuration = 4
)

// Run creates the agent Lease of node in namespace, and renews it until ctx ends.
func Run(ctx context.Context, client kubernetes.Interface, namespace string, node *corev1.Node, duration time.Duration) {
	durationSeconds := int32(duration.Seconds())
	setLeaseFields := func(agentLease *coordinationv1.Lease) error {
		metav1.SetMetaDataLabel(&agentLease.ObjectMeta, v1alpha1.LabelNode, objectname.NodeLabelValue(node.Name))
		agentLease.OwnerReferences = kube.NewNodeOwnerReferences(node)
		// Package lease sets the duration only on a new Lease, and an existing one may have another.
		agentLease.Spec.LeaseDurationSeconds = new(durationSeconds)
		return nil
	}
	controller := lease.NewController(clock.RealClock{}, client, node.Name, durationSeconds, nil,
		duration/renewalsPerDuration, objectname.ForAgentLease(node.Name), namespace, setLeaseFields)
	controller.Run(ctx)
}
