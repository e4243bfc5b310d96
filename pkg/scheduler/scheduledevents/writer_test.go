package scheduledevents

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/typed/events/v1/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/test/fixture"
)

// testWriter is a running Writer whose client records the events that it is asked to create.
type testWriter struct {
	*Writer
	client            *clienttesting.Fake
	isBurstInProgress atomic.Bool
}

// startWriter starts a Writer whose first requests fail with errs.
func startWriter(t *testing.T, errs ...error) *testWriter {
	t.Helper()
	writer := &testWriter{client: &clienttesting.Fake{}}
	remainingErrs := make(chan error, len(errs))
	for _, err := range errs {
		remainingErrs <- err
	}
	close(remainingErrs)
	writer.client.AddReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &eventsv1.Event{}, <-remainingErrs
	})
	writer.Writer = New(Options{
		Client:            &fake.FakeEventsV1{Fake: writer.client},
		Clock:             clock.RealClock{},
		HostName:          "host",
		IsBurstInProgress: writer.isBurstInProgress.Load,
	})
	go writer.Run(t.Context())
	return writer
}

func (w *testWriter) requireRequestCount(t *testing.T, expected int) {
	t.Helper()
	synctest.Wait()
	fixture.RequireNoError(t, fixture.CheckValue("request count", len(w.client.Actions()), expected))
}

func TestEventIsWrittenAfterBurstWithTimeOfBind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := startWriter(t)
		writer.isBurstInProgress.Store(true)
		pod := fixture.NewPod("pod", "")
		bindTime := time.Now()
		writer.Add(pod, "assigned")
		time.Sleep(maxDelay / 2)
		writer.requireRequestCount(t, 0)

		writer.isBurstInProgress.Store(false)
		writer.Flush(t.Context())
		writer.requireRequestCount(t, 1)
		event := writer.client.Actions()[0].(clienttesting.CreateAction).GetObject().(*eventsv1.Event)
		if !event.EventTime.Time.Equal(bindTime) || event.Regarding.UID != pod.UID || event.Note != "assigned" {
			t.Errorf("event = %v, expected time %s, pod UID %s and note \"assigned\"", event, bindTime, pod.UID)
		}
	})
}

func TestEventIsNotDelayedWithoutBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := startWriter(t)
		writer.Add(fixture.NewPod("pod", ""), "assigned")
		writer.requireRequestCount(t, 1)
	})
}

func TestBurstDelaysEventByAtMostMaxDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := startWriter(t)
		writer.isBurstInProgress.Store(true)
		writer.Add(fixture.NewPod("pod", ""), "assigned")
		time.Sleep(maxDelay + pollPeriod)
		writer.requireRequestCount(t, 1)
	})
}

func TestOnlyRequestWithoutResponseIsRetried(t *testing.T) {
	cases := map[string]struct {
		err                  error
		expectedRequestCount int
	}{
		"connection error": {err: errors.New("connection refused"), expectedRequestCount: 2},
		"rejection":        {err: apierrors.NewBadRequest("invalid event"), expectedRequestCount: 1},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				writer := startWriter(t, tc.err)
				writer.Add(fixture.NewPod("pod", ""), "assigned")
				writer.Flush(t.Context())
				writer.requireRequestCount(t, tc.expectedRequestCount)
			})
		})
	}
}
