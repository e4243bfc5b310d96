//go:build node

package node

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
)

const burstPodCount = 10

// The steps run in order on one node, and each continues with the pods that the earlier ones left.
func TestNode(t *testing.T) {
	n := startTestNode(t)
	n.host.SetIntelGPUs(newIntelCards()...)
	n.runStep("upgrade from the released agent", testTenantsSurviveAgentUpgrade)
	n.runStep("pods that request every device", testContainersSeeOnlyTheirCard)
	n.runStep("in-place resize", testResizeKeepsCard)
	n.runStep("in-place resize of VRAM", testVRAMResizeKeepsProcess)
	n.runStep("agent that stops without a successor", testStoppedAgentGetsNoPods)
	n.runStep("agent restart after a pod has succeeded", testSucceededPodIsReleasedAfterAgentRestart)
	n.runStep("ten pods at once", testBurstOfPods)
	n.runStep("restart of the kubelet and containerd", testRuntimeRestartKeepsContainers)
	n.runStep("reboot with the validator disabled", testContainersWithoutCardAreStopped)
	n.runStep("reboot with the validator enabled", testValidatorBlocksContainersUntilAgentStarts)
	n.runStep("agent upgrade with the validator enabled", testAgentUpgradeWithValidator)
	n.runStep("reboot with a replaced card", testReplacedCardIsNotReady)
	n.runStep("container over its budget", testWatchdogStopsContainer)
	n.runStep("wedged card", testWedgedCardIsRebound)
	n.runStep("NVIDIA cards", testNVIDIADevicesAreInjected)
	n.runStep("pods without a grant", testPodsWithoutGrantRequestNoCards)
	n.runStep("oldest and latest CDI hooks", testRealCDIHooksRun)
	n.runStep("migration from a device plugin", testMigrationFromDevicePlugin)
}

func listBurstPodNames() []string {
	var names []string
	for i := range burstPodCount {
		names = append(names, fmt.Sprint("burst-", i))
	}
	return names
}

// listTenantNames returns the pods that run from testBurstOfPods until testReplacedCardIsNotReady.
func listTenantNames() []string {
	return append([]string{"jellyfin", "llm"}, listBurstPodNames()...)
}

func testContainersSeeOnlyTheirCard(n *testNode) {
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "True")
	n.WaitForCardCondition(b60Card, v1alpha1.ConditionReady, "True")

	// This pod is not root, and mounts the host's /dev/dri as many manifests do.
	jellyfin := newRunnablePod("jellyfin", "vram=2Gi", selectB580)
	jellyfin.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), RunAsGroup: new(int64(1000))}
	jellyfin.Spec.Volumes = []corev1.Volume{{
		Name:     "dri",
		HostPath: &corev1.HostPathVolumeSource{Path: n.host.Path("dev/dri")},
	}}
	jellyfin.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "dri", MountPath: "/dev/dri"}}
	llm := newRunnablePod("llm", "vram=12Gi cpu=100m")
	llm.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "all"}}
	n.CreatePods(jellyfin, llm)
	n.waitForGrantedDevices(newIntelCards(), "jellyfin", "llm")

	// The device cgroup denies the other card, also to a process that has cleared its environment.
	n.waitForScriptOutput("llm", "mknod /dev/other c 226 128; cat /dev/other",
		"can't open '/dev/other': Operation not permitted")
	n.waitForScriptOutput("llm", "env -i /bin/sh -c 'cat /dev/other'", "Operation not permitted")

	// Setting the cap fails, because the fake cgroup tree lacks the containers' cgroups.
	n.WaitForEvent("llm", "Uncapped", "no such file")
	n.WaitForCardCondition(b60Card, v1alpha1.ConditionEnforced, "False CapFailed", "default/llm")
}

