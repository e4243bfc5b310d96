package placeholder

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/test/fixture"
)

const (
	testNamespace = "berth-system"
	testNodeName  = "node"
)

// testEnv is a Publisher over a fake API server.
type testEnv struct {
	client       *kubefake.Clientset
	clock        *clocktesting.FakeClock
	publisher    *Publisher
	reservations []Reservation
	createCounts map[string]int
}

func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	env := &testEnv{
		client:       kubefake.NewSimpleClientset(),
		clock:        clocktesting.NewFakeClock(time.Unix(1000, 0)),
		createCounts: map[string]int{},
	}
	env.client.PrependReactor("create", "*", env.generateName)
	env.restartPublisher(t)
	return env
}

func (e *testEnv) restartPublisher(t *testing.T) {
	t.Helper()
	e.publisher = New(Options{
		Client:           e.client,
		Namespace:        testNamespace,
		Clock:            e.clock,
		ListReservations: func(string) []Reservation { return e.reservations },
	})
	t.Cleanup(e.publisher.queue.ShutDown)
}

// generateName gives a created object a name such as pods-1, and the same UID.
func (e *testEnv) generateName(action clienttesting.Action) (bool, runtime.Object, error) {
	resourceName := action.GetResource().Resource
	e.createCounts[resourceName]++
	object := action.(clienttesting.CreateAction).GetObject().(metav1.Object)
	object.SetName(fmt.Sprintf("%s-%d", resourceName, e.createCounts[resourceName]))
	object.SetUID(types.UID(object.GetName()))
	return false, nil, nil
}

// publish syncs the node, and returns the write requests in order.
func (e *testEnv) publish(t *testing.T) ([]string, error) {
	t.Helper()
	e.client.ClearActions()
	// The node is named twice, as for two reserved pods, and must be synced once.
	err := e.publisher.Publish(t.Context(), testNodeName, testNodeName)
	var writes []string
	for _, action := range e.client.Actions() {
		if action.GetVerb() != "get" && action.GetVerb() != "list" {
			writes = append(writes, action.GetVerb()+" "+action.GetResource().Resource)
		}
	}
	return writes, err
}

func (e *testEnv) expectWrites(t *testing.T, expected ...string) {
	t.Helper()
	actual, err := e.publish(t)
	fixture.RequireNoError(t, err)
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected writes (-expected +actual):\n%s", diff)
	}
}

// getFirstPod returns the first placeholder that was created.
func (e *testEnv) getFirstPod(t *testing.T) *corev1.Pod {
	t.Helper()
	pod, err := e.client.CoreV1().Pods(testNamespace).Get(t.Context(), "pods-1", metav1.GetOptions{})
	fixture.RequireNoError(t, err)
	return pod
}

func newReservation(description string) Reservation {
	return Reservation{
		Description:       description,
		PriorityClassName: PriorityClassName,
		Requests:          corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")},
	}
}

// newPublishedEnv returns a testEnv in which the placeholder pods-1 represents one reservation.
func newPublishedEnv(t *testing.T) *testEnv {
	t.Helper()
	env := newTestEnv(t)
	env.reservations = []Reservation{newReservation("Workload first")}
	env.expectWrites(t, "create jobs", "create pods", "patch pods")
	return env
}

func TestPublishCreatesGatedNominatedPod(t *testing.T) {
	env := newPublishedEnv(t)

	pod := env.getFirstPod(t)

	fixture.RequireNoError(t,
		fixture.CheckValue("IsPlaceholder", env.publisher.IsPlaceholder(pod), true),
		fixture.CheckValue("nominated node", pod.Status.NominatedNodeName, testNodeName),
		fixture.CheckValue("scheduler name", pod.Spec.SchedulerName, "default-scheduler"),
		fixture.CheckValue("scheduling gate count", len(pod.Spec.SchedulingGates), 1),
		fixture.CheckValue("CPU request", pod.Spec.Containers[0].Resources.Requests.Cpu().String(), "2"),
		fixture.CheckValue("owner", pod.OwnerReferences[0].Name, "jobs-1"))
}

