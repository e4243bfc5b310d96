package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/heartbeat"
)

const (
	// shutdownTimeout leaves the rest of a pod's default grace period of 30 s for the agent to store its state.
	shutdownTimeout = 20 * time.Second
	// releaseTimeout keeps an unavailable API server from delaying the shutdown.
	releaseTimeout = 2 * time.Second
	// shutdownPollInterval is also the time in which the scheduler learns that the cards are not ready.
	shutdownPollInterval = time.Second
)

// prepareShutdown returns once the agent can disconnect from the runtime without a tenant starting without its card,
// or after shutdownTimeout. Unless a standby takes over, it stops the scheduler from binding pods to the node's cards,
// and waits for the pods that are already bound to start.
func prepareShutdown(ctx context.Context, clientset kubernetes.Interface, opts *Options, hasStandby func() bool) error {
	if hasStandby() {
		return nil
	}
	releaseCtx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := heartbeat.Release(releaseCtx, clientset, opts.Namespace, opts.Node); err != nil {
		return err
	}

	logr.FromContextOrDiscard(ctx).Info("Released the Lease; waiting for pending tenants to start", "timeout", shutdownTimeout)
	err := wait.PollUntilContextTimeout(ctx, shutdownPollInterval, shutdownTimeout, false, func(ctx context.Context) (bool, error) {
		if hasStandby() {
			return true, nil
		}
		hasPending, err := hasPendingTenant(ctx, clientset, opts.Node)
		return !hasPending, err
	})
	if err != nil {
		return fmt.Errorf("waiting for pending tenants to start: %w", err)
	}
	return nil
}

// hasPendingTenant reports whether a pod with a grant is bound to the node and has containers that have not started.
func hasPendingTenant(ctx context.Context, clientset kubernetes.Interface, nodeName string) (bool, error) {
	pods, err := clientset.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(v1alpha1.FieldNodeName, nodeName).String(),
		// The API server answers from its cache, which has an index of pods by node.
		ResourceVersion: "0",
	})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		hasGrant := metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.AnnotationGrant)
		return hasGrant && pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil
	}), nil
}
