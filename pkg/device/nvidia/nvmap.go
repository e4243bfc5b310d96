package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

const (
	// nvmapClientsPath lists the allocations of nvmap, the memory manager of a Jetson. The file has a header, one row
	// per client, and a total. A buffer that several clients share is divided equally among them.
	nvmapClientsPath = "sys/kernel/debug/nvmap/iovmm/clients"
	// nvmapNamesWidth is the width in bytes of the first two columns, which are the names of the client and its process.
	// The columns are skipped by their width, because a process can set its name to anything, including a newline.
	nvmapNamesWidth = 18 + 1 + 18
)

var (
	// nvmapNumbersPattern captures the PID and the size in KiB that follow the names.
	nvmapNumbersPattern = regexp.MustCompile(`^ +(\d{1,9}) +(\d{1,9})K\n`)
	nvmapTotalPattern   = regexp.MustCompile(`^total +\d+K\n$`)

	errNvmapFormat = errors.New("nvmap's list of clients is in an unknown format")

	_ device.UsageReader = (*tegraCard)(nil)
	_ device.VRAMPoller  = (*tegraCard)(nil)
)

// nvmapClient is one row of nvmapClientsPath.
type nvmapClient struct {
	pid  int
	vram size.Bytes
}

// ListClients implements device.UsageReader. A Jetson reports only the load of the whole GPU, so every client has the
// same Load.
func (c *tegraCard) ListClients(ctx context.Context) ([]device.Client, error) {
	clients, err := c.ListClientsWithoutLoad(ctx)
	if err != nil {
		return nil, err
	}
	load := c.readLoad()
	for i := range clients {
		clients[i].Load = load
	}
	return clients, nil
}

// ListClientsWithoutLoad implements device.VRAMPoller.
func (c *tegraCard) ListClientsWithoutLoad(context.Context) ([]device.Client, error) {
	clients, err := c.readNvmapClients()
	for i := range clients {
		clients[i].Process = procscan.DescribeProcess(c.hostRoot, clients[i].PID)
	}
	return clients, err
}

// ReadUsedVRAM implements device.VRAMPoller.
func (c *tegraCard) ReadUsedVRAM(context.Context) (size.Bytes, error) {
	clients, err := c.readNvmapClients()
	var total size.Bytes
	for _, client := range clients {
		total += client.VRAM
	}
	return total, err
}

// readNvmapClients returns the PID and VRAM of each client that has allocated memory.
func (c *tegraCard) readNvmapClients() ([]device.Client, error) {
	content, err := os.ReadFile(filepath.Join(c.hostRoot, nvmapClientsPath))
	if err != nil {
		return nil, fmt.Errorf("listing nvmap's clients (is debugfs mounted?): %w", err)
	}
	rows, err := parseNvmapClients(string(content))
	if err != nil {
		return nil, err
	}

	var clients []device.Client
	for _, row := range rows {
		if row.vram > 0 {
			clients = append(clients, device.Client{PID: row.pid, VRAM: row.vram})
		}
	}
	return clients, nil
}

// parseNvmapClients parses the content of nvmapClientsPath. A truncated table is an error.
func parseNvmapClients(table string) ([]nvmapClient, error) {
	_, remaining, _ := strings.Cut(table, "\n")
	var rows []nvmapClient
	for !nvmapTotalPattern.MatchString(remaining) {
		remaining = remaining[min(nvmapNamesWidth, len(remaining)):]
		match := nvmapNumbersPattern.FindStringSubmatch(remaining)
		if match == nil {
			return nil, errNvmapFormat
		}
		// The pattern accepts only valid numbers.
		pid, _ := strconv.Atoi(match[1])
		kibibytes, _ := strconv.Atoi(match[2])
		rows = append(rows, nvmapClient{pid: pid, vram: size.Bytes(kibibytes) * 1024})
		remaining = remaining[len(match[0]):]
	}
	return rows, nil
}

// readLoad returns the load of the GPU, or nil if it is unknown.
func (c *tegraCard) readLoad() *device.Load {
	gpuDir := sysfs.Dir(filepath.Join(c.hostRoot, devfreqDir, c.Address()))
	perMille, err := strconv.Atoi(gpuDir.ReadString("device/load"))
	if err != nil {
		return nil
	}
	return &device.Load{device.EngineCompute: min(1, float64(perMille)/1000)}
}
