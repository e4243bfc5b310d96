package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/containerd/nri/pkg/api"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nriruntime"
)

// listEdits returns one line for each environment variable, device and mount of adjustment.
func listEdits(adjustment *api.ContainerAdjustment) []string {
	var edits []string
	for _, variable := range adjustment.GetEnv() {
		edits = append(edits, variable.Key+"="+variable.Value)
	}
	for _, node := range adjustment.GetLinux().GetDevices() {
		edits = append(edits, fmt.Sprintf("%s %d:%d %o", node.Path, node.Major, node.Minor, node.FileMode.GetValue()))
	}
	for _, cdiDevice := range adjustment.GetCDIDevices() {
		edits = append(edits, cdiDevice.Name)
	}
	for _, mount := range adjustment.GetMounts() {
		edits = append(edits, "mount "+mount.Destination)
	}
	return edits
}

// formatEdits returns the lines of listEdits, each followed by a newline.
func formatEdits(adjustment *api.ContainerAdjustment) string {
	return strings.Join(listEdits(adjustment), "\n") + "\n"
}

func TestIntelContainerGetsOnlyItsCard(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.startAgent()
	sandbox := node.runSandbox("llm", newVRAMGrant(b60Card, 6120*size.Mi))
	container := nriruntime.NewContainer(sandbox, "main", parentCgroup)
	container.Mounts = []*api.Mount{{Destination: "/dev/dri", Source: "/dev/dri"}, {Destination: "/models"}}

	adjustment, err := node.runtime.CreateContainer(container)
	RequireNoError(t, err)
	expected := []string{
		"BERTH_CARDS=" + b60Card,
		"BERTH_VRAM_BYTES=6417285120",
		"BERTH_VRAM_FRACTION=0.25",
		"BERTH_VRAM_POOL_FRACTION=0.218627",
		"NVIDIA_VISIBLE_DEVICES=void",
		"FLAGS_gpu_memory_limit_mb=5352",
		"TF_FORCE_GPU_ALLOW_GROWTH=true",
		"TF_PER_DEVICE_MEMORY_LIMIT_MB=6120",
		"XLA_PYTHON_CLIENT_MEM_FRACTION=0.218627",
		"/dev/dri/card1 226:1 666",
		"/dev/dri/renderD129 226:129 666",
		"/dev/dri/berth-render 226:129 666",
		"mount /dev/dri/by-path",
		// NRI marks a removed mount with a minus sign.
		"mount -/dev/dri",
	}
	if diff := cmp.Diff(expected, listEdits(adjustment)); diff != "" {
		t.Fatalf("unexpected edits (-expected +actual):\n%s", diff)
	}

	byPathSource := adjustment.Mounts[0].Source
	links, err := filepath.Glob(node.host.Path(byPathSource, "*"))
	RequireNoError(t, err, CheckValue("the number of by-path links", len(links), 2))
	target, err := os.Readlink(node.host.Path(byPathSource, "pci-0000:04:00.0-render"))
	RequireNoError(t, err, CheckValue("the target of the render link", target, "../renderD129"))
}

func TestContainerWithoutGrantInTenantPodGetsNoCard(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.startAgent()
	sandbox := node.runSandbox("llm", newVRAMGrant(b60Card, 6120*size.Mi))

	_, adjustment, err := node.createContainer(sandbox, "logger")
	RequireNoError(t, err, CheckValue("the edits", formatEdits(adjustment), "NVIDIA_VISIBLE_DEVICES=void\n"))

	// Both the image and the pod set the variable.
	container := nriruntime.NewContainer(sandbox, "logger", parentCgroup)
	container.Env = []string{"NVIDIA_VISIBLE_DEVICES=all", "PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"}
	adjustment, err = node.runtime.CreateContainer(container)
	RequireNoError(t, err, CheckContains(formatEdits(adjustment), "berth.sh/env=void"))
}

func TestContainersCreatedInReverseOrderGetTheirOwnGrants(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.startAgent()
	firstSandbox := node.runSandbox("small", newVRAMGrant(b580Card, size.Gi))
	secondSandbox := node.runSandbox("large", newVRAMGrant(b60Card, 20*size.Gi))

	_, adjustment, err := node.createContainer(secondSandbox, "main")
	RequireNoError(t, err, CheckContains(formatEdits(adjustment), "BYTES=21474836480\n", "berth-render 226:129"))
	_, adjustment, err = node.createContainer(firstSandbox, "main")
	RequireNoError(t, err, CheckContains(formatEdits(adjustment), "BYTES=1073741824\n", "berth-render 226:128"))
}

// Each pod has a budget of 4Gi on each of two 16Gi cards. With a hard limit the container sees only its budget, so
// the fraction is 1. Without one the container sees the whole cards, so the fraction is 0.25.
func TestVRAMFractionIsRelativeToVisibleMemory(t *testing.T) {
	node := newTestNode(t)
	node.installNVIDIA(card16GiEntry + ", " + card16GiEntry)
	node.startAgent()
	requireFraction := func(podName, expected string) {
		t.Helper()
		sandbox := node.runSandbox(podName, newVRAMGrant(firstNVIDIACard, 4*size.Gi), newVRAMGrant(secondNVIDIACard, 4*size.Gi))
		_, adjustment, err := node.createContainer(sandbox, "main")
		RequireNoError(t, err, CheckContains(formatEdits(adjustment),
			"BYTES=8589934592\n",
			"FRACTION="+expected+"\n",
			"berth.sh/nvidia="+node.nvml.GPUs[0].UUID(),
			"berth.sh/nvidia="+node.nvml.GPUs[1].UUID(),
		))
	}

	requireFraction("capped", "1")

	node.nvml.FailMethod("SetMemoryLimits_v1", nvml.ERROR_NO_PERMISSION)
	_, failedContainer := node.runPod("failed", newVRAMGrant(firstNVIDIACard, size.Gi))
	node.runtime.RemoveContainer(failedContainer)
	requireFraction("after-limit-failure", "0.25")

	node.nvml.SetSymbolMissing(memoryLimitSymbol, true)
	node.waitForCondition(secondNVIDIACard, v1alpha1.ConditionEnforced, "True Watchdog", "R615")
	requireFraction("uncapped", "0.25")
}

