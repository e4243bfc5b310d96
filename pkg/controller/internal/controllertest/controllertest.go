// Package controllertest provides the fakes that the tests of berth-controller's reconcilers share.
package controllertest

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/kube"
)

const eventBufferSize = 100

// Environment contains the dependencies of a reconciler, and records the requests that the reconciler makes.
type Environment struct {
	// Client records evictions and server-side applies to a card's status, and does not store their effects.
	Client client.Client
	// Pods contains the bound pods among the initial objects.
	Pods     *podcache.Cache
	Clock    *clocktesting.FakeClock
	Recorder *events.FakeRecorder

	// EvictionErrors maps a pod's name to the response to its eviction. Other evictions succeed.
	EvictionErrors map[string]error
	// EvictedPods lists the names of the evicted pods in order, without dry runs.
	EvictedPods []string
	// AppliedStatuses lists the statuses that were applied to GPUCards, in order.
	AppliedStatuses []v1alpha1.GPUCardStatus
}

// NewTime returns the time at an offset from the initial time of an Environment's clock.
func NewTime(offset time.Duration) metav1.Time {
	return metav1.NewTime(time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC).Add(offset))
}

// NewEnvironment returns an Environment that contains objects.
func NewEnvironment(t *testing.T, objects ...client.Object) *Environment {
	t.Helper()
	env := &Environment{
		Clock:    clocktesting.NewFakeClock(NewTime(0).Time),
		Recorder: events.NewFakeRecorder(eventBufferSize),
	}
	env.Client = fake.NewClientBuilder().
		WithScheme(kube.NewScheme()).
		WithObjects(objects...).
		WithStatusSubresource(&v1alpha1.GPUPolicy{}).
		WithIndex(&v1alpha1.GPUCard{}, v1alpha1.FieldNodeName, kube.IndexByNodeName).
		WithIndex(&corev1.Pod{}, v1alpha1.FieldNodeName, indexPodByNodeName).
		WithIndex(&corev1.Node{}, metav1.ObjectNameField, indexByName).
		WithInterceptorFuncs(interceptor.Funcs{SubResourceCreate: env.recordEviction, SubResourcePatch: env.recordApply}).
		Build()
	env.Pods = newPodCache(t, objects)
	return env
}

func newPodCache(t *testing.T, objects []client.Object) *podcache.Cache {
	t.Helper()
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	pods, err := podcache.New(indexer)
	if err != nil {
		t.Fatalf("creating the pod cache: %v", err)
	}
	for _, object := range objects {
		if pod, isPod := object.(*corev1.Pod); !isPod || pod.Spec.NodeName == "" {
			continue
		}
		cachedPod, err := podcache.Transform(object)
		if err != nil {
			t.Fatalf("transforming pod %s: %v", object.GetName(), err)
		}
		if err := indexer.Add(cachedPod); err != nil {
			t.Fatalf("caching pod %s: %v", object.GetName(), err)
		}
	}
	return pods
}

// indexPodByNodeName includes unbound pods, as the API server's field selector does.
func indexPodByNodeName(object client.Object) []string {
	return []string{object.(*corev1.Pod).Spec.NodeName}
}

func indexByName(object client.Object) []string {
	return []string{object.GetName()}
}

func (e *Environment) recordEviction(
	_ context.Context, _ client.Client, _ string, pod, eviction client.Object, _ ...client.SubResourceCreateOption,
) error {
	if err := e.EvictionErrors[pod.GetName()]; err != nil {
		return err
	}
	if len(eviction.(*policyv1.Eviction).DeleteOptions.DryRun) == 0 {
		e.EvictedPods = append(e.EvictedPods, pod.GetName())
	}
	return nil
}

func (e *Environment) recordApply(
	ctx context.Context, next client.Client, subResource string,
	object client.Object, patch client.Patch, options ...client.SubResourcePatchOption,
) error {
	if patch.Type() != types.ApplyPatchType {
		return next.SubResource(subResource).Patch(ctx, object, patch, options...)
	}
	body, err := patch.Data(object)
	if err != nil {
		return err
	}
	var card v1alpha1.GPUCard
	if err := json.Unmarshal(body, &card); err != nil {
		return err
	}
	e.AppliedStatuses = append(e.AppliedStatuses, card.Status)
	return nil
}

// DrainEventReasons returns the reasons of the events that were recorded since the last call.
func (e *Environment) DrainEventReasons() []string {
	var reasons []string
	for len(e.Recorder.Events) > 0 {
		// The format is "<type> <reason> <message>".
		reasons = append(reasons, strings.Fields(<-e.Recorder.Events)[1])
	}
	return reasons
}

// NewPDBError returns the API server's response to an eviction that a PodDisruptionBudget forbids.
func NewPDBError() error {
	err := apierrors.NewTooManyRequests("cannot evict pod", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
	return err
}

// MarkTerminating sets the deletion timestamp of pod, and the finalizer that the fake client requires with it.
func MarkTerminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = new(NewTime(0))
	pod.Finalizers = []string{"example.com/test"}
}

// ExpectEqual fails the test if actual differs from expected. description names the value.
func ExpectEqual[T any](t *testing.T, description string, expected, actual T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, options...); diff != "" {
		t.Errorf("unexpected %s (-expected +actual):\n%s", description, diff)
	}
}
