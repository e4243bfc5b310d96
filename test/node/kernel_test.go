//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// Together, the budgets leave less than workerCharge of the card's 12216Mi.
	tenantBudget   = 2 * size.Gi
	neighborBudget = 9 * size.Gi
	workerCharge   = 3 * size.Gi
	// heldVRAM is what the tenant holds throughout.
	heldVRAM = size.Gi
)

// TestRealKernel runs the agent on a kernel with the dmem cgroup controller. Only the GPU driver is fake.
func TestRealKernel(t *testing.T) {
	for _, driver := range []cgroupDriver{driverCgroupfs, driverSystemd} {
		t.Run(string(driver), func(t *testing.T) {
			n, g := startGuest(t, driver)
			n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "True")
			n.WaitForCardCondition(b580Card, v1alpha1.ConditionEnforced, "True", string(v1alpha1.CapKernel))
			// crun comes first, because runc enables the dmem controller in every ancestor of its containers.
			for _, ociRuntime := range []string{"crun", "runc"} {
				n.runStep(ociRuntime, func(n *testNode) {
					testOCIRuntime(n, g, ociRuntime)
				})
			}
		})
	}
}

// kernelScenario is two tenants of one card. Its steps run in order, and each continues with the earlier allocations.
type kernelScenario struct {
	guest      *guest
	ociRuntime string
	tenant     *guestTenant
	neighbor   *guestTenant
}

func testOCIRuntime(n *testNode, g *guest, ociRuntime string) {
	n.ApplyManifests(fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %[1]s}, handler: %[1]s}", ociRuntime))
	s := &kernelScenario{
		guest:      g,
		ociRuntime: ociRuntime,
		tenant:     g.createTenant(n, ociRuntime+"-tenant", ociRuntime, tenantBudget),
		neighbor:   g.createTenant(n, ociRuntime+"-neighbor", ociRuntime, neighborBudget),
	}
	n.runStep("first allocation is over the budget", s.testCapPrecedesProcess)
	n.runStep("runtime and cgroup driver", s.testConfigurationIsInEffect)
	n.runStep("allocations up to each budget", s.testBudgetsAreIndependent)
	n.runStep("systemd reloads and starts a sibling unit", s.testSystemdKeepsCap)
	n.runStep("in-place resize", s.testResizeMovesCap)
	n.runStep("charge by a kernel worker", s.testWatchdogStopsWorkerCharge)
	n.RunKubectl("delete", "pods", "--all", "--grace-period=1")
}

func (s *kernelScenario) testCapPrecedesProcess(n *testNode) {
	n.RequireContains(s.tenant.waitForFirstOutput(n), chargeDenied)
	n.RequireContains(s.neighbor.waitForFirstOutput(n), chargeDenied)
}

func (s *kernelScenario) testConfigurationIsInEffect(n *testNode) {
	containerID := getContainerID(n.getContainerStatus(s.tenant.name))
	// Each OCI runtime can read only its own state.
	s.guest.run(n, fmt.Sprintf("%s --root /run/containerd/runc/k8s.io state %s", s.ociRuntime, containerID))

	_, cgroupDir := s.tenant.findProcess(n)
	n.RequireEqual("whether "+cgroupDir+" is in a systemd scope", strings.Contains(cgroupDir, ".scope"), s.guest.driver == driverSystemd)
}

func (s *kernelScenario) testBudgetsAreIndependent(n *testNode) {
	s.tenant.allocate(n, "alloc", heldVRAM)
	s.tenant.requireHeadroom(n, tenantBudget-heldVRAM)
	s.neighbor.requireHeadroom(n, neighborBudget)

	s.neighbor.allocate(n, "alloc", neighborBudget-size.Mi)
	s.tenant.requireHeadroom(n, tenantBudget-heldVRAM)
	s.neighbor.requireHeadroom(n, size.Mi)
}

// systemd does not know the dmem controller, and rewrites cgroup.subtree_control whenever it realizes a unit.
func (s *kernelScenario) testSystemdKeepsCap(n *testNode) {
	_, cgroupDir := s.tenant.findProcess(n)
	// The agent is suspended, so that it cannot repair a limit.
	s.guest.run(n, "systemctl kill --signal=STOP berth-agent")
	s.guest.run(n, `systemctl daemon-reload
		for slice in system kubepods kubepods-besteffort; do
			systemd-run --wait --slice=$slice --property=DefaultDependencies=no --property=MemoryMax=64M /usr/bin/busybox true
		done
		systemctl daemon-reexec`)

	s.tenant.requireHeadroom(n, tenantBudget-heldVRAM)
	n.RequireEqual("dmem.min", s.guest.run(n, "cat "+cgroupDir+"/dmem.min"), formatRegionValue(tenantBudget))
	s.guest.run(n, "systemctl kill --signal=CONT berth-agent")
}

func (s *kernelScenario) testResizeMovesCap(n *testNode) {
	oldPID, _ := s.tenant.findProcess(n)
	for _, budget := range []size.Bytes{1536 * size.Mi, tenantBudget} {
		n.requestResize(s.tenant.name, budget)
		s.tenant.waitForCap(n, budget)
		s.tenant.requireHeadroom(n, budget-heldVRAM)
	}
	newPID, _ := s.tenant.findProcess(n)
	n.RequireEqual("PID", newPID, oldPID)
	n.requireNoRestart(s.tenant.name)
}

// The controller charges a kernel worker's allocation to the root cgroup, so only the watchdog can enforce the budget.
func (s *kernelScenario) testWatchdogStopsWorkerCharge(n *testNode) {
	s.tenant.allocate(n, "alloc-in-worker", workerCharge)

	n.waitForRestart(s.tenant.name, exitCodeSIGKILL)
	n.WaitForEvent(s.tenant.name, v1alpha1.EventOverBudget, "used 4")
	n.requireNoRestart(s.neighbor.name)
	s.neighbor.requireHeadroom(n, size.Mi)
}
