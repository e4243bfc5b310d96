// Package binder binds pods, and determines the outcome of every bind request that it sends.
//
// A request that times out may still be committed, and capacity that was released in the meantime would then be
// granted twice. Each Binding therefore has the pod's resourceVersion as a precondition. Once the pod is observed
// unbound at a later resourceVersion, no earlier Binding can be committed.
package binder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// maxInFlight limits concurrent bind requests. A burst queues in the Binder, where the wait does not count
	// against a request's timeout.
	maxInFlight = 128
	// minBurstSize is the number of concurrent bind requests from which IsBurstInProgress is true.
	minBurstSize = 16
	// maxTimeoutDoublings is the number of retries that double the request timeout, so that a pod can pass an
	// admission webhook that is always slow.
	maxTimeoutDoublings = 3
)

// Options configures a Binder.
type Options struct {
	Client corev1client.CoreV1Interface
	Gate   Gate
	Clock  clock.Clock
	// RequestTimeout is the timeout of the first bind request for a pod.
	RequestTimeout time.Duration
	// RetryTimeout is how long a bind is retried after its first failure.
	RetryTimeout time.Duration
}

// Binder binds pods. It is safe for concurrent use.
type Binder struct {
	options Options
	// inFlight is a semaphore with maxInFlight slots.
	inFlight chan struct{}
	// draining is closed by Drain.
	draining chan struct{}
}

// New returns a Binder.
func New(options Options) *Binder {
	return &Binder{
		options:  options,
		inFlight: make(chan struct{}, maxInFlight),
		draining: make(chan struct{}),
	}
}

// pendingBind is the state of one call of Bind.
type pendingBind struct {
	binding *corev1.Binding
	// retryDeadline is the time after which a failed request is not retried.
	retryDeadline time.Time
	// mayBeCommitted is true while the API server may still commit an earlier request.
	mayBeCommitted bool
}

// Bind returns nil once pod is bound to nodeName with the given annotations. It returns an error only when none of
// its requests can be committed any more, or when ctx has ended.
func (b *Binder) Bind(ctx context.Context, pod *corev1.Pod, nodeName string, annotations map[string]string) error {
	bind := &pendingBind{binding: newBinding(pod, nodeName, annotations)}
	check := &gateCheck{pod: pod, nodeName: nodeName}
	// The delay between requests doubles from 50 ms, and stops growing after Steps retries.
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 7}

	for attempt := 0; ; attempt++ {
		timeout := b.options.RequestTimeout << min(attempt, maxTimeoutDoublings)
		bindErr := b.sendBinding(ctx, bind, check, timeout)
		if bindErr == nil || ctx.Err() != nil || errors.Is(bindErr, errBindCanceled) {
			return bindErr
		}
		if attempt == 0 {
			bind.retryDeadline = b.options.Clock.Now().Add(b.options.RetryTimeout)
		}
		if isOutcomeUnknown(bindErr) {
			bind.mayBeCommitted = true
		}
		klog.FromContext(ctx).V(2).Info("Bind request failed",
			"pod", klog.KObj(pod), "node", nodeName, "mayBeCommitted", bind.mayBeCommitted, "err", bindErr)

		isFinal, err := b.resolveOutcome(ctx, bind, bindErr)
		if isFinal {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-b.options.Clock.After(backoff.Step()):
		}
	}
}

func newBinding(pod *corev1.Pod, nodeName string, annotations map[string]string) *corev1.Binding {
	return &corev1.Binding{
		Namespace:       pod.Namespace,
		Name:            pod.Name,
		UID:             pod.UID,
		ResourceVersion: pod.ResourceVersion,
		Annotations:     annotations,
		Target:          corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}
}

// sendBinding sends one bind request. After Drain it sends nothing, and blocks until ctx ends.
func (b *Binder) sendBinding(ctx context.Context, bind *pendingBind, check *gateCheck, timeout time.Duration) error {
	var err error
	if bind.mayBeCommitted {
		// The Gate must not cancel a bind whose earlier request may still be committed.
		err = b.acquireSlot(ctx)
	} else {
		err = b.acquireSlotThroughGate(ctx, check)
	}
	if err != nil {
		return err
	}
	if b.isDraining() {
		b.releaseSlot()
		<-ctx.Done()
		return ctx.Err()
	}
	defer b.releaseSlot()

	// The client's own retries are disabled, because they would hide a first request whose outcome is unknown.
	return b.options.Client.RESTClient().Post().
		Namespace(bind.binding.Namespace).Resource("pods").Name(bind.binding.Name).SubResource("binding").
		Body(bind.binding).Timeout(timeout).MaxRetries(0).Do(ctx).Error()
}

