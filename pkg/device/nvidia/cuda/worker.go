package cuda

import (
	_ "embed"
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

const (
	kernelName      = "burn"
	threadsPerBlock = 256
	// outputBytes is the size of the float32 that the kernel writes.
	outputBytes = 4
)

// kernelPTX is a compute-bound kernel with a fixed amount of work per thread.
//
//go:embed burn.ptx
var kernelPTX string

// Worker is a CUDA context that runs a compute-bound kernel.
type Worker struct {
	// SMCount is the number of SMs in the worker's Green Context, or 0 if the worker uses the whole GPU.
	SMCount int

	library      *Library
	context      handle
	greenContext handle
	kernel       handle
	// outputPointer is the device address of the kernel's output.
	outputPointer uint64
}

// WorkerPair is two workers on one GPU.
type WorkerPair [2]*Worker

// Close destroys the contexts of both workers.
func (p WorkerPair) Close() error {
	var errs []error
	for _, worker := range p {
		if worker != nil {
			errs = append(errs, worker.destroyContext())
		}
	}
	return errors.Join(errs...)
}

// NewTimeSlicedWorkers returns two workers with ordinary contexts. They time-slice the whole GPU, as two pods would.
func (g *GPU) NewTimeSlicedWorkers() (WorkerPair, error) {
	return g.newWorkers(func(worker *Worker, _ int) error {
		return g.library.checkResult("creating a context", g.library.cuCtxCreate(&worker.context, contextBlockingSync, g.device))
	})
}

// NewPartitionedWorkers returns two workers that each have a Green Context with half of the SMs.
func (g *GPU) NewPartitionedWorkers() (WorkerPair, error) {
	halves, err := g.splitSMsInHalf()
	if err != nil {
		return WorkerPair{}, err
	}
	return g.newWorkers(func(worker *Worker, index int) error {
		return worker.createGreenContext(g.device, &halves[index])
	})
}

// newWorkers returns two workers that are ready to run the kernel. createContext creates the context of each. After an
// error, every context that was created is destroyed.
func (g *GPU) newWorkers(createContext func(worker *Worker, index int) error) (WorkerPair, error) {
	// The current CUDA context is a property of the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var pair WorkerPair
	for index := range pair {
		worker := &Worker{library: g.library}
		pair[index] = worker
		if err := createContext(worker, index); err != nil {
			return WorkerPair{}, errors.Join(err, pair.Close())
		}
		if err := worker.loadKernel(); err != nil {
			return WorkerPair{}, errors.Join(err, pair.Close())
		}
	}
	return pair, nil
}

// splitSMsInHalf returns the two largest equal groups of SMs that the driver can form.
func (g *GPU) splitSMsInHalf() ([2]smResource, error) {
	var halves [2]smResource
	all, err := g.readSMResource()
	if err != nil {
		return halves, err
	}
	// The SM clusters may not divide evenly, so the size is reduced until the driver returns two groups.
	halfSMCount := g.SMs.Count / 2
	maxSMCount := halfSMCount - halfSMCount%g.SMs.Alignment
	for smCount := maxSMCount; smCount >= g.SMs.Minimum; smCount -= g.SMs.Alignment {
		var remainder smResource
		groupCount := uint32(len(halves))
		code := g.library.cuDevSmResourceSplitByCount(&halves[0], &groupCount, &all, &remainder, 0, uint32(smCount))
		if code == success && int(groupCount) == len(halves) {
			return halves, nil
		}
	}
	return halves, fmt.Errorf("the %d SMs of the GPU cannot be split into two partitions", g.SMs.Count)
}

// createGreenContext gives the worker a Green Context, which is a CUDA context that is confined to the SMs in resource.
func (w *Worker) createGreenContext(device int32, resource *smResource) error {
	l := w.library
	var descriptor handle
	if err := l.checkResult("describing a partition", l.cuDevResourceGenerateDesc(&descriptor, resource, 1)); err != nil {
		return err
	}
	code := l.cuGreenCtxCreate(&w.greenContext, descriptor, device, greenContextDefaultStream)
	if err := l.checkResult("creating a Green Context", code); err != nil {
		return err
	}
	var assigned smResource
	contextResult := l.cuCtxFromGreenCtx(&w.context, w.greenContext)
	resourceResult := l.cuGreenCtxGetDevResource(w.greenContext, &assigned, resourceTypeSM)
	if err := l.checkResult("reading a Green Context", findFirstFailure(contextResult, resourceResult)); err != nil {
		return err
	}
	w.SMCount = int(assigned.smCount)
	return nil
}

// loadKernel compiles the kernel in the worker's context, and allocates the kernel's output buffer.
func (w *Worker) loadKernel() error {
	l := w.library
	if err := w.makeCurrent(); err != nil {
		return err
	}
	var module handle
	if err := l.checkResult("compiling the kernel", l.cuModuleLoadData(&module, kernelPTX)); err != nil {
		return err
	}
	if err := l.checkResult("finding the kernel", l.cuModuleGetFunction(&w.kernel, module, kernelName)); err != nil {
		return err
	}
	return l.checkResult("allocating the kernel's output", l.cuMemAlloc(&w.outputPointer, outputBytes))
}

// makeCurrent binds the worker's context to the calling thread. After an error the thread keeps its previous context, so
// the caller must make no further call.
func (w *Worker) makeCurrent() error {
	return w.library.checkResult("selecting the context", w.library.cuCtxSetCurrent(w.context))
}

// RunKernel launches the kernel with blockCount thread blocks, and waits for it to finish.
func (w *Worker) RunKernel(blockCount int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const (
		defaultStream  = 0
		noSharedMemory = 0
		noExtraOptions = 0
	)
	l := w.library
	parameters := [1]unsafe.Pointer{unsafe.Pointer(&w.outputPointer)}

	if err := w.makeCurrent(); err != nil {
		return err
	}
	launchResult := l.cuLaunchKernel(w.kernel,
		uint32(blockCount), 1, 1, // The grid is one-dimensional,
		threadsPerBlock, 1, 1, // and so is each block.
		noSharedMemory, defaultStream, &parameters[0], noExtraOptions)
	if err := l.checkResult("launching the kernel", launchResult); err != nil {
		return err
	}
	return l.checkResult("running the kernel", l.cuStreamSynchronize(defaultStream))
}

func (w *Worker) destroyContext() error {
	switch {
	case w.greenContext != 0:
		return w.library.checkResult("destroying a Green Context", w.library.cuGreenCtxDestroy(w.greenContext))
	case w.context != 0:
		return w.library.checkResult("destroying a context", w.library.cuCtxDestroy(w.context))
	default:
		return nil
	}
}
