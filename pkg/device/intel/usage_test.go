package intel

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func TestListClientsStopsReadingFileOfAnotherCard(t *testing.T) {
	const pid = 1 << 23
	owner := fakehost.IntelGPU{Address: testAddress, VRAM: 12 * size.Gi}
	host := fakehost.New(t)
	host.SetIntelGPUs(owner, fakehost.IntelGPU{Address: "0000:04:00.0", Index: 1, VRAM: 12 * size.Gi})
	host.AddProcess(pid, "ffmpeg", "")
	host.AddFileDescriptor(pid, 3, "/dev/dri/berth-render", owner.FormatFDInfo(1, size.Gi, 0))
	devices, err := NewDriver(host.Root).ListDevices(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("the number of cards", len(devices), 2))
	describeClients := func(gpu device.Device) string {
		clients, err := gpu.(device.UsageReader).ListClients(t.Context())
		return fmt.Sprintf("%d clients, failed=%t", len(clients), err != nil)
	}
	for range 2 {
		fixture.RequireNoError(t,
			fixture.CheckValue("the owning card", describeClients(devices[0]), "1 clients, failed=false"),
			fixture.CheckValue("the other card", describeClients(devices[1]), "0 clients, failed=false"),
		)
	}

	// A malformed fdinfo fails every card that reads it.
	host.AddFileDescriptor(pid, 3, "/dev/dri/berth-render", "truncated")
	fixture.RequireNoError(t,
		fixture.CheckValue("the owning card", describeClients(devices[0]), "0 clients, failed=true"),
		fixture.CheckValue("the other card", describeClients(devices[1]), "0 clients, failed=false"),
	)
}

func TestListClientsIgnoresReusedDescriptor(t *testing.T) {
	const pid = 1 << 23
	gpu := fakehost.IntelGPU{Address: testAddress, VRAM: 12 * size.Gi}
	host := fakehost.New(t)
	host.SetIntelGPUs(gpu)
	host.AddProcess(pid, "node", "")
	host.AddFileDescriptor(pid, 3, "/dev/dri/berth-render", gpu.FormatFDInfo(1, size.Gi, 0))
	host.AddFileDescriptor(pid, 4, "/dev/dri/berth-render", gpu.FormatFDInfo(2, size.Gi, 0))
	devices, err := NewDriver(host.Root).ListDevices(t.Context())
	fixture.RequireNoError(t, err)
	reader := devices[0].(device.UsageReader)
	clients, err := reader.ListClients(t.Context())
	fixture.RequireNoError(t, err, fixture.CheckValue("the number of clients", len(clients), 2))

	host.AddFileDescriptor(pid, 3, "anon_inode:[io_uring]", "PollList:\n  op=6, task_works=0\n")
	clients, err = reader.ListClients(t.Context())

	fixture.RequireNoError(t, err, fixture.CheckValue("the number of clients after the reuse", len(clients), 1))
}
