package throttle

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

type fakeClockReader struct {
	agenttest.Device
	sample device.ClockSample
	err    error
}

func (r *fakeClockReader) ReadClocks(context.Context) (device.ClockSample, error) {
	return r.sample, r.err
}

// testEnv is a Manager for one busy card in the power mode "25W", whose stored calibration is 5 W idle and 20 W
// throttled.
type testEnv struct {
	*agenttest.Node
	reader  *fakeClockReader
	manager *Manager
	// admissionIdleWatts is the argument of the latest call to SetIdleWatts.
	admissionIdleWatts int32
	changeCount        int
}

func (e *testEnv) SetIdleWatts(_ string, idleWatts int32) {
	e.admissionIdleWatts = idleWatts
}

func (*testEnv) ListIdlePods(string) sets.Set[types.UID] {
	return nil
}

func newTestEnv() *testEnv {
	reader := &fakeClockReader{sample: newSample(1000, 1, 10)}
	env := &testEnv{Node: agenttest.NewNode(agenttest.NewCard(reader)), reader: reader}
	env.Card.Hardware.PowerMode = "25W"
	env.manager = NewManager(Options{
		StoredCalibrations: map[string]Calibration{agenttest.CardName: {PowerMode: "25W", IdleWatts: 5, ThrottleWatts: 20}},
		Cards:              env,
		Admission:          env,
		Containers:         env,
		Usage:              env,
		OnChange:           func() { env.changeCount++ },
	})
	return env
}

func (e *testEnv) takeSamples(ctx context.Context, count int) {
	for range count {
		e.manager.SampleCard(ctx, agenttest.CardName, e.Card)
	}
}

func TestSampleCardUpdatesCalibration(t *testing.T) {
	releasedAt := &metav1.Time{Time: time.Unix(1, 0)}
	testCases := map[string]struct {
		change   func(env *testEnv)
		expected Calibration
	}{
		"no change": {
			change:   func(*testEnv) {},
			expected: Calibration{PowerMode: "25W", IdleWatts: 5, ThrottleWatts: 20},
		},
		"throttling begins": {
			change:   func(env *testEnv) { env.reader.sample = newSample(500, 1, 17.6) },
			expected: Calibration{PowerMode: "25W", IdleWatts: 5, ThrottleWatts: 18},
		},
		"lower idle power": {
			change:   func(env *testEnv) { env.reader.sample = newSample(300, 0, 3) },
			expected: Calibration{PowerMode: "25W", IdleWatts: 3, ThrottleWatts: 20},
		},
		"card is released": {
			change:   func(env *testEnv) { env.CardSettings.ReleasedAt = releasedAt },
			expected: Calibration{PowerMode: "25W", IdleWatts: 5, ReleasedAt: releasedAt},
		},
		"power mode changes": {
			change:   func(env *testEnv) { env.Card.Hardware.PowerMode = "MAXN" },
			expected: Calibration{PowerMode: "MAXN"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv()
			testCase.change(env)

			env.takeSamples(t.Context(), 3)

			agenttest.RequireEqual(t, "calibration", env.manager.ListCalibrations()[agenttest.CardName], testCase.expected)
			RequireNoError(t, CheckValue("the idle power of admission", env.admissionIdleWatts, testCase.expected.IdleWatts))
		})
	}
}

func TestSampleCardToleratesReadFailures(t *testing.T) {
	readErr := errors.New("I/O error")
	testCases := map[string]struct {
		err                 error
		failureCount        int
		expectedErr         error
		expectedChangeCount int
	}{
		"three failures": {err: readErr, failureCount: 3},
		"ten failures":   {err: readErr, failureCount: 10, expectedErr: readErr, expectedChangeCount: 1},
		"paused driver":  {err: device.ErrPaused, failureCount: 10},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv()
			env.takeSamples(t.Context(), 1)
			env.changeCount = 0
			env.reader.err = testCase.err

			env.takeSamples(t.Context(), testCase.failureCount)

			RequireNoError(t,
				CheckValue("the error of Status", env.manager.Status(agenttest.CardName).Err, testCase.expectedErr),
				CheckValue("the number of changes", env.changeCount, testCase.expectedChangeCount),
			)
		})
	}
}
