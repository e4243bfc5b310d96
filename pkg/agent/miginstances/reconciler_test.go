package miginstances

import (
	"context"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// driverWithoutCDI bypasses NVIDIA's CDI generator, which reads the real /proc for a MIG instance.
type driverWithoutCDI struct {
	device.MIGManager
}

func (driverWithoutCDI) PrepareInstanceAccess(_ context.Context, instance device.Instance) (device.Access, error) {
	return device.Access{CDIDevices: []string{instance.ID}}, nil
}

// testCard is a simulated H100 in MIG mode, behind the real NVIDIA driver.
type testCard struct {
	t      *testing.T
	host   *fakehost.Host
	nvml   *nvmlsim.Library
	gpu    *nvmlsim.GPU
	driver device.MIGManager
	bootID string
}

func newTestCard(t *testing.T) *testCard {
	t.Helper()
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
	library := nvmlsim.New(*NewCards(t, "{model: h100-80gb, mig: true}")[0].Status.Hardware)
	devices, err := nvidia.NewDriver(nvidia.Options{HostRoot: host.Root, LoadNVML: library.Load}).ListDevices(t.Context())
	RequireNoError(t, err)
	return &testCard{
		t:      t,
		host:   host,
		nvml:   library,
		gpu:    library.GPUs[0],
		driver: driverWithoutCDI{MIGManager: devices[0].(device.MIGManager)},
		bootID: "first",
	}
}

// createInstance creates an instance that is not in the journal.
func (c *testCard) createInstance(placement v1alpha1.MIGInstance) {
	c.t.Helper()
	RequireNoError(c.t, c.driver.CreateInstance(c.t.Context(), placement))
}

// reconcile runs one reconcile as a new process would, with no state but the journal file. A panic is returned as an
// error.
func (c *testCard) reconcile(claims ...claim) (reconcileResult, error) {
	c.t.Helper()
	cardJournal, err := openJournal(c.host.Root, "address", c.bootID)
	RequireNoError(c.t, err)
	cardReconciler := reconciler{cardName: "card", driver: c.driver, journal: cardJournal, actions: actions.NewRecorder(logr.Discard())}
	return devicecall.Call(c.t.Context(), func() (reconcileResult, error) { return cardReconciler.reconcile(c.t.Context(), claims) })
}

// requireReconciled requires that a reconcile succeeds and leaves expectedLayout on the card. A layout lists each
// instance as "<profile>@<first slice>".
func (c *testCard) requireReconciled(expectedLayout string, claims ...claim) reconcileResult {
	c.t.Helper()
	result, err := c.reconcile(claims...)
	RequireNoError(c.t, err, CheckValue("the MIG layout", c.gpu.DescribeLayout(), expectedLayout))
	return result
}

// crashAtCall makes the NVML call with callNumber, counted from 1, panic.
func (c *testCard) crashAtCall(callNumber int) {
	callCount := 0
	for _, method := range []string{
		"GetGpuInstances",
		"CreateGpuInstanceWithPlacement",
		"CreateComputeInstance",
		"ComputeInstance.Destroy",
		"GpuInstance.Destroy",
		"GetMigDeviceHandleByIndex",
	} {
		c.nvml.InjectFault(method, func() nvml.Return {
			callCount++
			if callCount == callNumber {
				panic("simulated crash")
			}
			return nvml.SUCCESS
		})
	}
}

func newPlacement(profile string, start, sliceCount int32) v1alpha1.MIGInstance {
	return v1alpha1.MIGInstance{Profile: profile, Start: start, Size: sliceCount}
}

func TestReconcileRecoversFromCrashAtAnyDriverCall(t *testing.T) {
	// A minimum count keeps the test from passing because no crash was injected.
	const minCrashPointCount = 20
	removed := claim{podUID: "a", placement: newPlacement("3g.40gb", 4, 4)}
	retained := claim{podUID: "b", placement: newPlacement("1g.10gb+me", 1, 1)}
	claimsDuringCrash := []claim{
		retained,
		{podUID: "c", placement: newPlacement("1g.20gb", 6, 2)},
		{podUID: "d", placement: newPlacement("2g.20gb", 4, 2)},
	}
	testCases := map[string]struct {
		claimsAfterCrash []claim
		expectedLayout   string
	}{
		"interrupted change is completed": {
			claimsAfterCrash: claimsDuringCrash,
			expectedLayout:   "1g.10gb+me@1 2g.20gb@2 2g.20gb@4 1g.20gb@6",
		},
		"interrupted change is undone": {
			claimsAfterCrash: []claim{retained},
			expectedLayout:   "1g.10gb+me@1 2g.20gb@2",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			for callNumber := 1; ; callNumber++ {
				card := newTestCard(t)
				// This foreign instance must survive every reconcile.
				card.createInstance(newPlacement("2g.20gb", 2, 2))
				result := card.requireReconciled("1g.10gb+me@1 2g.20gb@2 3g.40gb@4", removed, retained)
				retainedID := result.claims[retained].access.InstanceID

				card.crashAtCall(callNumber)
				if _, err := card.reconcile(claimsDuringCrash...); err == nil {
					// The reconcile makes fewer calls than callNumber, so every crash point has been tested.
					RequireNoError(t, CheckValue("whether there were enough crash points", callNumber > minCrashPointCount, true))
					return
				}

				result = card.requireReconciled(testCase.expectedLayout, testCase.claimsAfterCrash...)
				for _, podClaim := range testCase.claimsAfterCrash {
					RequireNoError(t, result.claims[podClaim].err)
				}
				RequireNoError(t,
					CheckValue("the retained instance", result.claims[retained].access.CDIDevices[0], retainedID),
					CheckValue("the number of foreign instances", len(result.foreign), 1),
				)
				card.requireReconciled("2g.20gb@2")
			}
		})
	}
}