func TestConflictingGrantIsRejected(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.installNVIDIA(migH100Entry)
	node.startAgent()
	// The B580 has 12216Mi, so this pod leaves 4024Mi. The budgets must sum to strictly less than the VRAM.
	node.runPod("first", newVRAMGrant(b580Card, 8*size.Gi))
	node.runPod("whole", grant.Grant{Card: b60Card, VRAM: 20 * size.Gi, Exclusive: true})
	node.runSandbox("half", newMIGGrant("3g.40gb", 4, 4))

	testCases := map[string]struct {
		grant         grant.Grant
		expectedError string
	}{
		"budget equals the free VRAM": {
			grant:         newVRAMGrant(b580Card, 4024*size.Mi),
			expectedError: "does not fit",
		},
		"zero budget": {
			grant:         newVRAMGrant(b580Card, 0),
			expectedError: "has no budget",
		},
		"exclusive grant on a card with a tenant": {
			grant:         grant.Grant{Card: b580Card, VRAM: size.Gi, Exclusive: true},
			expectedError: "exclusive grant conflicts with pod default/first",
		},
		"card with an exclusive tenant": {
			grant:         newVRAMGrant(b60Card, size.Gi),
			expectedError: "exclusive grant conflicts with pod default/whole",
		},
		"card of another node": {
			grant:         newVRAMGrant("other-0000-03-00-0", size.Gi),
			expectedError: "does not list it",
		},
		"replaced device": {
			grant:         grant.Grant{Card: b580Card, VRAM: size.Gi, HardwareID: "8086:56a0:8086:1020"},
			expectedError: "the device was replaced",
		},
		"VRAM grant on a MIG card": {
			grant:         newVRAMGrant(firstNVIDIACard, size.Gi),
			expectedError: "the card's MIG mode is",
		},
		"illegal MIG placement": {
			grant:         newMIGGrant("2g.20gb", 1, 2),
			expectedError: "has no placement",
		},
		"overlapping MIG placement": {
			grant:         newMIGGrant("1g.10gb", 6, 1),
			expectedError: "are already granted",
		},
		"unknown MIG profile": {
			grant:         newMIGGrant("9g.1gb", 0, 1),
			expectedError: "no placement for 9",
		},
	}
	for name, testCase := range testCases {
		_, _, err := node.createContainer(node.runSandbox(name, testCase.grant), "main")
		if err := CheckErrorContains(err, testCase.expectedError); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	// An admitted pod is validated against the other tenants again if its grant differs.
	node.requireRejected("whole", newVRAMGrant(b580Card, 5*size.Gi), "does not fit")
	node.runPod("one-byte-below-free-vram", newVRAMGrant(b580Card, 4024*size.Mi-1))
}

func TestPodWithoutValidGrantIsNotAdjusted(t *testing.T) {
	copiedPod := NewBoundPod(t, "original", nodeName, newVRAMGrant(b580Card, size.Mi))
	copiedPod.UID = "copy"
	pods := map[string]*corev1.Pod{
		"grant of another pod": copiedPod,
		"malformed grant":      NewPod("malformed", "", WithAnnotation(v1alpha1.AnnotationGrant, "{")),
		"no grant":             NewPod("plain", ""),
	}
	for name, pod := range pods {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			node.host.SetIntelGPUs(newB580())
			node.startAgent()

			container, adjustment, err := node.createContainer(node.runtime.RunPod(pod), "main")
			RequireNoError(t, err, CheckValue("the number of edits", len(listEdits(adjustment)), 0))
			RequireNoError(t, node.runtime.StartContainer(container))
		})
	}
}

func TestContainerIsStoppedWhenItsDeviceNodesReferToAnotherCard(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	_, container := node.runPod("llm", newVRAMGrant(b580Card, size.Gi))

	renumberedB60 := newB60()
	renumberedB60.Index = 0
	node.host.SetIntelGPUs(renumberedB60)

	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, container.Id))
	node.waitForEvent("llm", "CardChanged")
}

func TestRuntimeWithoutCDIServesOnlyIntelCards(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.installNVIDIA("rtx-4090")
	node.runtime = nriruntime.Start(t, node.host, "containerd", "v2.0.5")
	node.startAgent()

	node.waitForMetric("berth_agent_card_healthy", 0, firstNVIDIACard)
	node.waitForCondition(b580Card, v1alpha1.ConditionHealthy, "True")
	node.waitForCondition(b580Card, v1alpha1.ConditionStartGuarded, "False ValidatorOff")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False RuntimeTooOld", "containerd v2.0.5")
	node.requireRejected("cuda", newVRAMGrant(firstNVIDIACard, size.Gi), "containerd 2.1 or later")
}
