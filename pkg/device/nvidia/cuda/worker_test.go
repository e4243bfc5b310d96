package cuda

import (
	"slices"
	"strings"
	"testing"
	"unsafe"
)

// newRecordingLibrary returns a Library that appends the name of each call to calls. Only failingCall fails.
func newRecordingLibrary(calls *[]string, failingCall string) *Library {
	const contextIsDestroyed result = 709
	record := func(name string) result {
		*calls = append(*calls, name)
		if name == failingCall {
			return contextIsDestroyed
		}
		return success
	}
	return &Library{
		cuGetErrorString:    func(result, **byte) result { return success },
		cuCtxSetCurrent:     func(handle) result { return record("cuCtxSetCurrent") },
		cuModuleLoadData:    func(*handle, string) result { return record("cuModuleLoadData") },
		cuModuleGetFunction: func(*handle, handle, string) result { return record("cuModuleGetFunction") },
		cuMemAlloc:          func(*uint64, uint64) result { return record("cuMemAlloc") },
		cuStreamSynchronize: func(handle) result { return record("cuStreamSynchronize") },
		cuLaunchKernel: func(_ handle, _, _, _, _, _, _, _ uint32, _ handle, _ *unsafe.Pointer, _ handle) result {
			return record("cuLaunchKernel")
		},
	}
}

// After a failed cuCtxSetCurrent, a call would use the thread's previous context, which belongs to another worker.
func TestWorkerStopsAtFirstFailedCall(t *testing.T) {
	testCases := map[string]struct {
		run      func(*Worker) error
		allCalls []string
	}{
		"loadKernel": {
			run:      (*Worker).loadKernel,
			allCalls: []string{"cuCtxSetCurrent", "cuModuleLoadData", "cuModuleGetFunction", "cuMemAlloc"},
		},
		"RunKernel": {
			run:      func(worker *Worker) error { return worker.RunKernel(1) },
			allCalls: []string{"cuCtxSetCurrent", "cuLaunchKernel", "cuStreamSynchronize"},
		},
	}
	for name, tc := range testCases {
		for index, failingCall := range tc.allCalls {
			t.Run(name+" with a failure of "+failingCall, func(t *testing.T) {
				var actual []string
				err := tc.run(&Worker{library: newRecordingLibrary(&actual, failingCall)})
				if err == nil || !strings.Contains(err.Error(), "709") {
					t.Errorf("The error is %v, expected the code 709", err)
				}
				if expected := tc.allCalls[:index+1]; !slices.Equal(actual, expected) {
					t.Errorf("The calls are %v, expected %v", actual, expected)
				}
			})
		}
	}
}
