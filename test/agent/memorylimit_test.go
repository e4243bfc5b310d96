package agent

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// rootProtectionFile has the sum of the budgets of all capped containers.
const rootProtectionFile = fakehost.CgroupRoot + "/kubepods/dmem.min"

func TestMemoryLimitsFollowTenantsAndPolicy(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	_, small := node.runPod("small", newVRAMGrant(b580Card, size.Gi))
	_, large := node.runPod("large", newVRAMGrant(b580Card, 2*size.Gi))
	smallLimitFile := getCgroupFile(small, "dmem.max")
	RequireNoError(t,
		CheckContains(node.host.ReadFile(smallLimitFile), "1073741824"),
		CheckContains(node.host.ReadFile(getCgroupFile(large, "../dmem.min")), "2147483648"),
		CheckContains(node.host.ReadFile(rootProtectionFile), "3221225472"),
	)
	node.waitForMetric("berth_agent_actions_total", 2, "admit_pod", "success")
	node.waitForMetric("berth_agent_actions_total", 0, "set_memory_limit", "error")

	// A limit that is lost is set again.
	node.host.WriteFile(smallLimitFile, formatB580Region("max\n"))
	node.waitForFile(smallLimitFile, formatB580Region("1073741824"))
	node.runtime.RemoveContainer(large)
	node.waitForFile(rootProtectionFile, formatB580Region("1073741824"))

	node.setSettings(b580Card, model.Settings{Observe: true})
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "False Observing")
	node.waitForFile(smallLimitFile, formatB580Region("max"))
	node.waitForFile(rootProtectionFile, formatB580Region("0"))
	_, observed := node.runPod("observed", newVRAMGrant(b580Card, size.Gi))
	node.waitForFile(getCgroupFile(observed, "dmem.max"), formatB580Region("max"))

	node.setSettings(b580Card, model.Settings{})
	node.waitForFile(rootProtectionFile, formatB580Region("2147483648"))
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "True Kernel")
	for _, event := range node.listEvents() {
		if event.Type == corev1.EventTypeWarning {
			t.Errorf("unexpected warning event: %+v", event)
		}
	}
}

func TestMemoryProtectionIsRemovedAfterOutages(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	firstSandbox, _ := node.runPod("ends-during-agent-outage", newVRAMGrant(b580Card, size.Gi))
	_, secondContainer := node.runPod("ends-during-card-outage", newVRAMGrant(b580Card, 5*size.Gi))

	node.host.SetIntelGPUs()
	node.waitForCondition(b580Card, v1alpha1.ConditionHealthy, "False")
	node.runtime.RemoveContainer(secondContainer)
	node.host.SetIntelGPUs(newB580())
	node.waitForFile(rootProtectionFile, formatB580Region("1073741824"))

	node.stopAgent()
	node.runtime.StopPod(firstSandbox)
	node.startAgent()
	node.waitForFile(rootProtectionFile, formatB580Region("0"))
}

func TestUnknownSettingsLeaveMemoryLimitsUnchanged(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	_, capped := node.runPod("capped", newVRAMGrant(b580Card, size.Gi))
	node.stopAgent()
	node.host.RemoveAll("state")

	node.startAgentWithSettings(nil)
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "Unknown SettingsUnknown")
	_, uncapped := node.runPod("uncapped", newVRAMGrant(b580Card, 2*size.Gi))
	RequireNoError(t,
		CheckContains(node.host.ReadFile(getCgroupFile(uncapped, "dmem.max")), " max"),
		CheckContains(node.host.ReadFile(getCgroupFile(capped, "dmem.max")), "1073741824"),
	)

	node.setSettings(b580Card, model.Settings{})
	node.waitForFile(getCgroupFile(uncapped, "dmem.max"), formatB580Region("2147483648"))
}