func TestPublishUpdatesPlaceholders(t *testing.T) {
	testCases := map[string]struct {
		modify         func(t *testing.T, env *testEnv)
		expectedWrites []string
	}{
		"no change": {
			modify: func(_ *testing.T, env *testEnv) { env.clock.Step(29 * time.Second) },
		},
		"identical reservation is added": {
			modify: func(_ *testing.T, env *testEnv) {
				env.reservations = append(env.reservations, env.reservations[0])
			},
			expectedWrites: []string{"create pods", "patch pods"},
		},
		"owner is due for renewal": {
			modify:         func(_ *testing.T, env *testEnv) { env.clock.Step(30 * time.Second) },
			expectedWrites: []string{"create jobs", "create pods", "patch pods", "delete pods"},
		},
		"owner was deleted": {
			modify: func(t *testing.T, env *testEnv) {
				fixture.RequireNoError(t, env.client.BatchV1().Jobs(testNamespace).Delete(t.Context(), "jobs-1", metav1.DeleteOptions{}))
			},
			expectedWrites: []string{"create jobs", "create pods", "patch pods", "delete pods"},
		},
		"placeholder was deleted": {
			modify: func(t *testing.T, env *testEnv) {
				fixture.RequireNoError(t, env.client.CoreV1().Pods(testNamespace).Delete(t.Context(), "pods-1", metav1.DeleteOptions{}))
			},
			expectedWrites: []string{"create pods", "patch pods"},
		},
		"nomination was cleared": {
			modify: func(t *testing.T, env *testEnv) {
				pod := env.getFirstPod(t)
				pod.Status.NominatedNodeName = ""
				_, err := env.client.CoreV1().Pods(testNamespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
				fixture.RequireNoError(t, err)
			},
			expectedWrites: []string{"patch pods"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newPublishedEnv(t)
			testCase.modify(t, env)
			env.expectWrites(t, testCase.expectedWrites...)
		})
	}
}

func TestPublishDeletesObsoletePlaceholderAfterDelay(t *testing.T) {
	env := newPublishedEnv(t)
	env.reservations = nil
	env.expectWrites(t)

	env.clock.Step(time.Second)
	env.expectWrites(t, "delete pods")

	env.expectWrites(t)
	fixture.RequireNoError(t, fixture.CheckValue("request count for a node without placeholders", len(env.client.Actions()), 0))
}

func TestObserveFindsPlaceholderOfPreviousLeader(t *testing.T) {
	env := newPublishedEnv(t)
	env.reservations = nil
	env.restartPublisher(t)

	env.publisher.Observe(env.getFirstPod(t))
	env.expectWrites(t)
	env.clock.Step(time.Second)

	env.expectWrites(t, "delete pods")
}

func TestPublishContinuesAfterRejectedPlaceholder(t *testing.T) {
	env := newTestEnv(t)
	env.reservations = []Reservation{newReservation("rejected"), newReservation("accepted")}
	env.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		pod := action.(clienttesting.CreateAction).GetObject().(*corev1.Pod)
		if pod.Annotations[annotationReservedFor] == "rejected" {
			return true, nil, errors.New("exceeded quota")
		}
		return false, nil, nil
	})

	_, err := env.publish(t)

	fixture.RequireNoError(t,
		fixture.CheckErrorContains(err, "exceeded quota"),
		fixture.CheckValue("reservation of the created pod", env.getFirstPod(t).Annotations[annotationReservedFor], "accepted"))
}

func TestPublishKeepsNominatedPlaceholderWhileRenewalFails(t *testing.T) {
	env := newPublishedEnv(t)
	env.client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("connection refused")
	})
	// With negative numbers in their names, the replacements precede pods-1 in a list.
	env.createCounts["pods"] = -10
	env.clock.Step(renewPeriod)

	for range 3 {
		_, err := env.publish(t)
		fixture.RequireNoError(t, fixture.CheckErrorContains(err, "connection refused"))
		env.clock.Step(deleteDelay)
	}

	fixture.RequireNoError(t, fixture.CheckValue("nominated node", env.getFirstPod(t).Status.NominatedNodeName, testNodeName))
}
