// Package cuda calls NVIDIA's CUDA driver API, which it loads at run time. After initialization, CUDA keeps every GPU
// open until the process exits. The long-running agent therefore uses the API only in a child process, through Inspect.
package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// handle is an opaque pointer of CUDA, such as a CUcontext or a CUmodule.
type handle uintptr

// result is a CUresult.
type result int32

// smResource is a CUdevResource of the type CU_DEV_RESOURCE_TYPE_SM. The ABI fixes its size at 144 bytes.
type smResource struct {
	_                [96]byte
	smCount          uint32
	minPartitionSize uint32
	alignment        uint32
	_                [36]byte
}

// Constants from cuda.h.
const (
	success result = 0

	attributeIntegrated             = 18
	attributeComputeCapabilityMajor = 75
	resourceTypeSM                  = 1
	// greenContextDefaultStream is a mandatory flag of cuGreenCtxCreate.
	greenContextDefaultStream = 1
	// contextBlockingSync makes a waiting thread sleep, so that the CPU does not add to the power usage of a Jetson.
	contextBlockingSync = 4
)

// Library is the initialized CUDA driver library. Its function fields are named after the symbols that they call.
type Library struct {
	cuInit               func(flags uint32) result
	cuGetErrorString     func(code result, text **byte) result
	cuDriverGetVersion   func(version *int32) result
	cuDeviceGetCount     func(count *int32) result
	cuDeviceGet          func(device *int32, ordinal int32) result
	cuDeviceGetUUID      func(uuid *[16]byte, device int32) result
	cuDeviceGetPCIBusID  func(text *byte, size, device int32) result
	cuDeviceGetAttribute func(value *int32, attribute, device int32) result
	cuCtxCreate          func(context *handle, flags uint32, device int32) result
	cuCtxDestroy         func(context handle) result
	cuCtxSetCurrent      func(context handle) result
	cuModuleLoadData     func(module *handle, image string) result
	cuModuleGetFunction  func(function *handle, module handle, name string) result
	cuMemAlloc           func(pointer *uint64, size uint64) result
	cuStreamSynchronize  func(stream handle) result

	cuLaunchKernel func(
		function handle, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32,
		stream handle, parameters *unsafe.Pointer, extra handle,
	) result

	// greenContextErr is set if the library predates CUDA 12.4, and lacks the following functions.
	greenContextErr             error
	cuDeviceGetDevResource      func(device int32, resource *smResource, resourceType int32) result
	cuDevSmResourceSplitByCount func(groups *smResource, count *uint32, input, remainder *smResource, flags, minSMs uint32) result
	cuDevResourceGenerateDesc   func(descriptor *handle, resources *smResource, count uint32) result
	cuGreenCtxCreate            func(greenContext *handle, descriptor handle, device int32, flags uint32) result
	cuGreenCtxDestroy           func(greenContext handle) result
	cuGreenCtxGetDevResource    func(greenContext handle, resource *smResource, resourceType int32) result
	cuCtxFromGreenCtx           func(context *handle, greenContext handle) result
}

// Open loads and initializes the library at path.
func Open(path string) (*Library, error) {
	if path == "" {
		return nil, errors.New("libcuda.so.1 was not found; is NVIDIA's driver installed?")
	}
	sharedObject, err := purego.Dlopen(path, purego.RTLD_NOW)
	if err != nil {
		return nil, fmt.Errorf("loading the CUDA library: %w", err)
	}
	l := &Library{}
	if err := bindSymbols(sharedObject, map[string]any{
		"cuInit":               &l.cuInit,
		"cuGetErrorString":     &l.cuGetErrorString,
		"cuDriverGetVersion":   &l.cuDriverGetVersion,
		"cuDeviceGetCount":     &l.cuDeviceGetCount,
		"cuDeviceGet":          &l.cuDeviceGet,
		"cuDeviceGetUuid_v2":   &l.cuDeviceGetUUID,
		"cuDeviceGetPCIBusId":  &l.cuDeviceGetPCIBusID,
		"cuDeviceGetAttribute": &l.cuDeviceGetAttribute,
		"cuCtxCreate_v2":       &l.cuCtxCreate,
		"cuCtxDestroy_v2":      &l.cuCtxDestroy,
		"cuCtxSetCurrent":      &l.cuCtxSetCurrent,
		"cuModuleLoadData":     &l.cuModuleLoadData,
		"cuModuleGetFunction":  &l.cuModuleGetFunction,
		"cuMemAlloc_v2":        &l.cuMemAlloc,
		"cuLaunchKernel":       &l.cuLaunchKernel,
		"cuStreamSynchronize":  &l.cuStreamSynchronize,
	}); err != nil {
		return nil, err
	}
	l.greenContextErr = bindSymbols(sharedObject, map[string]any{
		"cuDeviceGetDevResource":      &l.cuDeviceGetDevResource,
		"cuDevSmResourceSplitByCount": &l.cuDevSmResourceSplitByCount,
		"cuDevResourceGenerateDesc":   &l.cuDevResourceGenerateDesc,
		"cuGreenCtxCreate":            &l.cuGreenCtxCreate,
		"cuGreenCtxDestroy":           &l.cuGreenCtxDestroy,
		"cuGreenCtxGetDevResource":    &l.cuGreenCtxGetDevResource,
		"cuCtxFromGreenCtx":           &l.cuCtxFromGreenCtx,
	})
	if err := l.checkResult("initializing CUDA", l.cuInit(0)); err != nil {
		return nil, err
	}
	return l, nil
}

// bindSymbols makes each function pointer in functionsBySymbol call its symbol.
func bindSymbols(sharedObject uintptr, functionsBySymbol map[string]any) error {
	for symbol, function := range functionsBySymbol {
		address, err := purego.Dlsym(sharedObject, symbol)
		if err != nil {
			return fmt.Errorf("the driver is too old to have %s", symbol)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}

// checkResult converts the result of one CUDA call to an error, which is nil for success.
func (l *Library) checkResult(operation string, code result) error {
	if code == success {
		return nil
	}
	var text *byte
	l.cuGetErrorString(code, &text)
	return fmt.Errorf("%s: %s (%d)", operation, unix.BytePtrToString(text), code)
}

// findFirstFailure returns the first of results that is a failure, or success if there is none. The calls that produced
// results have all run, including those after a failure.
func findFirstFailure(results ...result) result {
	for _, code := range results {
		if code != success {
			return code
		}
	}
	return success
}
