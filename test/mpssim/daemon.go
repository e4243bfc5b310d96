// Package mpssim simulates nvidia-cuda-mps-control without hardware, according to the v2 commands in NVIDIA's manual.
package mpssim

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const invalidCommandResponse = "Invalid command\n"

// Daemon is the MPS control daemon of one GPU. A Daemon is safe for concurrent use.
type Daemon struct {
	// UUID is the UUID of the GPU.
	UUID string
	// Chunks is the number of chunks of the GPU. A chunk is the allocation unit of MPS.
	Chunks int
	// ChunkSMs is the number of SMs in a chunk.
	ChunkSMs int

	mu sync.Mutex
	// controlPipePath is empty before the first start. The daemon is reachable for as long as the file exists.
	controlPipePath string
	// killFilePath is cgroup.kill in the daemon's cgroup. The daemon runs until the file is written.
	killFilePath string
	clients      []client
	// chunksByPartition holds the size of each partition by name. The names sort in the order of creation.
	chunksByPartition     map[string]int
	createdCount          int
	isRejectingPartitions bool
}

// RejectNewPartitions makes the creation of partitions fail, as it may while the GPU has clients.
func (d *Daemon) RejectNewPartitions() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isRejectingPartitions = true
}

// PartitionSizes returns the SM count of each partition, in the order of creation.
func (d *Daemon) PartitionSizes() []int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.isRunningLocked() {
		return nil
	}
	var sizes []int
	for _, name := range slices.Sorted(maps.Keys(d.chunksByPartition)) {
		sizes = append(sizes, d.chunksByPartition[name]*d.ChunkSMs)
	}
	return sizes
}

// RunCommand simulates cmd. It has the signature of nvidia.Options.RunCommand.
func (d *Daemon) RunCommand(cmd *exec.Cmd) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(cmd.Args, "-d") {
		return nil, d.startLocked(cmd)
	}
	if !d.isReachableLocked() {
		return []byte("Cannot find MPS control daemon process\n"), errors.New("exit status 1")
	}
	request, err := io.ReadAll(cmd.Stdin)
	if err != nil {
		return nil, err
	}
	return []byte(d.handleRequestLocked(strings.Fields(string(request)))), nil
}

// IsRunning reports whether the daemon has been started and not killed. A running daemon keeps the GPU open.
func (d *Daemon) IsRunning() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.isRunningLocked()
}

func (d *Daemon) isRunningLocked() bool {
	_, err := os.Stat(d.killFilePath)
	return d.killFilePath != "" && err != nil
}

func (d *Daemon) isReachableLocked() bool {
	_, err := os.Stat(d.controlPipePath)
	return d.isRunningLocked() && err == nil
}

func (d *Daemon) startLocked(cmd *exec.Cmd) error {
	switch {
	case d.isReachableLocked():
		return errors.New("the daemon is already running")
	case !slices.Contains(cmd.Args, "--static-partitioning"):
		return errors.New("the daemon cannot create partitions without --static-partitioning")
	case !cmd.SysProcAttr.UseCgroupFD:
		return errors.New("the daemon would be killed together with the agent, because it has no cgroup of its own")
	}
	for _, variable := range cmd.Env {
		if pipeDir, ok := strings.CutPrefix(variable, "CUDA_MPS_PIPE_DIRECTORY="); ok {
			d.controlPipePath = filepath.Join(cmd.SysProcAttr.Chroot, pipeDir, "control")
		}
	}
	cgroupDir, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", cmd.SysProcAttr.CgroupFD))
	if err != nil {
		return err
	}
	d.killFilePath = filepath.Join(cgroupDir, "cgroup.kill")
	d.chunksByPartition = map[string]int{}
	d.clients = nil
	return errors.Join(
		os.RemoveAll(d.killFilePath),
		// Like a cgroup with processes, the directory cannot be removed.
		os.WriteFile(filepath.Join(cgroupDir, "cgroup.procs"), nil, 0o600),
		os.WriteFile(d.controlPipePath, nil, 0o600),
		os.WriteFile(d.controlPipePath+"_privileged", nil, 0o600),
	)
}

// handleRequestLocked handles "lspart", "ps", "terminate_client <server PID> <client PID>",
// "sm_partition add <UUID> <chunks>" and "sm_partition rm <UUID> <name>".
func (d *Daemon) handleRequestLocked(fields []string) string {
	switch {
	case slices.Equal(fields, []string{"lspart"}):
		return d.formatPartitionTableLocked()
	case slices.Equal(fields, []string{"ps"}):
		return d.formatClientTableLocked()
	case len(fields) == 3 && fields[0] == "terminate_client":
		return d.terminateClientLocked(fields[1], fields[2])
	}
	if len(fields) != 4 || fields[0] != "sm_partition" || fields[2] != d.UUID {
		return invalidCommandResponse
	}
	switch fields[1] {
	case "add":
		return d.addPartitionLocked(fields[3])
	case "rm":
		return d.removePartitionLocked(fields[3])
	default:
		return invalidCommandResponse
	}
}

func (d *Daemon) countUsedChunksLocked() int {
	total := 0
	for _, chunkCount := range d.chunksByPartition {
		total += chunkCount
	}
	return total
}

func (d *Daemon) formatPartitionTableLocked() string {
	usedChunks := d.countUsedChunksLocked()
	freeChunks := d.Chunks - usedChunks
	var table strings.Builder
	table.WriteString("GPU  Partition  free  used  free  used  clients\n  chunk chunk SM SM\n")
	fmt.Fprintf(&table, "%.12s  -  %d  %d  %d  %d  -\n", d.UUID, freeChunks, usedChunks, freeChunks*d.ChunkSMs, usedChunks*d.ChunkSMs)
	for name, chunkCount := range d.chunksByPartition {
		clientsColumn := "-"
		if d.hasClientLocked(name) {
			clientsColumn = "Yes"
		}
		fmt.Fprintf(&table, "%.12s  %s  -  %d  -  %d  %s\n", d.UUID, name, chunkCount, chunkCount*d.ChunkSMs, clientsColumn)
	}
	return table.String()
}

func (d *Daemon) addPartitionLocked(chunkCountText string) string {
	chunkCount, err := strconv.Atoi(chunkCountText)
	freeChunks := d.Chunks - d.countUsedChunksLocked()
	if err != nil || d.isRejectingPartitions || chunkCount < 1 || chunkCount > freeChunks {
		return "Failed to fulfill request\n"
	}
	d.createdCount++
	name := fmt.Sprintf("Dx%03dAAA", d.createdCount)
	d.chunksByPartition[name] = chunkCount
	return fmt.Sprintf("Partition %s/%s created\n", d.UUID, name)
}

func (d *Daemon) removePartitionLocked(name string) string {
	if _, ok := d.chunksByPartition[name]; !ok {
		return invalidCommandResponse
	}
	if d.hasClientLocked(name) {
		return fmt.Sprintf("Partition %s in use\n", name)
	}
	delete(d.chunksByPartition, name)
	return fmt.Sprintf("Partition %s removed\n", name)
}
