package mpssim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ServerPID is the PID of the daemon's server. It is above any real PID.
const ServerPID = 1 << 24

// terminate_client responds with a CUresult.
const (
	cudaSuccessResponse      = "0\n"
	cudaInvalidValueResponse = "1\n"
)

// client is a process that is connected to the server.
type client struct {
	pid           int
	partitionName string
	isTerminated  bool
}

// ConnectClient connects a process to the server. partitionID is the value of CUDA_MPS_SM_PARTITION.
func (d *Daemon) ConnectClient(pid int, partitionID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, partitionName, _ := strings.Cut(partitionID, "/")
	d.clients = append(d.clients, client{pid: pid, partitionName: partitionName})
}

// KillClient disconnects a process that is killed with work in flight. The error means that the process was not
// terminated first, which leaves the server and its other clients in an undefined state.
func (d *Daemon) KillClient(pid int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	index := slices.IndexFunc(d.clients, func(connected client) bool { return connected.pid == pid })
	if index < 0 {
		return fmt.Errorf("process %d is not a client", pid)
	}
	wasTerminated := d.clients[index].isTerminated
	d.clients = slices.Delete(d.clients, index, index+1)
	if !wasTerminated {
		return fmt.Errorf("client %d was killed without terminate_client", pid)
	}
	return nil
}

// IsClientTerminated reports whether terminate_client has ended the GPU work of a connected process.
func (d *Daemon) IsClientTerminated(pid int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.clients, func(connected client) bool { return connected.pid == pid && connected.isTerminated })
}

func (d *Daemon) hasClientLocked(partitionName string) bool {
	return slices.ContainsFunc(d.clients, func(connected client) bool { return connected.partitionName == partitionName })
}

func (d *Daemon) formatClientTableLocked() string {
	var table strings.Builder
	table.WriteString("PID  ID  SERVER  DEVICE  NAMESPACE  COMMAND\n")
	for _, connected := range d.clients {
		fmt.Fprintf(&table, "%d  0  %d  %.22s  4026531836  python\n", connected.pid, ServerPID, d.UUID)
	}
	return table.String()
}

func (d *Daemon) terminateClientLocked(serverPID, clientPID string) string {
	index := slices.IndexFunc(d.clients, func(connected client) bool { return strconv.Itoa(connected.pid) == clientPID })
	if serverPID != strconv.Itoa(ServerPID) || index < 0 {
		return cudaInvalidValueResponse
	}
	d.clients[index].isTerminated = true
	return cudaSuccessResponse
}
