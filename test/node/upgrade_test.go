//go:build node

package node

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	. "github.com/berth-sh/berth/test/fixture"
)

// testTenantsSurviveAgentUpgrade starts tenants under the released agent, and replaces that agent with the current
// one, which it leaves running.
func testTenantsSurviveAgentUpgrade(n *testNode) {
	releasedAgentPath := os.Getenv("BERTH_RELEASED_AGENT")
	if releasedAgentPath == "" {
		n.t.Fatal("BERTH_RELEASED_AGENT is not set; run `make test-node`")
	}
	cards := newIntelCards()
	n.startAgentBinary(n.host.Root, releasedAgentPath)
	n.CreatePods(
		newRunnablePod("old-shared", "vram=8Gi", selectB580),
		newRunnablePod("old-whole", "gpu=1", WithCardSelector("berth.sh/model=arc-pro-b60")),
	)
	n.waitForGrantedDevices(cards, "old-shared", "old-whole")
	oldContainerIDs := n.formatContainerIDs("old-shared", "old-whole")

	n.replaceAgentDuringPodStart("job")
	n.CreateAndWaitForRunning(newRunnablePod("new", "vram=2Gi"))
	// The agent publishes events in order, so any event about stopping an old container precedes this one.
	n.WaitForEvent("new", v1alpha1.EventUncapped)
	n.waitForGrantedDevices(cards, "old-shared", "old-whole", "new")

	n.RequireEqual("container IDs", n.formatContainerIDs("old-shared", "old-whole"), oldContainerIDs)
	n.requireNoRestart("old-shared")
	n.requireNoRestart("old-whole")
	var events corev1.EventList
	n.RequireNoError(n.Client.List(n.Context(), &events))
	for _, event := range events.Items {
		if event.Reason == v1alpha1.EventCardChanged || event.Reason == v1alpha1.EventStartedWithoutCard {
			n.t.Errorf("pod %s has the event %s: %s", event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}

	// A graceful deletion returns when the containers have exited, so the cards are free for the next step.
	n.RunKubectl("delete", "pods", "--all", "--grace-period=1")
	n.DeleteAllPods()
}

// replaceAgentDuringPodStart replaces the running agent as the chart's DaemonSet does, and requires that a pod succeeds
// whose container is created between the two agents.
func (n *testNode) replaceAgentDuringPodStart(podName string) {
	job := newRunnablePod(podName, "vram=1Gi")
	job.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.Spec.Containers[0].Command = []string{"sh", "-c", "test -c /dev/dri/berth-render"}

	oldAgent := n.daemons[agentDaemon]
	n.startAgent()
	n.waitForAgentLog("Ready to take over")
	// The test locks the state directory before the new agent can, which prolongs the time between the two agents.
	stateDir, err := os.Open(n.host.Path("var/lib/berth"))
	n.RequireNoError(err)
	n.RequireNoError(unix.Kill(n.daemons[agentDaemon].PID(), unix.SIGSTOP))
	oldAgent.Stop()
	n.RequireNoError(unix.Flock(int(stateDir.Fd()), unix.LOCK_SH))
	n.RequireNoError(unix.Kill(n.daemons[agentDaemon].PID(), unix.SIGCONT))

	n.CreatePods(job)
	n.WaitForEvent(podName, "Failed", "berth-agent is restarting")
	n.RequireNoError(stateDir.Close())
	n.WaitUntil(func() error {
		return CheckValue("phase", n.GetPod(podName).Status.Phase, corev1.PodSucceeded)
	})
}

func (n *testNode) waitForAgentLog(message string) {
	n.t.Helper()
	n.WaitUntil(func() error {
		if !n.daemons[agentDaemon].LogContains(message) {
			return fmt.Errorf("the agent has not logged %q", message)
		}
		return nil
	})
}

func testAgentUpgradeWithValidator(n *testNode) {
	n.replaceAgentDuringPodStart("job-with-validator")
	n.DeletePod("job-with-validator")
}

func testStoppedAgentGetsNoPods(n *testNode) {
	n.daemons[agentDaemon].Stop()
	leaseKey := client.ObjectKey{Namespace: v1alpha1.DefaultNamespace, Name: objectname.ForAgentLease(nodeName)}
	lease := &coordinationv1.Lease{}
	n.RequireNoError(n.Client.Get(n.Context(), leaseKey, lease))
	n.RequireEqual("whether the Lease is released", lease.Spec.RenewTime == nil, true)
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "False "+v1alpha1.ReasonAgentSilent)

	n.startAgent()
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "True")
}