func TestReconcileBorrowsOnlyIdleForeignInstances(t *testing.T) {
	const foreignLayout = "2g.20gb@0 3g.40gb@4"
	idle := claim{podUID: "a", placement: newPlacement("2g.20gb", 0, 2)}
	busy := claim{podUID: "b", placement: newPlacement("3g.40gb", 4, 4)}
	overlapping := claim{podUID: "c", placement: newPlacement("1g.10gb", 5, 1)}
	card := newTestCard(t)
	card.createInstance(idle.placement)
	card.createInstance(busy.placement)
	card.gpu.SetProcesses(nvmlsim.Process{PID: 1, Start: 4})

	result := card.requireReconciled(foreignLayout, idle, busy, overlapping)
	RequireNoError(t,
		result.claims[idle].err,
		CheckErrorContains(result.claims[busy].err, "did not create"),
		CheckErrorContains(result.claims[overlapping].err, device.ErrPlacementUnavailable.Error()),
	)

	// A tenant's own process does not make the borrowed instance count as taken.
	card.gpu.SetProcesses(nvmlsim.Process{PID: 1, Start: 4}, nvmlsim.Process{PID: 2, Start: 0})
	result = card.requireReconciled(foreignLayout, idle)
	RequireNoError(t, result.claims[idle].err)
	expectedForeign := []v1alpha1.ForeignInstance{{MIGInstance: idle.placement}, {MIGInstance: busy.placement, Taken: true}}
	if diff := cmp.Diff(expectedForeign, result.foreign); diff != "" {
		t.Errorf("unexpected foreign instances (-expected +actual):\n%s", diff)
	}

	// A borrowed instance is not destroyed when its claim ends.
	card.gpu.SetProcesses()
	card.requireReconciled(foreignLayout)
}

func TestFailedCreationDoesNotTakeOwnershipOfLaterInstance(t *testing.T) {
	podClaim := claim{podUID: "a", placement: newPlacement("2g.20gb", 0, 2)}
	card := newTestCard(t)
	card.nvml.FailMethod("CreateGpuInstanceWithPlacement", nvml.ERROR_NO_PERMISSION)
	card.requireReconciled("", podClaim)

	card.nvml.InjectFault("CreateGpuInstanceWithPlacement", nil)
	card.createInstance(podClaim.placement)
	card.requireReconciled("2g.20gb@0")
}

func TestInstanceIsRecreatedForNextPod(t *testing.T) {
	previous := claim{podUID: "previous", placement: newPlacement("7g.80gb", 0, 8)}
	next := claim{podUID: "next", placement: previous.placement}
	card := newTestCard(t)
	previousID := card.requireReconciled("7g.80gb@0", previous).claims[previous].access.InstanceID

	card.gpu.SetProcesses(nvmlsim.Process{PID: 1})
	result, err := card.reconcile(next)
	RequireNoError(t, CheckErrorContains(err, "in use"), CheckErrorContains(result.claims[next].err, "still in use"))

	card.gpu.SetProcesses()
	nextID := card.requireReconciled("7g.80gb@0", next).claims[next].access.InstanceID
	if nextID == "" || nextID == previousID {
		t.Errorf("the next pod got the instance %q, expected one that differs from %q", nextID, previousID)
	}
}
