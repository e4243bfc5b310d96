package workingsets

import (
	"testing"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/size"
)

func TestIsObsolete(t *testing.T) {
	newRepack := func(phase v1alpha1.RepackPhase, vram size.Bytes) *v1alpha1.GPURepack {
		return &v1alpha1.GPURepack{
			CreationTimestamp: controllertest.NewTime(0),
			Spec:              v1alpha1.GPURepackSpec{Growth: &v1alpha1.BudgetGrowth{MinVRAM: size.Gi.Quantity(), VRAM: vram.Quantity()}},
			Status:            v1alpha1.GPURepackStatus{Phase: phase},
		}
	}
	// The existing GPURepack requests 4Gi. phase and age describe that GPURepack.
	testCases := map[string]struct {
		phase    v1alpha1.RepackPhase
		age      time.Duration
		desired  *v1alpha1.GPURepack
		expected bool
	}{
		"waiting, same budget":         {desired: newRepack("", 4*size.Gi)},
		"waiting, other budget":        {desired: newRepack("", 5*size.Gi), expected: true},
		"waiting, no longer outgrown":  {expected: true},
		"reserved, no longer outgrown": {phase: v1alpha1.RepackHeld},
		"failed recently":              {phase: v1alpha1.RepackFailed, age: 3 * time.Minute, desired: newRepack("", 4*size.Gi)},
		"failed long ago":              {phase: v1alpha1.RepackFailed, age: time.Hour, desired: newRepack("", 4*size.Gi), expected: true},
		"done, no longer outgrown":     {phase: v1alpha1.RepackDone, age: time.Hour},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := isObsolete(newRepack(testCase.phase, 4*size.Gi), testCase.desired, controllertest.NewTime(testCase.age).Time)
			controllertest.ExpectEqual(t, "result", testCase.expected, actual)
		})
	}
}
