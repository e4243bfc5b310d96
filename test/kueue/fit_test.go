package kueue

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// tolerantRuntimeClass gives pods a toleration for the taint of node dgx-0.
const tolerantRuntimeClass = `
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: tolerant}
handler: nvidia
scheduling: {tolerations: [{key: pool, operator: Exists}]}
`

func withRuntimeClass(name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.RuntimeClassName = &name
	}
}

func testUnplaceableJobDoesNotBlockQueue(c *harness.Cluster) {
	a := newTeam(c, teamA)
	c.CreateAndWaitForRunning(NewPod("on-a", "vram=10Gi", selectCardA))
	c.CreateAndWaitForRunning(NewPod("on-b", "vram=10Gi", selectCardB))
	a.setVRAMQuota("12Gi")
	defer a.setVRAMQuota(exampleVRAMQuota)

	// The small Job fits the quota only if the large one has released its part.
	a.submitJob(NewPod("large", "vram=10Gi"), 1)
	a.waitForWorkloadMessage("large", "There is capacity for 0 of the 1 pod", "4Gi short")
	a.submitJob(NewPod("small", "vram=4Gi", selectCardA), 1)
	waitForAllBound(c, "small", 1)
	requireNoPods(c, "large")

	a.setVRAMQuota("14Gi")
	c.ForceDeletePod("on-b")
	waitForAllBound(c, "large", 1)
	a.waitForWorkloadMessage("large", "All its pods have been bound")
}

func testGangStartsWholeOrNotAtAll(c *harness.Cluster) {
	a := newTeam(c, teamA)
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=4Gi"))
	a.submitJob(NewPod("job", "vram=8Gi"), 4)
	a.submitJobSet(NewPod("set", "vram=8Gi"))
	a.waitForWorkloadMessage("job", "There is capacity for 3 of the 4 pods")
	a.waitForWorkloadMessage("set", "There is capacity for 1 of the 2 pods")
	requireNoPods(c, "job")
	requireNoPods(c, "set")

	a.runKubectl("delete", "job/job")
	c.ForceDeletePod("tenant")
	waitForAllBound(c, "set", 4)
}

func testCheckConsidersCPUAndFlavor(c *harness.Cluster) {
	// Team A's flavor does not tolerate the taint of node dgx-0.
	a := newTeam(c, teamA)
	a.submitJob(NewPod("cpu", "vram=1Gi cpu=5"), 2)
	a.waitForWorkloadMessage("cpu", "There is capacity for 1 of the 2 pods", "3 CPU free")
	a.submitJob(NewPod("tainted", "vram=30Gi"), 1)
	a.waitForWorkloadMessage("tainted", "There is capacity for 0")

	// Team B's flavor selects that node.
	b := newTeam(c, teamB)
	b.submitJob(NewPod("pooled", "vram=1Gi"), 1)
	waitForAllBound(c, "pooled", 1)
	c.RequireEqual("node", b.listPods("pooled")[0].Spec.NodeName, "dgx-0")
	b.submitJob(NewPod("selective", "vram=1Gi", selectCardA), 1)
	b.waitForWorkloadMessage("selective", "There is capacity for 0")
}

func testMalformedRequestDeactivatesWorkload(c *harness.Cluster) {
	a := newTeam(c, teamA)
	a.submitJob(NewPod("malformed", "vram=1Gi cards=0"), 1)
	a.waitForWorkloadMessage("malformed", "Invalid GPU request", "berth.sh/cards")
	c.WaitForOutput("-n team-a get "+workloadResource+" -o jsonpath={..spec.active}", "false")
}

func testOversizedWorkloadIsDelayed(c *harness.Cluster) {
	a := newTeam(c, teamA)
	a.submitJob(NewPod("oversized", "vram=30Gi"), 1)
	workload := a.waitForWorkload("oversized", func(workload *kueueapi.Workload) error {
		status := workload.Status
		if status.Admission != nil || status.RequeueState == nil || status.RequeueState.RequeueAt == nil {
			return fmt.Errorf("expected a requeue time and no quota: %+v", status)
		}
		return CheckValue("state of the check", status.AdmissionChecks[0].State, kueueapi.CheckStatePending)
	})
	c.RequireContains(workload.Status.AdmissionChecks[0].Message, "even if the cluster were empty")

	const expectedMinDelay = 10 * maxRetryDelay
	if delay := workload.Status.RequeueState.RequeueAt.Sub(workload.CreationTimestamp.Time); delay < expectedMinDelay {
		c.T().Errorf("the Workload is requeued %s after its creation, expected at least %s", delay, expectedMinDelay)
	}
	if countEvictions(workload, kueueapi.WorkloadEvictedByAdmissionCheck) == 0 {
		c.T().Error("Kueue has recorded no eviction by the admission check")
	}
}

func testCheckEvaluatesPodAfterAdmission(c *harness.Cluster) {
	a := newTeam(c, teamA)
	b := newTeam(c, teamB)
	c.ApplyManifests(tolerantRuntimeClass + `---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: confined}
handler: nvidia
scheduling:
  tolerations: [{key: pool, operator: Exists}]
  nodeSelector: {kubernetes.io/hostname: n-0}
---
apiVersion: v1
kind: LimitRange
metadata: {namespace: team-b, name: defaults}
spec: {limits: [{type: Container, defaultRequest: {cpu: 10}}]}`)
	defer b.runKubectl("delete", "limitrange/defaults")

	// Only the tainted node has a card with more than 16Gi.
	a.submitJob(NewPod("tolerant", "vram=20Gi", withRuntimeClass("tolerant")), 1)
	waitForAllBound(c, "tolerant", 1)
	a.submitJob(NewPod("confined", "vram=9Gi", selectCardA, withRuntimeClass("confined")), 2)
	a.waitForWorkloadMessage("confined", "There is capacity for 1 of the 2 pods")
	a.submitJob(NewPod("misrouted", "vram=17Gi", withRuntimeClass("confined")), 1)
	a.waitForWorkloadMessage("misrouted", "There is capacity for 0 of the 1 pod")
	a.submitJob(NewPod("unknown", "vram=1Gi", withRuntimeClass("absent")), 1)
	a.waitForWorkloadMessage("unknown", "RuntimeClass absent does not exist")

	// The reservation includes the CPU that the LimitRange adds.
	b.submitJob(NewPod("defaulted", "vram=1Gi", addSchedulingGate), 1)
	waitForPodCounts(c, "defaulted", podCounts{Bound: 0, Total: 1})
	c.WaitForOutput("-n berth-system get pods -l berth.sh/placeholder=dgx-0 -o jsonpath=cpu={..requests.cpu}", "cpu=10")
}

func testBoundVolumeDeterminesNode(c *harness.Cluster) {
	a := newTeam(c, teamA)
	c.ApplyManifests(tolerantRuntimeClass + `---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n-0]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: team-a, name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {volumeName: local, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	c.CreateAndWaitForRunning(NewPod("on-a", "vram=10Gi", selectCardA))
	c.CreateAndWaitForRunning(NewPod("on-b", "vram=10Gi", selectCardB))

	// The pod would fit on node dgx-0, but its volume is on node n-0.
	a.submitJob(NewPod("reader", "vram=10Gi", withRuntimeClass("tolerant"), WithVolumeClaim("data")), 1)
	a.waitForWorkloadMessage("reader", "There is capacity for 0 of the 1 pod")
	requireNoPods(c, "reader")

	c.ForceDeletePod("on-b")
	waitForAllBound(c, "reader", 1)
}
