package agent

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/mpssim"
)

// waitForMPSPartitions waits until the SM counts of the MPS daemon's partitions are expected, as in "[8 16]".
func (n *testNode) waitForMPSPartitions(expected string) {
	n.t.Helper()
	WaitUntil(n.t, func() error {
		return CheckValue("the MPS partition sizes", fmt.Sprint(n.mps.PartitionSizes()), expected)
	})
}

func TestMPSPartitionsFollowTenants(t *testing.T) {
	node := newTestNode(t)
	node.installNVIDIA("a30")
	uuid := node.nvml.GPUs[0].UUID()
	node.host.WriteFile("usr/bin/nvidia-cuda-mps-control", "")
	node.cudaDevices = []cuda.Info{{
		UUID:          uuid,
		Address:       "0000:18:00.0",
		Major:         8,
		DriverVersion: 13010,
		SMs:           v1alpha1.SMLayout{Count: 56, Minimum: 4, Alignment: 2},
	}}
	// The daemon's chunks have 2 SMs, while the agent initially assumes 4.
	node.mps = &mpssim.Daemon{UUID: uuid, Chunks: 28, ChunkSMs: 2}
	node.startAgent()
	expectedLayout := v1alpha1.SMLayout{Count: 56, Minimum: 4, Alignment: 4, Mechanism: "MPS"}
	RequireNoError(t, CheckValue("the SM layout", node.getReport(firstNVIDIACard).Hardware.SMs, expectedLayout))

	firstSandbox, edits := node.runDeadlineBoundPod("first", newSMGrant(firstNVIDIACard, 0, 8))
	RequireNoError(t, CheckContains(edits,
		"BERTH_SM_MECHANISM=MPS",
		"CUDA_MPS_SM_PARTITION="+uuid+"/Dx002AAA",
		"CUDA_MPS_PIPE_DIRECTORY=/run/berth/mps/0000-18-00.0/pipe",
		"mount /run/berth/mps/0000-18-00.0/pipe",
	))

	// The daemon and its partitions survive a restart of the agent.
	node.stopAgent()
	node.startAgent()
	secondSandbox, _ := node.runDeadlineBoundPod("second", newSMGrant(firstNVIDIACard, 8, 16))
	node.waitForMPSPartitions("[8 16]")
	node.runtime.StopPod(firstSandbox)
	node.waitForMPSPartitions("[16]")

	// A container whose partition cannot be created starts without it.
	node.mps.RejectNewPartitions()
	thirdSandbox, edits := node.runDeadlineBoundPod("third", newSMGrant(firstNVIDIACard, 24, 4))
	RequireNoError(t, CheckContains(edits, "BERTH_SM_MECHANISM=GreenContext"))
	node.waitForEvent("third", v1alpha1.EventSMsUnenforced, "Failed to fulfill")

	// The daemon is killed after the last tenant has stopped.
	node.runtime.StopPod(secondSandbox)
	node.runtime.StopPod(thirdSandbox)
	WaitUntil(t, func() error {
		_, err := os.Stat(node.host.Path(fakehost.CgroupRoot, "berth-mps-0000-18-00.0/cgroup.kill"))
		return err
	})
}
