package watchcache_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-sh/berth/pkg/view/watchcache"
	"github.com/berth-sh/berth/test/fixture"
)

func TestMain(m *testing.M) {
	// One of the default handlers limits its rate by the real clock, and would block indefinitely under the fake one.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

// fakeServer serves a list of pods and a watch of it.
type fakeServer struct {
	mutex     sync.Mutex
	pods      []corev1.Pod
	listErr   error
	watchErr  error
	listCount int
	watcher   *watch.RaceFreeFakeWatcher
}

func (s *fakeServer) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listCount++
	return (&corev1.PodList{Items: s.pods}).DeepCopy(), s.listErr
}

func (s *fakeServer) watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.watchErr != nil {
		return nil, s.watchErr
	}
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, nil
}

// setErrors ends the current watch, and sets the errors of later requests.
func (s *fakeServer) setErrors(listErr, watchErr error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listErr = listErr
	s.watchErr = watchErr
	if s.watcher != nil {
		s.watcher.Stop()
	}
}

type testEnv struct {
	t      *testing.T
	cache  *watchcache.Cache
	server *fakeServer
}

// runWithPods runs test with a fake clock, and with a server that has the pods a/first and b/second.
func runWithPods(t *testing.T, test func(env testEnv)) {
	synctest.Test(t, func(t *testing.T) {
		cache := watchcache.New()
		defer cache.Stop()
		pods := []corev1.Pod{{Namespace: "b", Name: "second"}, {Namespace: "a", Name: "first"}}
		test(testEnv{t: t, cache: cache, server: &fakeServer{pods: pods}})
	})
}

func (e testEnv) listNames(namespace string) ([]string, error) {
	source := watchcache.Source{List: e.server.list, Watch: e.server.watch}
	objects, err := e.cache.List(e.t.Context(), watchcache.Key{Resource: "pods", Namespace: namespace}, source)
	synctest.Wait()
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names, err
}

func (e testEnv) requireNames(namespace string, expected ...string) {
	e.t.Helper()
	synctest.Wait()
	actual, err := e.listNames(namespace)
	fixture.RequireNoError(e.t, err)
	if !slices.Equal(actual, expected) {
		e.t.Fatalf("namespace %q has the pods %v, expected %v", namespace, actual, expected)
	}
}

func (e testEnv) requireForbidden() {
	e.t.Helper()
	if names, err := e.listNames(""); !apierrors.IsForbidden(err) || len(names) > 0 {
		e.t.Fatalf("the result is %v and %v, expected only a Forbidden error", names, err)
	}
}

func advanceClock(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func newForbiddenError() error {
	return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("denied by the test"))
}

func TestListFollowsWatchWithoutListingAgain(t *testing.T) {
	runWithPods(t, func(env testEnv) {
		env.requireNames("", "first", "second")
		<-env.cache.Changes()

		env.server.watcher.Add(&corev1.Pod{Namespace: "a", Name: "third"})
		<-env.cache.Changes()
		env.requireNames("", "first", "third", "second")
		env.server.watcher.Delete(&corev1.Pod{Namespace: "a", Name: "first"})
		advanceClock(time.Hour)

		env.requireNames("", "third", "second")
		env.requireNames("b", "second")
		if env.server.listCount != 1 {
			env.t.Errorf("the server received %d list requests, expected 1", env.server.listCount)
		}
	})
}

func TestListFollowsPermissions(t *testing.T) {
	runWithPods(t, func(env testEnv) {
		env.server.setErrors(newForbiddenError(), newForbiddenError())
		env.requireForbidden()
		advanceClock(watchcache.PollInterval - time.Second)
		if status := env.cache.Status(); env.server.listCount != 1 || status.ConnectionErr != nil {
			env.t.Errorf("after %d list requests the status is %+v, expected 1 request and no error", env.server.listCount, status)
		}

		env.server.setErrors(nil, nil)
		advanceClock(watchcache.PollInterval)
		env.requireNames("", "first", "second")

		env.server.setErrors(newForbiddenError(), newForbiddenError())
		advanceClock(2 * watchcache.PollInterval)
		env.requireForbidden()
	})
}

func TestListPollsWithoutPermissionToWatch(t *testing.T) {
	runWithPods(t, func(env testEnv) {
		env.server.setErrors(nil, newForbiddenError())
		env.requireNames("", "first", "second")

		env.server.mutex.Lock()
		env.server.pods = env.server.pods[:1]
		env.server.mutex.Unlock()
		advanceClock(watchcache.PollInterval + 5*time.Second)

		env.requireNames("", "second")
		if status := env.cache.Status(); !slices.Equal(status.PolledResources, []string{"pods"}) || status.ConnectionErr != nil {
			env.t.Errorf("the status is %+v, expected polled pods and no error", status)
		}
	})
}

func TestListKeepsObjectsWhileDisconnected(t *testing.T) {
	runWithPods(t, func(env testEnv) {
		env.requireNames("", "first", "second")
		advanceClock(time.Minute)
		networkErr := errors.New("no route to host")
		disconnectedAt := time.Now()

		env.server.setErrors(networkErr, networkErr)
		advanceClock(time.Minute)

		env.requireNames("", "first", "second")
		if status := env.cache.Status(); !errors.Is(status.ConnectionErr, networkErr) || !status.DisconnectedAt.Equal(disconnectedAt) {
			env.t.Errorf("the status is %+v, expected the error %v since %v", status, networkErr, disconnectedAt)
		}

		env.server.setErrors(nil, nil)
		advanceClock(10 * time.Second)
		fixture.RequireNoError(env.t, env.cache.Status().ConnectionErr)
	})
}
