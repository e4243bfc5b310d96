//go:build node

package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	// The GPUCards of newIntelCards.
	b580Card = "node1-0000-03-00-0"
	b60Card  = "node1-0000-04-00-0"

	// inspectDRMScript prints a container's environment and DRM devices, and opens its render node.
	inspectDRMScript = `env; echo nodes: $(ls /dev/dri) .; ls -l /dev/dri/by-path; ` +
		`stat -c 'fixed %t:%T' /dev/dri/berth-render; cat /dev/dri/berth-render`
	// renderNodeIsAllowed is the ENXIO from opening a device that has no driver. A forbidden device returns EPERM.
	renderNodeIsAllowed = "berth-render': No such device or address"
	// noDRMDevices is what inspectDRMScript prints in a container without a card.
	noDRMDevices = "nodes: ."

	firstRenderMinor = 128
)

// newIntelCards returns an Arc B580 with DRM index 0, and an Arc Pro B60 with index 1.
func newIntelCards() []fakehost.IntelGPU {
	return []fakehost.IntelGPU{
		{Address: "0000:03:00.0", Index: 0, VRAM: 12216 * size.Mi},
		{Address: "0000:04:00.0", Index: 1, VRAM: 24480 * size.Mi, PCIID: "e211"},
	}
}

// newRenumberedIntelCards returns the same cards with their DRM indexes swapped, as a reboot can leave them.
func newRenumberedIntelCards() []fakehost.IntelGPU {
	cards := newIntelCards()
	cards[0].Index = 1
	cards[1].Index = 0
	return cards
}

// selectB580 is a PodOption that restricts a pod to b580Card.
func selectB580(pod *corev1.Pod) {
	WithCardSelector("berth.sh/model=arc-b580")(pod)
}

// waitForGrantedDevices waits until each pod has the card and the budget of its grant, and no other card.
func (n *testNode) waitForGrantedDevices(cards []fakehost.IntelGPU, podNames ...string) {
	n.t.Helper()
	for _, podName := range podNames {
		granted := n.WaitForRunning(podName)[0]
		card := cards[slices.IndexFunc(cards, func(card fakehost.IntelGPU) bool {
			return objectname.ForCard(nodeName, card.Address) == granted.Card
		})]
		renderMinor := firstRenderMinor + card.Index
		n.waitForScriptOutput(podName, inspectDRMScript,
			renderNodeIsAllowed,
			"NVIDIA_VISIBLE_DEVICES=void",
			fmt.Sprintf("BERTH_VRAM_BYTES=%d\n", granted.VRAM),
			fmt.Sprintf("nodes: berth-render by-path card%d renderD%d .", card.Index, renderMinor),
			fmt.Sprintf("pci-%s-render -> ../renderD%d", card.Address, renderMinor),
			// stat prints the device number in hexadecimal, and e2 is DRM's major number 226.
			fmt.Sprintf("fixed e2:%x", renderMinor),
		)
	}
}
