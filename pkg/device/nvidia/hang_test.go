package nvidia

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// newTwoCardOptions returns the options of a Driver for a node with two cards, and the node's NVML.
func newTwoCardOptions(t *testing.T) (Options, *nvmlsim.Library) {
	t.Helper()
	cards := fixture.NewCards(t, "rtx-4090, rtx-4090")
	library := nvmlsim.New(*cards[0].Status.Hardware, *cards[1].Status.Hardware)
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, len(cards))
	return Options{HostRoot: host.Root, LoadNVML: library.Load, RunSMI: library.RunSMI}, library
}

func listTwoCards(t *testing.T, opts Options) (first, second *card) {
	t.Helper()
	devices, err := NewDriver(opts).ListDevices(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("the number of cards", len(devices), 2))
	return devices[0].(*card), devices[1].(*card)
}

// hangFirstCall blocks the next call of an NVML method until the returned function is called.
func hangFirstCall(library *nvmlsim.Library, method string) (unblock func()) {
	unblocked := make(chan struct{})
	var callCount atomic.Int64
	library.InjectFault(method, func() nvml.Return {
		callNumber := callCount.Add(1)
		if callNumber == 1 {
			<-unblocked
		}
		return nvml.SUCCESS
	})
	return func() { close(unblocked) }
}

func TestHungCallBlocksResetButNotOtherCards(t *testing.T) {
	opts, library := newTwoCardOptions(t)
	synctest.Test(t, func(t *testing.T) {
		first, second := listTwoCards(t, opts)
		unblock := hangFirstCall(library, "GetName")
		go func() { _, _ = first.ReadHardware(t.Context()) }()
		synctest.Wait()

		if err := second.Reset(t.Context(), device.ResetMethodGPU); !errors.Is(err, device.ErrResetBlocked) {
			t.Errorf("Reset() = %v, expected %v", err, device.ErrResetBlocked)
		}
		if _, err := second.ReadHardware(t.Context()); err != nil {
			t.Errorf("ReadHardware() of the other card = %v, expected no error", err)
		}
		if _, err := second.ListProcesses(t.Context()); !errors.Is(err, errCallHung) {
			t.Errorf("ListProcesses() = %v, expected %v", err, errCallHung)
		}

		unblock()
		synctest.Wait()
		fixture.RequireNoError(t, second.Reset(t.Context(), device.ResetMethodGPU))
		fixture.RequireNoError(t, fixture.CheckValue("the reset count", library.GPUs[1].ResetCount(), 1))
	})
}

func TestUnkillableResetCommandDoesNotKeepOtherCardsPaused(t *testing.T) {
	opts, _ := newTwoCardOptions(t)
	synctest.Test(t, func(t *testing.T) {
		opts.RunSMI = func(context.Context, string, ...string) error {
			<-t.Context().Done()
			return nil
		}
		first, second := listTwoCards(t, opts)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()

		fixture.RequireNoError(t, fixture.CheckErrorContains(first.Reset(ctx, device.ResetMethodGPU), "waiting for nvidia-smi"))
		_, err := second.ReadHardware(t.Context())
		fixture.RequireNoError(t, err)
	})
}

func TestCardThatIsHungAtStartupDoesNotHideOtherCards(t *testing.T) {
	opts, library := newTwoCardOptions(t)
	synctest.Test(t, func(t *testing.T) {
		unblock := hangFirstCall(library, "DeviceGetHandleByIndex")
		defer unblock()

		devices, err := NewDriver(opts).ListDevices(t.Context())

		fixture.RequireNoError(t,
			fixture.CheckErrorContains(err, "does not respond"),
			fixture.CheckValue("the number of cards", len(devices), 1),
		)
	})
}

func TestUnkillableInspectionDoesNotBlockCards(t *testing.T) {
	opts, _ := newTwoCardOptions(t)
	synctest.Test(t, func(t *testing.T) {
		var inspectionCount atomic.Int64
		opts.InspectCUDA = func(context.Context, string) ([]cuda.Info, error) {
			inspectionCount.Add(1)
			<-t.Context().Done()
			return nil, t.Context().Err()
		}
		first, second := listTwoCards(t, opts)
		start := time.Now()

		for _, current := range []*card{first, second, first} {
			hardware, err := current.ReadHardware(t.Context())
			fixture.RequireNoError(t, err, fixture.CheckValue("the SM layout", hardware.SMs, v1alpha1.SMLayout{}))
		}
		fixture.RequireNoError(t,
			fixture.CheckValue("the total wait", time.Since(start), inspectTimeout),
			fixture.CheckValue("the number of inspections", inspectionCount.Load(), 1),
		)
	})
}
