package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/core/size"
)

const tenantCommandName = "tenant"

// operation is what a tenantRequest asks for.
type operation string

const (
	// operationOpen opens the card. With CUDA it creates a context, which uses VRAM.
	operationOpen     operation = "open"
	operationAllocate operation = "allocate"
	// operationTimePartitions times a kernel in two Green Contexts.
	operationTimePartitions operation = "time-partitions"
)

type tenantRequest struct {
	Operation operation
	Bytes     size.Bytes
}

type tenantReply struct {
	Error    string
	IsDenied bool
	// SMCount is the number of SMs that CUDA shows to the process, in a reply to operationOpen.
	SMCount    int32
	Partitions partitionTimes
}

// partitionTimes are the durations of one kernel.
type partitionTimes struct {
	SMCounts [2]int
	// WholeCard is measured without partitions.
	WholeCard time.Duration
	// Alone is measured in the first partition while the second is idle, and Concurrent while the second is busy.
	Alone      time.Duration
	Concurrent time.Duration
}

// cardClient uses a card in the way that an application does.
type cardClient interface {
	handleRequest(request tenantRequest) (tenantReply, error)
}

// newTenantCommand returns the hidden subcommand that processLauncher runs.
func newTenantCommand() *cobra.Command {
	var driverName, address, renderNode, cudaLibrary string
	command := &cobra.Command{
		Use:    tenantCommandName,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var client cardClient = &cudaClient{libraryPath: cudaLibrary, address: address}
			if driverName == driverXe || driverName == driverI915 {
				client = &drmClient{driverName: driverName, renderNodePath: renderNode}
			}
			return serveRequests(client, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	command.Flags().StringVar(&driverName, "driver", "", "The name of the card's driver.")
	command.Flags().StringVar(&address, "address", "", "The address of the card.")
	command.Flags().StringVar(&renderNode, "render-node", "", "The path of an Intel card's render node.")
	command.Flags().StringVar(&cudaLibrary, "cuda-library", "", "The path of libcuda.so.1.")
	return command
}

// serveRequests answers each request until in ends, which happens when the parent process exits.
func serveRequests(client cardClient, in io.Reader, out io.Writer) error {
	decoder := json.NewDecoder(in)
	encoder := json.NewEncoder(out)
	for {
		var request tenantRequest
		err := decoder.Decode(&request)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		reply, err := client.handleRequest(request)
		if err != nil {
			reply = tenantReply{Error: err.Error(), IsDenied: errors.Is(err, errAllocationDenied)}
		}
		if err := encoder.Encode(reply); err != nil {
			return fmt.Errorf("writing a reply: %w", err)
		}
	}
}
