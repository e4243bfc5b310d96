package agent

import (
	"testing"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestBurstableContainerIsProtectedOnlyUpToItsMinimum(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	// The reserve leaves a capacity of 10Gi.
	cardVRAM := size.FromQuantity(node.getReport(b580Card).Hardware.VRAM)
	node.setSettings(b580Card, model.Settings{Reserved: cardVRAM - 10*size.Gi})
	burstableGrant := newVRAMGrant(b580Card, size.Gi)
	burstableGrant.BurstLimit = 8 * size.Gi

	_, burstable := node.runPod("burstable", burstableGrant)
	node.waitForFile(getCgroupFile(burstable, "dmem.max"), formatB580Region("8589934592"))
	node.runPod("fixed", newVRAMGrant(b580Card, 6*size.Gi))

	// The cap was lowered before the fixed container was created, so these checks do not wait.
	RequireNoError(t,
		CheckValue("dmem.max", node.host.ReadFile(getCgroupFile(burstable, "dmem.max")), formatB580Region("4294967296")),
		CheckValue("dmem.min", node.host.ReadFile(getCgroupFile(burstable, "dmem.min")), formatB580Region("1073741824")),
		CheckContains(node.host.ReadFile(rootProtectionFile), "7516192768"),
	)
}
