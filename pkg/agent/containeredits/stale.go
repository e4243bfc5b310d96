package containeredits

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
)

// StopContainersWithStaleDevices stops the containers whose device nodes no longer refer to the devices that they were
// granted. This happens after a rebind or reset that the agent did not perform.
func (m *Manager) StopContainersWithStaleDevices(ctx context.Context) {
	// The containers are listed before the devices are looked up, so that no container is compared with a MIG instance
	// that was replaced before the container was created.
	containers := m.opts.Containers.ListRunningWithGrants()
	inventory := m.opts.Cards.Inventory()
	cardNameByChecksum := indexCardsByChecksum(inventory)

	for _, container := range containers {
		// The checksums are in the order of the grants. A device without device nodes has an empty checksum.
		for i, injected := range strings.Split(container.DeviceChecksum, model.ChecksumSeparator) {
			if i >= len(container.Grants) || injected == "" {
				continue
			}
			containerGrant := &container.Grants[i]
			current := m.findCurrentChecksum(inventory, container.Pod.Record.PodUID, containerGrant)
			hasChanged := current != "" && current != injected
			// The granted card may be unavailable while another card has taken over its device numbers.
			referencedCard, isReferenced := cardNameByChecksum[injected]
			refersToOtherCard := isReferenced && referencedCard != containerGrant.Card
			if hasChanged || refersToOtherCard {
				m.opts.Containers.StopAsync(ctx, newStaleDevicesStopRequest(container.ID, containerGrant.Card))
			}
		}
	}
}

// indexCardsByChecksum maps the device checksum of each card that has no fault to the name of the card.
func indexCardsByChecksum(inventory *model.Inventory) map[string]string {
	cardNameByChecksum := map[string]string{}
	for cardName, card := range inventory.Cards {
		if card.Fault == nil && card.DeviceChecksum != "" {
			cardNameByChecksum[card.DeviceChecksum] = cardName
		}
	}
	return cardNameByChecksum
}

// findCurrentChecksum returns the checksum that a container with containerGrant would get if it were created now. It
// returns "" if the device is unavailable or has no device nodes.
func (m *Manager) findCurrentChecksum(inventory *model.Inventory, podUID types.UID, containerGrant *grant.Grant) string {
	if containerGrant.IsMIG() {
		access, exists := m.opts.MIGInstances.FindAccess(containerGrant.Card, podUID, containerGrant.MIG)
		if !exists {
			return ""
		}
		return model.ComputeDeviceChecksum(access)
	}
	card := inventory.Cards[containerGrant.Card]
	if card == nil || card.Fault != nil {
		return ""
	}
	return card.DeviceChecksum
}

func newStaleDevicesStopRequest(containerID, cardName string) model.StopRequest {
	return model.StopRequest{
		ContainerID: containerID,
		GracePeriod: model.DeviceLossGracePeriod,
		Reason:      v1alpha1.EventCardChanged,
		Message:     fmt.Sprintf("the device nodes of card %s have changed; the container gets the new ones when it restarts", cardName),
	}
}
