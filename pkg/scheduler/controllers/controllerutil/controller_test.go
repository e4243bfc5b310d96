package controllerutil

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-sh/berth/test/fixture"
)

// startPodInformer returns a synced informer that contains one pod, and the watch that feeds it.
func startPodInformer(t *testing.T) (cache.SharedInformer, *watch.FakeWatcher) {
	t.Helper()
	client := kubefake.NewSimpleClientset(&corev1.Pod{Namespace: "default", Name: "pod"})
	watcher := watch.NewFake()
	client.PrependWatchReactor("pods", clienttesting.DefaultWatchReactor(watcher, nil))
	informer := coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, nil)
	go informer.RunWithContext(t.Context())
	synctest.Wait()
	return informer, watcher
}

func TestStartRequeues(t *testing.T) {
	errUnavailable := errors.New("API server is unavailable")
	type result struct {
		requeueAfter time.Duration
		err          error
	}
	testCases := map[string]struct {
		// results are returned by successive calls. Later calls return zero values.
		results           []result
		expectedCallTimes []time.Duration
	}{
		"no requeue": {
			expectedCallTimes: []time.Duration{0},
		},
		"requested delay": {
			results:           []result{{requeueAfter: time.Second}},
			expectedCallTimes: []time.Duration{0, time.Second},
		},
		"errors back off and ignore the delay": {
			results:           []result{{requeueAfter: time.Second, err: errUnavailable}, {err: errUnavailable}},
			expectedCallTimes: []time.Duration{0, 10 * time.Millisecond, 30 * time.Millisecond},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				informer, _ := startPodInformer(t)
				startTime := time.Now()
				var actualCallTimes []time.Duration
				reconcile := func(context.Context, string, *corev1.Pod) (time.Duration, error) {
					callIndex := len(actualCallTimes)
					actualCallTimes = append(actualCallTimes, time.Since(startTime))
					if callIndex >= len(testCase.results) {
						return 0, nil
					}
					return testCase.results[callIndex].requeueAfter, testCase.results[callIndex].err
				}

				fixture.RequireNoError(t, Start(t.Context(), informer, reconcile))
				time.Sleep(time.Minute)
				synctest.Wait()

				if diff := cmp.Diff(testCase.expectedCallTimes, actualCallTimes); diff != "" {
					t.Errorf("unexpected call times (-expected +actual):\n%s", diff)
				}
			})
		})
	}
}

func TestStartPassesNilForDeletedObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		informer, watcher := startPodInformer(t)
		var actual []string
		reconcile := func(_ context.Context, key string, pod *corev1.Pod) (time.Duration, error) {
			actual = append(actual, fmt.Sprintf("%s exists=%t", key, pod != nil))
			return 0, nil
		}
		fixture.RequireNoError(t, Start(t.Context(), informer, reconcile))
		synctest.Wait()

		watcher.Delete(&corev1.Pod{Namespace: "default", Name: "pod"})
		synctest.Wait()

		if diff := cmp.Diff([]string{"default/pod exists=true", "default/pod exists=false"}, actual); diff != "" {
			t.Errorf("unexpected calls (-expected +actual):\n%s", diff)
		}
	})
}
