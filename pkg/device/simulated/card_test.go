package simulated_test

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/test/fixture"
)

func newCard(t *testing.T, fleetEntry string) *simulated.Card {
	t.Helper()
	return simulated.NewCard(*fixture.NewCards(t, fleetEntry)[0].Status.Hardware)
}

func newInstance(profile string, start, sliceCount int32) v1alpha1.MIGInstance {
	return v1alpha1.MIGInstance{Profile: profile, Start: start, Size: sliceCount}
}

// newMIGCard returns an H100 with an idle instance 1g.10gb+me at slice 0, and an instance 3g.40gb at slice 4 in which the
// container "running" uses 1Gi.
func newMIGCard(t *testing.T) *simulated.Card {
	t.Helper()
	card := newCard(t, "{model: h100-80gb, mig: true}")
	fixture.RequireNoError(t,
		card.CreateInstance(t.Context(), newInstance("1g.10gb+me", 0, 1)),
		card.CreateInstance(t.Context(), newInstance("3g.40gb", 4, 4)),
		card.StartProcess(simulated.Process{ContainerID: "running", VRAM: size.Gi, Instance: newInstance("3g.40gb", 4, 4)}),
	)
	return card
}

// newSharedCard returns an Arc B580 on which the container "running" uses 8Gi.
func newSharedCard(t *testing.T) *simulated.Card {
	t.Helper()
	card := newCard(t, "arc-b580")
	fixture.RequireNoError(t, card.StartProcess(simulated.Process{ContainerID: "running", VRAM: 8 * size.Gi}))
	return card
}

func TestCreateInstance(t *testing.T) {
	testCases := map[string]struct {
		card     *simulated.Card
		instance v1alpha1.MIGInstance
		expected error
	}{
		"free placement": {
			card:     newMIGCard(t),
			instance: newInstance("2g.20gb", 2, 2),
		},
		"overlapping placement": {
			card:     newMIGCard(t),
			instance: newInstance("1g.10gb", 6, 1),
			expected: device.ErrPlacementUnavailable,
		},
		"profile at its instance limit": {
			card:     newMIGCard(t),
			instance: newInstance("1g.10gb+me", 1, 1),
			expected: device.ErrPlacementUnavailable,
		},
		"illegal start": {
			card:     newMIGCard(t),
			instance: newInstance("2g.20gb", 1, 2),
			expected: device.ErrIllegalPlacement,
		},
		"wrong size": {
			card:     newMIGCard(t),
			instance: newInstance("3g.40gb", 0, 3),
			expected: device.ErrIllegalPlacement,
		},
		"card without MIG": {
			card:     newSharedCard(t),
			instance: newInstance("3g.40gb", 4, 4),
			expected: device.ErrMIGDisabled,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if err := tc.card.CreateInstance(t.Context(), tc.instance); !errors.Is(err, tc.expected) {
				t.Errorf("CreateInstance() = %v, expected %v", err, tc.expected)
			}
		})
	}
}

func TestDestroyInstance(t *testing.T) {
	testCases := map[string]struct {
		instance v1alpha1.MIGInstance
		expected error
	}{
		"idle instance":    {instance: newInstance("1g.10gb+me", 0, 1)},
		"busy instance":    {instance: newInstance("3g.40gb", 4, 4), expected: device.ErrInstanceInUse},
		"missing instance": {instance: newInstance("1g.10gb", 2, 1), expected: device.ErrInstanceNotFound},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if err := newMIGCard(t).DestroyInstance(t.Context(), tc.instance); !errors.Is(err, tc.expected) {
				t.Errorf("DestroyInstance() = %v, expected %v", err, tc.expected)
			}
		})
	}
}

func TestStartProcess(t *testing.T) {
	instance := newInstance("3g.40gb", 4, 4)
	testCases := map[string]struct {
		card     *simulated.Card
		process  simulated.Process
		expected error
	}{
		"no instance on a MIG card": {
			card:     newMIGCard(t),
			process:  simulated.Process{ContainerID: "new"},
			expected: device.ErrInstanceNotFound,
		},
		"growth within the instance": {
			card:    newMIGCard(t),
			process: simulated.Process{ContainerID: "running", VRAM: 39 * size.Gi, Instance: instance},
		},
		"growth beyond the instance": {
			card:     newMIGCard(t),
			process:  simulated.Process{ContainerID: "running", VRAM: 40 * size.Gi, Instance: instance},
			expected: simulated.ErrOutOfMemory,
		},
		"second process within the free VRAM": {
			card:    newSharedCard(t),
			process: simulated.Process{ContainerID: "new", VRAM: 3 * size.Gi},
		},
		"second process beyond the free VRAM": {
			card:     newSharedCard(t),
			process:  simulated.Process{ContainerID: "new", VRAM: 4 * size.Gi},
			expected: simulated.ErrOutOfMemory,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if err := tc.card.StartProcess(tc.process); !errors.Is(err, tc.expected) {
				t.Errorf("StartProcess() = %v, expected %v", err, tc.expected)
			}
		})
	}
}

func TestFaultyCardDoesNotRespond(t *testing.T) {
	for _, kind := range simulated.FaultKinds() {
		t.Run(string(kind), func(t *testing.T) {
			card := newSharedCard(t)
			card.InjectFault(kind, nil)
			if _, err := card.ReadHardware(t.Context()); err == nil {
				t.Error("ReadHardware() succeeded, expected an error")
			}
		})
	}
}
