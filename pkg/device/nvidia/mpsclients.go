package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
)

const (
	// mpsCommand is both nvidia-cuda-mps-control and nvidia-cuda-mps-server, truncated to the 15 characters of
	// /proc/<pid>/comm.
	mpsCommand = "nvidia-cuda-mps"
	// cudaSuccess is the response to a terminate_client command that succeeded.
	cudaSuccess = "0"
)

var (
	// clientRowPattern captures the client's PID and the server's PID in a row of ps. The first columns are PID, ID and
	// SERVER. Both PIDs are those of the daemon's PID namespace, which is the node's.
	clientRowPattern = regexp.MustCompile(`(?m)^[ \t]*(\d+)[ \t]+\d+[ \t]+(\d+)[ \t]`)

	// A Jetson's GPU is not a ClientTerminator, because MPS cannot terminate clients on Tegra.
	_ device.ClientTerminator = (*card)(nil)
)

// TerminateClients implements device.ClientTerminator. It does not use NVML, so it works on a faulty card.
func (c *card) TerminateClients(ctx context.Context, containerID string) error {
	daemon := newMPSDaemon(c.driver.opts, c.session.driverRoot, c.address)
	if !fileExists(daemon.toAgentPath(daemon.stateDir)) {
		return nil
	}
	response, err := daemon.sendRequest(ctx, "ps")
	if err != nil {
		return err
	}

	var requests []string
	for _, row := range clientRowPattern.FindAllStringSubmatch(response, -1) {
		clientPID, _ := strconv.Atoi(row[1])
		request := fmt.Sprintf("terminate_client %s %d", row[2], clientPID)
		isInContainer := procscan.DescribeProcess(c.driver.opts.HostRoot, clientPID).ContainerID == containerID
		if isInContainer && !slices.Contains(requests, request) {
			requests = append(requests, request)
		}
	}
	var errs []error
	for _, request := range requests {
		response, err := daemon.sendRequest(ctx, request)
		if err == nil && strings.TrimSpace(response) != cudaSuccess {
			err = fmt.Errorf("MPS answered %q with %.200q", request, strings.TrimSpace(response))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// isOwnMPSProcess reports whether process is an MPS daemon that Berth started, or the server of one. The cgroup decides,
// because any process can choose its command name.
func isOwnMPSProcess(hostRoot string, process device.Process) bool {
	if process.Command != mpsCommand || process.ContainerID != "" {
		return false
	}
	cgroups, _ := os.ReadFile(filepath.Join(hostRoot, "proc", strconv.Itoa(process.PID), "cgroup"))
	return strings.Contains(string(cgroups), "/"+mpsCgroupPrefix)
}

// removeMPSServer returns clients without Berth's MPS server, whose memory is overhead of the driver and not use without
// a grant. NVML attributes the load of all MPS clients to their server. While the server has load, the load of a client
// that appears idle is therefore unknown.
func (c *card) removeMPSServer(clients []device.Client) []device.Client {
	serverIndex := slices.IndexFunc(clients, func(client device.Client) bool {
		return isOwnMPSProcess(c.driver.opts.HostRoot, client.Process)
	})
	if serverIndex < 0 {
		return clients
	}
	serverLoad := clients[serverIndex].Load
	clients = slices.Delete(clients, serverIndex, serverIndex+1)
	if serverLoad == nil || serverLoad[device.EngineCompute] == 0 {
		return clients
	}
	for index := range clients {
		if load := clients[index].Load; load != nil && load[device.EngineCompute] == 0 {
			clients[index].Load = nil
		}
	}
	return clients
}
