package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

const (
	// blocksPerSM makes a kernel last for milliseconds, so that the cost of its launch is negligible.
	blocksPerSM = 256
	// kernelRunCount is the number of runs from which the duration of a kernel is computed.
	kernelRunCount = 20
)

// cudaClient uses an NVIDIA card through the CUDA driver API.
type cudaClient struct {
	libraryPath string
	address     string

	gpu    *cuda.GPU
	worker *cuda.Worker
}

func (c *cudaClient) handleRequest(request tenantRequest) (tenantReply, error) {
	switch request.Operation {
	case operationOpen:
		return c.open()
	case operationAllocate:
		err := c.worker.Allocate(request.Bytes)
		if errors.Is(err, cuda.ErrOutOfMemory) {
			return tenantReply{}, errAllocationDenied
		}
		return tenantReply{}, err
	case operationTimePartitions:
		times, err := c.timePartitions()
		return tenantReply{Partitions: times}, err
	default:
		return tenantReply{}, fmt.Errorf("unknown operation %q", request.Operation)
	}
}

func (c *cudaClient) open() (tenantReply, error) {
	library, err := cuda.Open(c.libraryPath)
	if err != nil {
		return tenantReply{}, err
	}
	gpus, err := library.ListGPUs()
	if err != nil {
		return tenantReply{}, err
	}
	for _, gpu := range gpus {
		// The only GPU of a Jetson has no PCI address.
		if gpu.Address == c.address || (gpu.Integrated && len(gpus) == 1) {
			c.gpu = gpu
			c.worker, err = gpu.NewWorker()
			return tenantReply{SMCount: gpu.SMs.Count}, err
		}
	}
	return tenantReply{}, fmt.Errorf("none of CUDA's %d GPUs has the address %s", len(gpus), c.address)
}

func (c *cudaClient) timePartitions() (times partitionTimes, err error) {
	blockCount := blocksPerSM * int(c.gpu.SMs.Count)
	times.WholeCard, err = timeKernel(c.worker, blockCount)
	if err != nil {
		return times, err
	}
	pair, err := c.gpu.NewPartitionedWorkers()
	if err != nil {
		return times, err
	}
	defer func() { err = errors.Join(err, pair.Close()) }()
	times.SMCounts = [2]int{pair[0].SMCount, pair[1].SMCount}
	times.Alone, err = timeKernel(pair[0], blockCount)
	if err != nil {
		return times, err
	}

	ctx, stopNeighbor := context.WithCancel(context.Background())
	var neighbor errgroup.Group
	neighbor.Go(func() error { return runKernelsUntilDone(ctx, pair[1], blockCount) })
	times.Concurrent, err = timeKernel(pair[0], blockCount)
	stopNeighbor()
	return times, errors.Join(err, neighbor.Wait())
}

// timeKernel returns the mean duration of a kernel, after a first run that lets the clock rise.
func timeKernel(worker *cuda.Worker, blockCount int) (time.Duration, error) {
	if err := worker.RunKernel(blockCount); err != nil {
		return 0, err
	}
	startTime := time.Now()
	for range kernelRunCount {
		if err := worker.RunKernel(blockCount); err != nil {
			return 0, err
		}
	}
	return time.Since(startTime) / kernelRunCount, nil
}

func runKernelsUntilDone(ctx context.Context, worker *cuda.Worker, blockCount int) error {
	for ctx.Err() == nil {
		if err := worker.RunKernel(blockCount); err != nil {
			return err
		}
	}
	return nil
}
