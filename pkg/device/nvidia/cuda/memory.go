package cuda

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/berth-sh/berth/pkg/core/size"
)

// outOfMemory is CUDA_ERROR_OUT_OF_MEMORY.
const outOfMemory result = 2

// ErrOutOfMemory means that the driver denied an allocation.
var ErrOutOfMemory = errors.New("out of memory")

// NewWorker returns a worker with an ordinary context, which lasts until the process exits.
func (g *GPU) NewWorker() (*Worker, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	worker := &Worker{library: g.library}
	code := g.library.cuCtxCreate(&worker.context, contextBlockingSync, g.device)
	if err := g.library.checkResult("creating a context", code); err != nil {
		return nil, err
	}
	if err := worker.loadKernel(); err != nil {
		return nil, errors.Join(err, worker.destroyContext())
	}
	return worker, nil
}

// Allocate allocates VRAM, which stays allocated until the worker's context is destroyed.
func (w *Worker) Allocate(amount size.Bytes) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := w.makeCurrent(); err != nil {
		return err
	}
	var pointer uint64
	code := w.library.cuMemAlloc(&pointer, uint64(amount))
	if code == outOfMemory {
		return fmt.Errorf("allocating %s: %w", amount, ErrOutOfMemory)
	}
	return w.library.checkResult("allocating "+amount.String(), code)
}
