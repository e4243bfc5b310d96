package intel

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/pkg/device/linux/drm"
	"github.com/berth-sh/berth/pkg/device/linux/kernelfile"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
)

var (
	_ device.UsageReader       = (*card)(nil)
	_ device.CgroupUsageReader = (*card)(nil)
	_ device.RAMUsageReader    = (*card)(nil)
)

// usageCache holds the previous usage reading of a card.
type usageCache struct {
	mu       sync.Mutex
	readTime time.Time
	// infosByClientID is nil before the first reading.
	infosByClientID map[string]drm.FDInfo
	clients         []device.Client
	// foreignFiles are the open files whose fdinfo has named another card. They are not read again, so that the cost of
	// a file with a nonstandard name does not grow with the number of cards.
	foreignFiles sets.Set[procscan.OpenFile]
}

// isKnownIdle reports whether there is a reading, and it found no client.
func (u *usageCache) isKnownIdle() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.infosByClientID != nil && len(u.clients) == 0
}

// ListClients implements device.UsageReader with the fdinfo of the processes that have the card open.
func (c *card) ListClients(context.Context) ([]device.Client, error) {
	c.usage.mu.Lock()
	defer c.usage.mu.Unlock()
	allFiles, err := c.driver.scanner.ListCached()
	if err != nil {
		return nil, err
	}
	var files []procscan.OpenFile
	foreignFiles := sets.New[procscan.OpenFile]()
	for _, file := range allFiles {
		switch {
		case !c.mayBeDeviceNode(file.Target):
		case c.usage.foreignFiles.Has(file):
			foreignFiles.Insert(file)
		default:
			files = append(files, file)
		}
	}
	c.usage.foreignFiles = foreignFiles

	// Reading an fdinfo would resume a suspended card, whose memory usage has not changed since the previous reading.
	if len(files) > 0 && c.usage.infosByClientID != nil && c.isSuspended() {
		clients := slices.Clone(c.usage.clients)
		for i := range clients {
			clients[i].Load = &device.Load{}
		}
		return clients, nil
	}
	return c.readClientsLocked(files)
}

// readClientsLocked reads the fdinfo of files and updates c.usage, whose lock the caller holds.
func (c *card) readClientsLocked(files []procscan.OpenFile) ([]device.Client, error) {
	now := c.driver.clock.Now()
	infosByClientID := map[string]drm.FDInfo{}
	var clients []device.Client
	for _, file := range files {
		content, err := kernelfile.Read(file.FDInfoPath)
		if err != nil {
			// The descriptor has been closed since the scan.
			continue
		}
		info, err := drm.ParseFDInfo(content)
		if err != nil && !file.IsStillOpen() {
			// The descriptor has been reused for a file whose fdinfo has another format, such as an io_uring.
			continue
		}
		if err != nil {
			return nil, err
		}
		// An empty address means that the descriptor has been reused for a file that is not a card.
		if info.Address != "" && info.Address != c.address && !c.hasDeviceNode(file.Target) {
			c.usage.foreignFiles.Insert(file)
		}
		// Duplicated and inherited descriptors belong to the same client.
		if _, isDuplicate := infosByClientID[info.ClientID]; isDuplicate || info.Address != c.address {
			continue
		}
		client, err := c.newClient(file.Process, info)
		if err != nil {
			return nil, err
		}
		previous := c.usage.infosByClientID[info.ClientID]
		info.ClampCounters(previous)
		client.Load = info.ComputeLoad(previous, now.Sub(c.usage.readTime))

		infosByClientID[info.ClientID] = info
		clients = append(clients, client)
	}
	c.usage.readTime = now
	c.usage.infosByClientID = infosByClientID
	c.usage.clients = clients
	return clients, nil
}

// newClient returns a client with the memory usage in info.
func (c *card) newClient(process device.Process, info drm.FDInfo) (device.Client, error) {
	client := device.Client{Process: process, SharedVRAM: min(info.SharedVRAM, info.VRAM)}
	switch {
	case c.isIntegrated():
		// An integrated GPU uses system memory as its VRAM.
		client.VRAM = info.SystemRAM
	case info.HasVRAMStats:
		client.VRAM = info.VRAM
		client.SystemRAM = info.SystemRAM
	default:
		return device.Client{}, errors.New("the kernel does not report memory usage by client; that needs Linux 6.8 or later")
	}
	return client, nil
}

// ReadCgroupUsage implements device.CgroupUsageReader.
func (c *card) ReadCgroupUsage(_ context.Context, cgroupsPath string) (current, peak size.Bytes) {
	if c.kernelDriver != driverXe {
		return 0, 0
	}
	return c.region.ReadUsage(cgroupsPath)
}

// ReadRAMUsage implements device.RAMUsageReader.
func (c *card) ReadRAMUsage(_ context.Context, cgroupsPath string) (container, pod device.RAMUsage) {
	return cgroup.ReadRAMUsage(c.cgroupRoot, cgroupsPath)
}
