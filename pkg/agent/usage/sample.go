package usage

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

var errUnsupported = errors.New("the card's driver does not report usage")

// readSample returns the VRAM usage and the load of card.
func (m *Manager) readSample(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, error) {
	reader, ok := card.Device.(device.UsageReader)
	if !ok {
		return model.UsageSample{}, errUnsupported
	}
	clients, err := reader.ListClients(ctx)
	if err != nil {
		return model.UsageSample{}, err
	}
	sample := m.attributeClients(ctx, cardName, card, clients)
	if snapshot := m.opts.Admission.FindCard(cardName); snapshot != nil {
		sample.GrantedContainers = listGrantedContainers(snapshot)
		clocks := m.opts.GetLatestClocks(cardName)
		sample.Power = model.PowerReading{Watts: clocks.Watts, IdleWatts: float64(snapshot.IdleWatts()), ClockMHz: int32(clocks.GPU.MHz)}
	}
	return sample, nil
}

func listGrantedContainers(card *state.CardSnapshot) []model.ContainerKey {
	var containers []model.ContainerKey
	for _, allocation := range card.Allocations {
		pod := types.NamespacedName{Namespace: allocation.Namespace, Name: allocation.Name}
		for index := range allocation.Grants {
			if granted := &allocation.Grants[index]; granted.Card == card.Name {
				containers = append(containers, model.ContainerKey{Pod: pod, PodUID: allocation.PodUID, Container: granted.Container})
			}
		}
	}
	return containers
}

// SampleVRAM returns the VRAM usage of card, which must be responding and must be a device.VRAMPoller. It may be called
// many times a second. Only the containers' peaks are recorded, so that a container that is stopped before the next
// SampleCard still gets a recommendation.
func (m *Manager) SampleVRAM(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, error) {
	poller, ok := card.Device.(device.VRAMPoller)
	if !ok {
		return model.UsageSample{}, errUnsupported
	}
	clients, err := poller.ListClientsWithoutLoad(ctx)
	if err != nil {
		return model.UsageSample{}, err
	}
	sample := m.attributeClients(ctx, cardName, card, clients)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.getOrCreateCardLocked(cardName).tracker.AddPeaks(sample)
	return sample, nil
}

// attributeClients assigns each of clients, which use card, to its container or to the host.
func (m *Manager) attributeClients(ctx context.Context, cardName string, card *model.Card, clients []device.Client) model.UsageSample {
	sample := model.UsageSample{At: time.Now()}
	if snapshot := m.opts.Admission.FindCard(cardName); snapshot != nil {
		sample.CardVRAM = snapshot.VRAM
	}
	clientsByContainerID := map[string][]device.Client{}
	for _, client := range clients {
		clientsByContainerID[client.ContainerID] = append(clientsByContainerID[client.ContainerID], client)
	}
	charges := m.newChargeReader(cardName, card, sample.At)
	hasHardCap := m.hasHardCap(cardName, card)
	failedContainerIDs := m.opts.MemoryLimits.ListFailedContainerIDs(cardName)
	for containerID, containerClients := range clientsByContainerID {
		container, exists := m.opts.Containers.Find(containerID)
		if !exists {
			sample.Processes = append(sample.Processes, containerClients...)
			continue
		}
		reading := sumClients(containerClients)
		reading.Pod = container.Pod.NamespacedName
		reading.PodUID = container.Pod.Record.PodUID
		reading.Container = container.Name
		reading.ContainerID = containerID
		limit := container.FindLimit(cardName)
		reading.Budget = limit.Cap
		reading.Guaranteed = limit.Budget
		reading.BurstLimit = sumBurstLimit(container, cardName)
		if hasHardCap && reading.Budget > 0 && !failedContainerIDs.Has(containerID) {
			reading.Cap = card.Hardware.Cap
		} else if container.HasLibraryCap && reading.Budget > 0 && reading.BurstLimit == 0 {
			// For a burstable container, the library has the burst limit instead of the current cap.
			reading.Cap = v1alpha1.CapLibrary
		}
		if charges != nil {
			kernelCharge := charges.readCharge(ctx, reading, container.Cgroup)
			// Neither figure is complete. The kernel charges the task that makes a buffer resident, which after an
			// eviction may be a kernel worker, and the clients omit a process that the scan has not found yet.
			reading.VRAM = max(reading.VRAM, kernelCharge.current)
			reading.KernelPeak = kernelCharge.peak
		}
		mayHaveSpill := reading.Budget > 0 && reading.SystemRAM > 0 && reading.VRAM+reading.SystemRAM > reading.Budget
		if ramReader, ok := card.Device.(device.RAMUsageReader); ok && mayHaveSpill {
			reading.ContainerRAM, reading.PodRAM = ramReader.ReadRAMUsage(ctx, container.Cgroup)
		}
		sample.Containers = append(sample.Containers, reading)
	}
	if charges != nil {
		m.storeCharges(cardName, charges)
	}
	return sample
}

// hasHardCap reports whether the hardware, the kernel or the driver limits the containers on card.
func (m *Manager) hasHardCap(cardName string, card *model.Card) bool {
	if card.Hardware.Cap == v1alpha1.CapHardware {
		return true
	}
	return card.MemoryLimitErr == nil && m.opts.Cards.EnforcementMode(cardName) == model.EnforcementEnforce
}

// sumBurstLimit returns the total burst limit of container on a card.
func sumBurstLimit(container model.PodContainer, cardName string) size.Bytes {
	var burstLimit size.Bytes
	for i := range container.Grants {
		if container.Grants[i].Card == cardName {
			burstLimit += container.Grants[i].BurstLimit
		}
	}
	return burstLimit
}

// sumClients returns the total VRAM, system RAM and load of the clients of one container.
func sumClients(clients []device.Client) model.UsageReading {
	var reading model.UsageReading
	// A container's clients mostly share buffers with each other, so only the largest shared amount is counted.
	var maxSharedVRAM size.Bytes
	for _, client := range clients {
		reading.VRAM += client.VRAM - client.SharedVRAM
		reading.SystemRAM += client.SystemRAM
		maxSharedVRAM = max(maxSharedVRAM, client.SharedVRAM)
		if client.Load == nil {
			continue
		}
		if reading.Load == nil {
			reading.Load = &device.Load{}
		}
		for engine, load := range client.Load {
			reading.Load[engine] = min(1, reading.Load[engine]+load)
		}
	}
	reading.VRAM += maxSharedVRAM
	return reading
}