func testResizeKeepsCard(n *testNode) {
	n.RunKubectl("patch", "pod", "llm", "--subresource=resize", "-p",
		`{"spec":{"containers":[{"name":"main","resources":{"limits":{"cpu":"300m"}}}]}}`)
	n.waitForScriptOutput("llm", "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us", "30000")
	n.waitForGrantedDevices(newIntelCards(), "llm")
}

func testSucceededPodIsReleasedAfterAgentRestart(n *testNode) {
	job := newRunnablePod("job", "vram=11Gi")
	job.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.Spec.Containers[0].Command = []string{"sh", "-c", "test -c /dev/dri/berth-render"}
	n.CreatePods(job)
	n.WaitUntil(func() error {
		return CheckValue("phase", n.GetPod("job").Status.Phase, corev1.PodSucceeded)
	})
	oldContainerIDs := n.formatContainerIDs("jellyfin", "llm")

	n.killDaemons(agentDaemon)
	n.startAgent()
	n.CreateAndWaitForRunning(newRunnablePod("successor", "vram=11Gi"))
	n.waitForGrantedDevices(newIntelCards(), "jellyfin", "llm", "successor")
	n.RequireEqual("container IDs", n.formatContainerIDs("jellyfin", "llm"), oldContainerIDs)
	n.DeletePod("successor")
}

func testBurstOfPods(n *testNode) {
	// Each pod has another budget, so that a container with another pod's grant shows.
	var pods []*corev1.Pod
	for i, name := range listBurstPodNames() {
		pods = append(pods, newRunnablePod(name, fmt.Sprintf("vram=%dMi", 1500+i)))
	}
	n.CreatePods(pods...)
	n.waitForGrantedDevices(newIntelCards(), listTenantNames()...)
}

func testRuntimeRestartKeepsContainers(n *testNode) {
	oldContainerIDs := n.formatContainerIDs(listTenantNames()...)
	n.killDaemons(kubeletDaemon, containerdDaemon)
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "False NRIDisconnected")

	n.startContainerd(validatorDisabled)
	n.startKubelet()
	n.CreateAndWaitForRunning(newRunnablePod("after-restart", "vram=1Gi"))
	n.waitForGrantedDevices(newIntelCards(), append(listTenantNames(), "after-restart")...)
	n.RequireEqual("container IDs", n.formatContainerIDs(listTenantNames()...), oldContainerIDs)
}

func testContainersWithoutCardAreStopped(n *testNode) {
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionStartGuarded, "False ValidatorOff")
	n.reboot(validatorDisabled)
	n.host.SetIntelGPUs(newRenumberedIntelCards()...)
	n.waitForScriptOutput("llm", inspectDRMScript, noDRMDevices)

	n.startAgent()
	n.waitForGrantedDevices(newRenumberedIntelCards(), listTenantNames()...)
	n.WaitForEvent("llm", "StartedWithoutCard", "was stopped")
}

func testValidatorBlocksContainersUntilAgentStarts(n *testNode) {
	n.reboot(validatorEnabled)
	n.WaitForEvent("llm", "Failed", "required plugin", "berth")
	n.CreateAndWaitForRunning(newRunnablePod("no-gpu", ""))
	n.waitForScriptOutput("no-gpu", inspectDRMScript, noDRMDevices)

	n.startAgent()
	n.waitForGrantedDevices(newRenumberedIntelCards(), listTenantNames()...)
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionStartGuarded, "True")
}

func testReplacedCardIsNotReady(n *testNode) {
	// Another model takes the PCI address of the B60.
	cards := newRenumberedIntelCards()
	cards[1].PCIID = "e223"
	n.reboot(validatorEnabled)
	n.host.SetIntelGPUs(cards...)
	n.startAgent()
	n.WaitForEvent("llm", "Failed", "the device was replaced")
	n.WaitForCardCondition(b60Card, v1alpha1.ConditionReady, "False Replaced")
	n.waitForGrantedDevices(cards, "jellyfin")

	n.DeleteAllPods()
	n.WaitForCardCondition(b60Card, v1alpha1.ConditionReady, "True")
}
