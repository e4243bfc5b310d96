package integration

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// capacityReportsFleet has one node for each subtest of TestCapacityReports.
const capacityReportsFleet = `nodes:
- {name: volume, cards: [rtx-4090]}
- {name: drained, cards: [arc-a770]}
- {name: jetson, memory: 8Gi, cards: [orin-agx]}
- {name: usage, cards: [h100-80gb]}
- {name: clock, cards: [orin-nano]}
- {name: dra, cards: [a30]}`

// TestCapacityReports checks that the CLI and the scheduler's messages show why free VRAM cannot be used.
func TestCapacityReports(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, capacityReportsFleet)
	runSubtest(t, c, "pod waits for its volume", testReportOfPodWaitingForVolume)
	runSubtest(t, c, "node is drained", testReportOfDrainedNode)
	runSubtest(t, c, "unified memory is requested as RAM", testReportOfRequestedUnifiedMemory)
	runSubtest(t, c, "tenant exceeds its budget", testReportOfExceededBudget)
	runSubtest(t, c, "non-preemptible pod throttles the clock", testReportOfThrottledClock)
	runSubtest(t, c, "DRA driver publishes the card", testReportOfDRADriver)
	runSubtest(t, c, "PriorityClass of reservations is missing", testReportOfMissingPriorityClass)
}

// waitForDoctorOutput waits until `kubectl berth doctor`, whatever its exit code, prints all substrings.
// For the comparison, each run of whitespace is replaced with one space.
func waitForDoctorOutput(c *harness.Cluster, substrings ...string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		output, _ := c.TryKubectl("berth", "doctor")
		return CheckContains(strings.Join(strings.Fields(output), " "), substrings...)
	})
}

func testReportOfPodWaitingForVolume(c *harness.Cluster) {
	c.ApplyManifests(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: slow}
provisioner: example.com/absent
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: weights}
spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	c.CreatePods(NewPod("server", "vram=20Gi", WithHostname("volume-0"), WithVolumeClaim("weights")))
	explanation := c.WaitForOutput("berth explain server", `waits for the volume of PersistentVolumeClaim "weights"`)
	c.RequireNoError(CheckNotContains(explanation, "preempt"))
	c.WaitForOutput("berth cards volume-0", "0/24Gi 0 3.7Gi 20Gi reserved", "default/server")
	c.CreateAndWaitForUnschedulable(NewPod("second", "vram=20Gi", WithHostname("volume-0")),
		"pod default/server (20Gi, reserved while the pod is being bound)")
	c.WaitForOutput("berth explain second", "pod default/server (20Gi, reserved for this pending pod)")
}

func testReportOfDrainedNode(c *harness.Cluster) {
	c.RunKubectl("drain", "drained-0")
	c.CreateAndWaitForUnschedulable(NewPod("selective", "vram=1Gi", withCardModel("arc-a770")),
		"Closest card: drained-0-", "node drained-0 is cordoned", "kubectl uncordon drained-0")
	c.WaitForOutput("berth cards drained-0", "0 0 15.7Gi unusable: node drained-0 is cordoned")
	manifestPath := c.WriteTempFile(
		"{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, resources: {limits: {berth.sh/vram: 1Gi}}}]}}")
	c.WaitForOutput("berth plan -f "+manifestPath, "15.7Gi: node drained-0 is cordoned")
	waitForDoctorOutput(c, "warn usable NodeOutOfService on 1 of 6, such as drained-0-")
	c.RunKubectl("uncordon", "drained-0")
	c.WaitForRunning("selective")
}

func testReportOfRequestedUnifiedMemory(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("database", "memory=7Gi", WithHostname("jetson-0")))
	c.WaitForOutput("berth cards jetson-0", "1Gi 60.1Gi unusable: the card uses the node's RAM")
	waitForDoctorOutput(c, "warn usable NodeShortOfRAM")
}

func testReportOfExceededBudget(c *harness.Cluster) {
	disableEnforcement(c, "usage-0")
	waitForDoctorOutput(c, v1alpha1.ReasonObserving)
	c.CreateAndWaitForRunning(NewPod("excessive", "vram=8Gi", WithHostname("usage-0"), withVRAMUsage("30Gi")))
	c.WaitForOutput("berth cards usage-0", "22Gi over its budget")
	waitForDoctorOutput(c, "warn usage OverBudget", "pod default/excessive uses 30Gi, and its budget is 8Gi")
}

func testReportOfThrottledClock(c *harness.Cluster) {
	onNode := WithHostname("clock-0")
	c.CreateAndWaitForRunning(NewPod("control", partitionLimits+" watts=9", onNode, MarkDeadlineBound,
		withPowerUsage("9")))
	c.CreateAndWaitForRunning(NewPod("understated", partitionLimits+" watts=4", onNode, withPowerUsage("10")))
	waitForDoctorOutput(c,
		"FAIL clock ClockThrottled", "pod default/control is deadline-bound",
		"warn power ExcessPower", "pod default/understated")
}

func testReportOfDRADriver(c *harness.Cluster) {
	c.ApplyManifests(`
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpus}
spec:
  driver: gpu.nvidia.com
  nodeName: dra-0
  pool: {name: dra-0, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}]`)
	waitForDoctorOutput(c, "FAIL ready OtherAllocator on 1 of 6, such as dra-0-")
}

func testReportOfMissingPriorityClass(c *harness.Cluster) {
	c.RunKubectl("delete", "priorityclass", "berth-reservation")
	waitForDoctorOutput(c, "FAIL priority")
}
