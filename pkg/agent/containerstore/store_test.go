package containerstore

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

// testStore is a connected Store with one running container, whose ID and sandbox ID are "tenant".
type testStore struct {
	*Store
	stopErr       error
	eventMessages []string
}

func newTestStore() *testStore {
	store := &testStore{}
	recordEvent := func(event model.PodEvent) {
		store.eventMessages = append(store.eventMessages, event.Message)
	}
	store.Store = New(recordEvent, func(context.Context, model.PodContainer) {}, actions.NewRecorder(logr.Discard()))
	runtime := model.Runtime{StopContainer: func(context.Context, string, time.Duration) error { return store.stopErr }}
	container := agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi})
	store.Synchronize(runtime, []model.RunningPod{{Pod: container.Pod, Containers: []model.Container{container.Container}}})
	return store
}

func TestContainerLifeCycle(t *testing.T) {
	testCases := map[string]struct {
		change          func(store *Store)
		expectedExists  bool
		expectedRunning bool
	}{
		"runtime disconnected": {
			change:          func(store *Store) { store.MarkDisconnected(errors.New("closed")) },
			expectedExists:  true,
			expectedRunning: true,
		},
		"other sandbox stopped": {
			change:          func(store *Store) { store.MarkSandboxStopped("other") },
			expectedExists:  true,
			expectedRunning: true,
		},
		"container stopped":        {change: func(store *Store) { store.MarkStopped("tenant") }, expectedExists: true},
		"sandbox stopped":          {change: func(store *Store) { store.MarkSandboxStopped("tenant") }, expectedExists: true},
		"container removed":        {change: func(store *Store) { store.Remove("tenant") }},
		"sandbox removed":          {change: func(store *Store) { store.RemoveSandbox("tenant") }},
		"absent after a reconnect": {change: func(store *Store) { store.Synchronize(model.Runtime{}, nil) }},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			store := newTestStore()

			testCase.change(store.Store)

			_, exists := store.Find("tenant")
			RequireNoError(t,
				CheckValue("whether the container exists", exists, testCase.expectedExists),
				CheckValue("whether ListRunningOnCard has it", len(store.ListRunningOnCard(agenttest.CardName)) == 1, testCase.expectedRunning),
				CheckValue("whether ListRunningWithGrants has it", len(store.ListRunningWithGrants()) == 1, testCase.expectedRunning),
			)
		})
	}
}

func TestAddBeforeSynchronizeDoesNotMarkStoreAsSynced(t *testing.T) {
	store := New(nil, nil, nil)

	store.Add(agenttest.NewContainer("early"))

	RequireNoError(t, CheckValue("HasSynced", store.HasSynced(), false))
}

func TestStopAsync(t *testing.T) {
	testCases := map[string]struct {
		stopErr         error
		expectedMessage string
		expectedRetry   bool
	}{
		"runtime stops the container": {
			expectedMessage: `Container "main" was stopped: cause`,
		},
		"runtime fails": {
			stopErr:         errors.New("no socket"),
			expectedMessage: `Container "main" must be stopped, but the attempt failed (no socket): cause`,
			expectedRetry:   true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newTestStore()
				store.stopErr = testCase.stopErr
				request := model.StopRequest{ContainerID: "tenant", Message: "cause"}

				RequireNoError(t, CheckValue("the first result", store.StopAsync(t.Context(), request), true))
				synctest.Wait()
				agenttest.RequireEqual(t, "events", store.eventMessages, []string{testCase.expectedMessage})
				RequireNoError(t, CheckValue("the result of an immediate repeat", store.StopAsync(t.Context(), request), false))

				store.stopErr = nil
				time.Sleep(stopRetryDelay + time.Second)
				RequireNoError(t, CheckValue("the result after the delay", store.StopAsync(t.Context(), request), testCase.expectedRetry))
			})
		})
	}
}

func TestStopAsyncIgnoresStoppedAndUnknownContainers(t *testing.T) {
	store := newTestStore()
	store.MarkStopped("tenant")

	RequireNoError(t,
		CheckValue("the result for a stopped container", store.StopAsync(t.Context(), model.StopRequest{ContainerID: "tenant"}), false),
		CheckValue("the result for an unknown container", store.StopAsync(t.Context(), model.StopRequest{ContainerID: "other"}), false),
	)
}
