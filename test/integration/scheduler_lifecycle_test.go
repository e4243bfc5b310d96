package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestSchedulerReleasesCapacityOfPodDeletedDuringWatchGap(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet, harness.WithoutScheduler)
	scheduler := c.StartScheduler(nil, "--leader-elect=false")
	c.CreateAndWaitForRunning(NewPod("deleted", "vram=8Gi"))
	c.CreateAndWaitForUnschedulable(NewPod("next", "vram=8Gi"))

	c.RequireNoError(syscall.Kill(scheduler.PID(), syscall.SIGSTOP))
	c.CrashAPIServer()
	c.ForceDeletePod("deleted")
	// A new API server cannot resume a watch from before its start, so the scheduler never sees the delete event.
	c.CrashAPIServer()
	c.RequireNoError(syscall.Kill(scheduler.PID(), syscall.SIGCONT))

	c.WaitForRunning("next")
}

// getSchedulerLeader returns the holder of berth-scheduler's Lease, or "" if the Lease cannot be read.
func getSchedulerLeader(c *harness.Cluster) string {
	var lease coordinationv1.Lease
	key := client.ObjectKey{Namespace: v1alpha1.DefaultNamespace, Name: "berth-scheduler"}
	if err := c.Client.Get(c.Context(), key, &lease); err != nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func waitForLogMessage(c *harness.Cluster, component *process.Process, substring string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		if !component.LogContains(substring) {
			return fmt.Errorf("the log does not contain %q", substring)
		}
		return nil
	})
}

func TestSchedulerWaitsForCacheSyncAndLease(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet, harness.WithoutScheduler).StartAudit()

	// Without permission to list GPUPolicies, the scheduler's state is incomplete, and it must not attempt any pod.
	var role rbacv1.ClusterRole
	c.RequireNoError(c.Client.Get(t.Context(), client.ObjectKey{Name: "berth-scheduler"}, &role))
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "gpupolicies")
	})
	c.RequireNoError(c.Client.Update(t.Context(), &role))
	firstScheduler := c.StartScheduler(nil)
	c.CreatePods(NewPod("a", "vram=8Gi"))
	waitForLogMessage(c, firstScheduler, "gpupolicies.berth.sh is forbidden")
	time.Sleep(time.Second)
	c.RequireEqual("count of pod conditions", len(c.GetPod("a").Status.Conditions), 0)
	c.RunKubectl("apply", "--server-side", "--force-conflicts", "-k",
		filepath.Join(harness.RepositoryRoot(), "config", "rbac"))
	c.WaitForRunning("a")

	// A standby takes over when the leader stops, and knows the leader's grants.
	firstLeader := getSchedulerLeader(c)
	standby := c.StartScheduler(c.AdminConfig)
	waitForLogMessage(c, standby, "berth-system/berth-scheduler")
	c.RequireEqual("leader", getSchedulerLeader(c), firstLeader)
	firstScheduler.Stop()
	c.CreateAndWaitForUnschedulable(NewPod("b", "vram=8Gi"), "pod default/a")
	if getSchedulerLeader(c) == firstLeader {
		t.Errorf("the stopped scheduler %q still holds the Lease", firstLeader)
	}
}
