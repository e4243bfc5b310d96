// Package eviction performs all of berth-controller's evictions, under one rate limit.
package eviction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// +kubebuilder:rbac:groups="",resources=pods/eviction,verbs=create
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reason is why a pod is evicted. It is the reason of the pod's event, and a label of berth_evictions_total.
type Reason string

// The values of Reason.
const (
	ReasonOutgrewGrant    Reason = "OutgrewGrant"
	ReasonCardQuarantined Reason = "CardQuarantined"
	ReasonDriverUpgrade   Reason = "DriverUpgrade"
	ReasonRepacked        Reason = "Repacked"
	ReasonScaledDown      Reason = "ScaledDown"
	ReasonClockThrottled  Reason = "ClockSagged"
)

// DeferralCause is why an eviction returned ErrRetryLater. It is a label of berth_evictions_deferred_total.
type DeferralCause string

// The values of DeferralCause.
const (
	CauseRateLimit           DeferralCause = "RateLimit"
	CausePodDisruptionBudget DeferralCause = "PodDisruptionBudget"
	CauseAPIThrottling       DeferralCause = "APIThrottling"
)

// RetryPeriod is how long a caller should wait after ErrRetryLater.
const RetryPeriod = 5 * time.Second

// The rate limit permits the eviction of all tenants of a full card at once, and then of one pod per second.
const (
	evictionsPerSecond = 1
	evictionBurst      = 32
)

const eventEvictionBlocked = "EvictionBlocked"

// ErrRetryLater means that the rate limit, API server throttling or a PodDisruptionBudget forbids the eviction for now.
var ErrRetryLater = errors.New("the eviction is deferred")

// Evictor evicts pods through the Eviction API. It is safe for concurrent use.
type Evictor struct {
	client   client.Client
	recorder events.EventRecorder
	clock    clock.PassiveClock
	limiter  *rate.Limiter

	mu             sync.Mutex
	evictionCounts map[Reason]int
	deferralCounts map[DeferralCause]int
}

// NewEvictor returns an Evictor.
func NewEvictor(apiClient client.Client, recorder events.EventRecorder, clock clock.PassiveClock) *Evictor {
	return &Evictor{
		client:   apiClient,
		recorder: recorder,
		clock:    clock,
		limiter:  rate.NewLimiter(evictionsPerSecond, evictionBurst),
		// Every series is exported from the start, so that its first increase is visible.
		evictionCounts: map[Reason]int{
			ReasonOutgrewGrant:    0,
			ReasonCardQuarantined: 0,
			ReasonDriverUpgrade:   0,
			ReasonRepacked:        0,
			ReasonScaledDown:      0,
			ReasonClockThrottled:  0,
		},
		deferralCounts: map[DeferralCause]int{
			CauseRateLimit:           0,
			CausePodDisruptionBudget: 0,
			CauseAPIThrottling:       0,
		},
	}
}

// EvictionCounts returns the number of evicted pods for each reason.
func (e *Evictor) EvictionCounts() map[Reason]int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.evictionCounts)
}

// DeferralCounts returns the number of deferred attempts for each cause, including dry runs.
func (e *Evictor) DeferralCounts() map[DeferralCause]int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.deferralCounts)
}

// Evict evicts pod and records an event with reason and message. It does nothing if pod is terminating or deleted.
func (e *Evictor) Evict(ctx context.Context, pod *corev1.Pod, reason Reason, message string) error {
	isAccepted, err := e.requestEviction(ctx, pod, message, nil)
	if !isAccepted {
		return err
	}
	// Only an accepted eviction takes a token, so that blocked pods do not starve the others.
	e.limiter.ReserveN(e.clock.Now(), 1)
	e.recorder.Eventf(pod, nil, corev1.EventTypeWarning, string(reason), "Evict", "Evicted: %.900s", message)
	log.FromContext(ctx).V(2).Info("Evicted pod", "pod", klog.KObj(pod), "reason", reason, "message", message)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.evictionCounts[reason]++
	return nil
}

// CanEvict reports, by a dry run, whether Evict would evict pod now. It returns the same errors as Evict.
func (e *Evictor) CanEvict(ctx context.Context, pod *corev1.Pod, message string) (bool, error) {
	return e.requestEviction(ctx, pod, message, []string{metav1.DryRunAll})
}

// requestEviction sends an eviction request for pod, and reports whether the API server accepted it. It returns false
// and no error for a pod that is terminating or deleted, and ErrRetryLater if the eviction is deferred.
func (e *Evictor) requestEviction(ctx context.Context, pod *corev1.Pod, message string, dryRun []string) (bool, error) {
	if pod.DeletionTimestamp != nil {
		return false, nil
	}
	if e.limiter.TokensAt(e.clock.Now()) < 1 {
		e.recordDeferral(ctx, pod, CauseRateLimit)
		return false, ErrRetryLater
	}
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(pod.UID)}, DryRun: dryRun}
	// The client may write to the object, and pod may belong to a cache.
	err := e.client.SubResource("eviction").Create(ctx, pod.DeepCopy(), &policyv1.Eviction{DeleteOptions: options})
	switch {
	case err == nil:
		return true, nil
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
		// The pod was deleted, or replaced by one with the same name.
		return false, nil
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		e.recorder.Eventf(pod, nil, corev1.EventTypeWarning, eventEvictionBlocked, "Evict",
			"A PodDisruptionBudget blocks the eviction of the pod: %.800s", message)
		e.recordDeferral(ctx, pod, CausePodDisruptionBudget)
		return false, ErrRetryLater
	case apierrors.IsTooManyRequests(err):
		// API Priority and Fairness rejected the request.
		e.recordDeferral(ctx, pod, CauseAPIThrottling)
		return false, ErrRetryLater
	default:
		return false, fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
}

func (e *Evictor) recordDeferral(ctx context.Context, pod *corev1.Pod, cause DeferralCause) {
	log.FromContext(ctx).V(3).Info("Deferred eviction", "pod", klog.KObj(pod), "cause", cause)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.deferralCounts[cause]++
}
