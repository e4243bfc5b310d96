package discovery

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

type fakeDriver struct {
	devices []device.Device
	err     error
}

func (d *fakeDriver) ListDevices(context.Context) ([]device.Device, error) {
	return d.devices, d.err
}

type usageReadingDevice struct {
	agenttest.Device
}

func (*usageReadingDevice) ListClients(context.Context) ([]device.Client, error) {
	return nil, nil
}

// hungDevice blocks in ReadHardware until released is closed.
type hungDevice struct {
	agenttest.Device
	released chan struct{}
}

func (d *hungDevice) ReadHardware(context.Context) (v1alpha1.Hardware, error) {
	<-d.released
	return v1alpha1.Hardware{}, nil
}

func newScanner(driver device.Driver) *Scanner {
	return &Scanner{Node: "node", Drivers: []device.Driver{driver}, Timeout: time.Second}
}

func TestScanClassifiesDevice(t *testing.T) {
	type summary struct {
		Cap      v1alpha1.CapKind
		NeedsCDI bool
		Fault    string
	}
	testCases := map[string]struct {
		gpu      device.Device
		expected summary
	}{
		"no limit and no usage readings": {
			gpu:      &agenttest.Device{},
			expected: summary{Cap: v1alpha1.CapNone},
		},
		"usage readings only": {
			gpu:      &usageReadingDevice{},
			expected: summary{Cap: v1alpha1.CapWatchdog},
		},
		"MIG mode": {
			gpu:      &agenttest.Device{Hardware: v1alpha1.Hardware{MIGProfiles: []v1alpha1.MIGProfile{{Name: "1g.10gb"}}}},
			expected: summary{Cap: v1alpha1.CapHardware, NeedsCDI: true},
		},
		"CDI device": {
			gpu:      &agenttest.Device{Access: device.Access{CDIDevices: []string{"berth.sh/nvidia=GPU-1"}}},
			expected: summary{Cap: v1alpha1.CapNone, NeedsCDI: true},
		},
		"access error": {
			gpu: &agenttest.Device{AccessErr: errors.New("no render node")},
			expected: summary{
				Cap:   v1alpha1.CapNone,
				Fault: "the card's devices cannot be injected into containers: no render node",
			},
		},
		"driver fault": {
			gpu:      &agenttest.Device{HardwareErr: &device.Fault{Cause: "wedged"}},
			expected: summary{Fault: "wedged"},
		},
		"other error": {
			gpu:      &agenttest.Device{HardwareErr: errors.New("I/O error")},
			expected: summary{Fault: "the card does not respond: I/O error"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			inventory := newScanner(&fakeDriver{devices: []device.Device{testCase.gpu}}).Scan(t.Context())

			RequireNoError(t, CheckValue("the number of cards", len(inventory.Cards), 1))
			for _, card := range inventory.Cards {
				actual := summary{NeedsCDI: card.NeedsCDI}
				if card.IsResponding() {
					actual.Cap = card.Hardware.Cap
				}
				if card.Fault != nil {
					actual.Fault = card.Fault.Error()
				}
				agenttest.RequireEqual(t, "card", actual, testCase.expected)
			}
		})
	}
}

func TestScanKeepsPreviousReadingOnlyWhileDriverIsPaused(t *testing.T) {
	testCases := map[string]struct {
		listErr            error
		hardwareErr        error
		expectedResponding bool
	}{
		"listing is paused": {listErr: fmt.Errorf("listing: %w", device.ErrPaused), expectedResponding: true},
		"reading is paused": {hardwareErr: device.ErrPaused, expectedResponding: true},
		"listing fails":     {listErr: errors.New("driver unloaded")},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			gpu := &agenttest.Device{PCIAddress: "a"}
			driver := &fakeDriver{devices: []device.Device{gpu}}
			scanner := newScanner(driver)
			scanner.Scan(t.Context())
			gpu.HardwareErr = testCase.hardwareErr
			if testCase.listErr != nil {
				*driver = fakeDriver{err: testCase.listErr}
			}

			inventory := scanner.Scan(t.Context())

			RequireNoError(t,
				CheckValue("IsResponding", inventory.Cards["node-a"].IsResponding(), testCase.expectedResponding),
				CheckValue("whether DriverErr is the driver's error", errors.Is(inventory.DriverErr, testCase.listErr), true),
			)
		})
	}
}

func TestScanIsolatesHungDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := &hungDevice{PCIAddress: "hung", released: make(chan struct{})}
		defer close(hung.released)
		driver := &fakeDriver{devices: []device.Device{hung, &agenttest.Device{PCIAddress: "healthy"}}}

		inventory := newScanner(driver).Scan(t.Context())

		RequireNoError(t,
			CheckErrorContains(inventory.Cards["node-hung"].Fault, "did not return in time"),
			inventory.Cards["node-healthy"].Fault,
		)
	})
}

func TestScanStopsTrustingPreviousReadingAfterLongPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := &fakeDriver{devices: []device.Device{&agenttest.Device{}}}
		scanner := newScanner(driver)
		requireResponding := func(expected bool) {
			t.Helper()
			cards := scanner.Scan(t.Context()).Cards
			RequireNoError(t, CheckValue("the number of cards", len(cards), 1))
			for _, card := range cards {
				RequireNoError(t, CheckValue("IsResponding()", card.IsResponding(), expected))
			}
		}
		requireResponding(true)

		*driver = fakeDriver{err: device.ErrPaused}
		requireResponding(true)
		time.Sleep(maxPauseDuration)
		requireResponding(true)
		time.Sleep(time.Second)
		requireResponding(false)
	})
}
