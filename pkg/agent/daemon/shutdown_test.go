package daemon

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestPrepareShutdown(t *testing.T) {
	const never = time.Hour
	testCases := map[string]struct {
		hasGrant        bool
		podStartsAfter  time.Duration
		standbyAfter    time.Duration
		isUpdateFailing bool

		expectedDuration time.Duration
		expectedReleased bool
		expectedError    bool
	}{
		"standby is waiting": {hasGrant: true, podStartsAfter: never},
		"pending pod without a grant": {
			podStartsAfter: never, standbyAfter: never,
			expectedDuration: time.Second, expectedReleased: true,
		},
		"pending tenant starts": {
			hasGrant: true, podStartsAfter: 4500 * time.Millisecond, standbyAfter: never,
			expectedDuration: 5 * time.Second, expectedReleased: true,
		},
		"standby appears": {
			hasGrant: true, podStartsAfter: never, standbyAfter: 2500 * time.Millisecond,
			expectedDuration: 3 * time.Second, expectedReleased: true,
		},
		"pending tenant never starts": {
			hasGrant: true, podStartsAfter: never, standbyAfter: never,
			expectedDuration: shutdownTimeout, expectedReleased: true, expectedError: true,
		},
		"API server is unavailable": {
			hasGrant: true, podStartsAfter: never, standbyAfter: never, isUpdateFailing: true,
			expectedError: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := &Options{Node: "node", Namespace: v1alpha1.DefaultNamespace}
				startTime := time.Now()
				lease := &coordinationv1.Lease{Namespace: opts.Namespace, Name: objectname.ForAgentLease(opts.Node)}
				lease.Spec.RenewTime = &metav1.MicroTime{Time: startTime}
				clientset := fake.NewSimpleClientset(lease)
				clientset.PrependReactor("update", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
					return testCase.isUpdateFailing, nil, errors.New("connection refused")
				})
				clientset.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					pod := corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}}
					if testCase.hasGrant {
						pod.Annotations = map[string]string{v1alpha1.AnnotationGrant: "{}"}
					}
					if time.Since(startTime) >= testCase.podStartsAfter {
						pod.Status.Phase = corev1.PodRunning
					}
					return true, &corev1.PodList{Items: []corev1.Pod{pod}}, nil
				})

				shutdownErr := prepareShutdown(t.Context(), clientset, opts, func() bool {
					return time.Since(startTime) >= testCase.standbyAfter
				})

				lease, err := clientset.CoordinationV1().Leases(lease.Namespace).Get(t.Context(), lease.Name, metav1.GetOptions{})
				RequireNoError(t, err)
				RequireNoError(t,
					CheckValue("the duration", time.Since(startTime), testCase.expectedDuration),
					CheckValue("whether the Lease is released", lease.Spec.RenewTime == nil, testCase.expectedReleased),
					CheckValue("whether there is an error", shutdownErr != nil, testCase.expectedError),
				)
			})
		})
	}
}
