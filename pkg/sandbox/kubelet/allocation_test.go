package kubelet

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/test/fixture"
)

func TestApplyUsage(t *testing.T) {
	// The container runs under a driver cap of 4Gi.
	testCases := map[string]struct {
		burstLimit         size.Bytes
		oldVRAM            size.Bytes
		desiredVRAM        size.Bytes
		expectedErr        error
		expectedVRAM       size.Bytes
		expectedDelay      time.Duration
		expectedEventCount int
	}{
		"allocation within the cap": {oldVRAM: size.Gi, desiredVRAM: 4 * size.Gi, expectedVRAM: 4 * size.Gi},
		"fixed container fails above the cap": {
			oldVRAM:            size.Gi,
			desiredVRAM:        5 * size.Gi,
			expectedErr:        simulated.ErrOutOfMemory,
			expectedVRAM:       size.Gi,
			expectedEventCount: 1,
		},
		"burstable container retries above the cap": {
			burstLimit:         8 * size.Gi,
			oldVRAM:            size.Gi,
			desiredVRAM:        5 * size.Gi,
			expectedVRAM:       size.Gi,
			expectedDelay:      allocationRetryPeriod,
			expectedEventCount: 1,
		},
		"burstable container creates its context first": {
			burstLimit:    8 * size.Gi,
			desiredVRAM:   5 * size.Gi,
			expectedVRAM:  contextVRAM,
			expectedDelay: contextDuration,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			card := simulated.NewCard(*fixture.NewCards(t, "a30")[0].Status.Hardware)
			recorder := events.NewFakeRecorder(1)
			c := &container{}
			c.status.Name = "main"
			c.status.ContainerID = "id"
			c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
			podGrant := grant.Grant{Container: "main", Card: "card", VRAM: size.Gi, BurstLimit: tc.burstLimit}
			sandbox := &podSandbox{
				pod:        model.Pod{Record: grant.Record{Grants: []grant.Grant{podGrant}}},
				recorder:   recorder,
				clock:      clocktesting.NewFakePassiveClock(time.Unix(1000, 0)),
				cards:      map[string]*simulated.Card{"card": card},
				containers: []*container{c},
			}
			pod := fixture.NewPod("p", "")
			fixture.RequireNoError(t,
				card.SetMemoryLimit(t.Context(), "id", 4*size.Gi),
				sandbox.applyUsage(c, pod, gpuUsage{vram: tc.oldVRAM}, true),
			)

			if err := sandbox.applyUsage(c, pod, gpuUsage{vram: tc.desiredVRAM}, false); !errors.Is(err, tc.expectedErr) {
				t.Errorf("applyUsage() = %v, expected %v", err, tc.expectedErr)
			}

			clients, err := card.ListClients(t.Context())
			fixture.RequireNoError(t, err,
				fixture.CheckValue("the VRAM", clients[0].VRAM, tc.expectedVRAM),
				fixture.CheckValue("the delay", sandbox.computeAllocationDelay(), tc.expectedDelay),
				fixture.CheckValue("the count of events", len(recorder.Events), tc.expectedEventCount),
			)
		})
	}
}