// resolveOutcome reads the pod after a request has failed with bindErr. If isFinal is true, err is the result of
// Bind. Otherwise the request must be retried, and bind has been updated for that.
func (b *Binder) resolveOutcome(ctx context.Context, bind *pendingBind, bindErr error) (isFinal bool, err error) {
	binding := bind.binding
	pod, err := b.getPod(ctx, binding.Namespace, binding.Name)
	switch {
	case apierrors.IsNotFound(err), err == nil && pod.UID != binding.UID:
		return true, errors.New("the pod was deleted")
	case err != nil:
		// The outcome is still unknown, so the pod's capacity must stay allocated.
		return false, nil //nolint:nilerr // The caller retries.
	case isBoundBy(pod, binding):
		return true, nil
	case pod.Spec.NodeName != "":
		return true, fmt.Errorf("the pod was bound to node %q by another request", pod.Spec.NodeName)
	case pod.DeletionTimestamp != nil:
		return true, errors.New("the pod is being deleted")
	}

	hasPodChanged := pod.ResourceVersion != binding.ResourceVersion
	if hasPodChanged {
		// The precondition of every earlier Binding now fails.
		binding.ResourceVersion = pod.ResourceVersion
		bind.mayBeCommitted = false
	}
	isRetriable := isOutcomeUnknown(bindErr) || apierrors.IsTooManyRequests(bindErr) ||
		(hasPodChanged && apierrors.IsConflict(bindErr))
	if isRetriable && !b.options.Clock.Now().After(bind.retryDeadline) {
		return false, nil
	}
	if bind.mayBeCommitted {
		isInvalidated := b.invalidatePendingBinding(ctx, pod)
		if !isInvalidated {
			// Bind must not fail while an earlier request may be committed, even after the retry deadline.
			return false, nil
		}
	}
	return true, bindErr
}

// isBoundBy reports whether pod has the node and the grant of binding.
func isBoundBy(pod *corev1.Pod, binding *corev1.Binding) bool {
	return pod.Spec.NodeName == binding.Target.Name &&
		pod.Annotations[v1alpha1.AnnotationGrant] == binding.Annotations[v1alpha1.AnnotationGrant]
}

// isOutcomeUnknown reports whether a request that failed with err may have been committed, or may still be. That is
// true of every error except a response in which the API server rejects the request.
func isOutcomeUnknown(err error) bool {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return true
	}
	code := statusErr.ErrStatus.Code
	return code >= http.StatusInternalServerError || code == http.StatusRequestTimeout
}

func (b *Binder) getPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, b.options.RequestTimeout<<maxTimeoutDoublings)
	defer cancel()
	return b.options.Client.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

// invalidatePendingBinding changes the resourceVersion of an unbound pod, so that the precondition of every earlier
// Binding fails. It reports whether it succeeded.
func (b *Binder) invalidatePendingBinding(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, b.options.RequestTimeout<<maxTimeoutDoublings)
	defer cancel()
	podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{
		Type:    corev1.PodScheduled,
		Status:  corev1.ConditionFalse,
		Reason:  corev1.PodReasonSchedulerError,
		Message: "invalidated a bind request with an unknown outcome, sent at resourceVersion " + pod.ResourceVersion,
	})
	updated, err := b.options.Client.Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err == nil && updated.ResourceVersion != pod.ResourceVersion
}

// Drain stops the sending of bind requests, and returns when those in flight have completed.
func (b *Binder) Drain() {
	close(b.draining)
	// All slots can be acquired only once every request in flight has released its own.
	for range maxInFlight {
		b.inFlight <- struct{}{}
	}
	for range maxInFlight {
		b.releaseSlot()
	}
}

// WaitForSlot returns when a bind request could be sent without waiting for another, or when ctx ends.
func (b *Binder) WaitForSlot(ctx context.Context) {
	if err := b.acquireSlot(ctx); err == nil {
		b.releaseSlot()
	}
}

// IsBurstInProgress reports whether many bind requests are waiting for the API server.
func (b *Binder) IsBurstInProgress() bool {
	return len(b.inFlight) >= minBurstSize
}

func (b *Binder) isDraining() bool {
	select {
	case <-b.draining:
		return true
	default:
		return false
	}
}

func (b *Binder) acquireSlot(ctx context.Context) error {
	select {
	case b.inFlight <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *Binder) releaseSlot() {
	<-b.inFlight
}
