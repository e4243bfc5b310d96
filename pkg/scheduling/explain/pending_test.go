package explain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDescribeWaitOfNominatedPod(t *testing.T) {
	testCases := map[string]struct {
		tenantVRAM          size.Bytes
		isTenantTerminating bool
		claimState          explain.ClaimState
		expectedPhrase      string
	}{
		"victim is terminating": {
			tenantVRAM:          8 * size.Gi,
			isTenantTerminating: true,
			expectedPhrase:      "waits for the exit of 1 terminating pod",
		},
		"tenant is running": {
			tenantVRAM:     8 * size.Gi,
			expectedPhrase: "waits for pods there to finish",
		},
		"volume is being provisioned": {
			tenantVRAM:          size.Gi,
			isTenantTerminating: true,
			claimState:          explain.ClaimProvisioning,
			expectedPhrase:      `the volume of PersistentVolumeClaim "weights"`,
		},
		"claim is missing": {
			tenantVRAM:     size.Gi,
			claimState:     explain.ClaimMissing,
			expectedPhrase: `"weights" does not exist`,
		},
		"claim is unreadable": {
			tenantVRAM:     size.Gi,
			claimState:     explain.ClaimUnreadable,
			expectedPhrase: "is not bound yet",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newNodeObjects(t, "arc-b580")
			tenant := fixture.NewBoundPod(t, "tenant", nodeName, grant.Grant{Card: objects.Cards[0].Name, VRAM: testCase.tenantVRAM})
			if testCase.isTenantTerminating {
				markTerminating(tenant)
			}
			pod := fixture.NewPod("p", "vram=8Gi")
			pod.Status.NominatedNodeName = nodeName
			objects.Pods = []corev1.Pod{*tenant, *pod}
			pending := explain.PendingPod{
				Pod:         pod,
				Claims:      []explain.Claim{{Kind: "PersistentVolumeClaim", Name: "weights", State: testCase.claimState}},
				Reservation: simulate.NewCluster(objects).FindReservation(pod),
				ClusterPods: objects.Pods,
			}

			fixture.RequireNoError(t, fixture.CheckContains(pending.DescribeWait(), testCase.expectedPhrase))
		})
	}
}

func TestDescribeWaitQuotesSchedulerError(t *testing.T) {
	const nominationMessage = "The pod is nominated for node " + nodeName + ", and is not bound yet."
	expectedMessagesByReason := map[string]string{
		corev1.PodReasonSchedulerError: nominationMessage + " The scheduler last reported: condition message",
		corev1.PodReasonUnschedulable:  nominationMessage,
	}
	for reason, expectedMessage := range expectedMessagesByReason {
		t.Run(reason, func(t *testing.T) {
			pod := fixture.NewPod("p", "vram=8Gi")
			pod.Status.NominatedNodeName = nodeName
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: reason, Message: "condition message"},
			}
			pending := explain.PendingPod{Pod: pod}

			if actualMessage := pending.DescribeWait(); actualMessage != expectedMessage {
				t.Errorf("DescribeWait() = %q, expected %q", actualMessage, expectedMessage)
			}
		})
	}
}

func TestDescribeWaitNamesWhatPreventsPreemption(t *testing.T) {
	const placeholderFailure = explain.PlaceholderFailurePrefix + "exceeded quota"
	testCases := map[string]struct {
		schedulerMessage string
		// disruptionReason is empty if the tenant is not terminating.
		disruptionReason string
		expectedPhrase   string
	}{
		"placeholder is rejected": {
			schedulerMessage: "0/1 nodes are available. " + placeholderFailure,
			expectedPhrase:   "nominated for node " + nodeName + ". " + placeholderFailure,
		},
		"placeholder has been admitted since": {
			schedulerMessage: placeholderFailure,
			disruptionReason: corev1.PodReasonPreemptionByScheduler,
			expectedPhrase:   "waits for the exit of 1 terminating pod",
		},
		"pod terminates for another reason": {
			schedulerMessage: placeholderFailure,
			disruptionReason: "EvictionByEvictionAPI",
			expectedPhrase:   placeholderFailure,
		},
		"PDB protects the tenant": {
			schedulerMessage: "0/1 nodes are available. " + explain.BlockedByPDBMessage + " " + explain.CommandHintMessage,
			expectedPhrase:   "because it cannot preempt them. " + explain.BlockedByPDBMessage,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newNodeObjects(t, "arc-b580")
			tenant := fixture.NewBoundPod(t, "tenant", nodeName, grant.Grant{Card: objects.Cards[0].Name, VRAM: 8 * size.Gi})
			if testCase.disruptionReason != "" {
				markTerminating(tenant)
				tenant.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: testCase.disruptionReason}}
			}
			pod := fixture.NewPod("p", "vram=8Gi")
			pod.Status.NominatedNodeName = nodeName
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: testCase.schedulerMessage},
			}
			objects.Pods = []corev1.Pod{*tenant, *pod}
			pending := explain.PendingPod{Pod: pod, Reservation: simulate.NewCluster(objects).FindReservation(pod), ClusterPods: objects.Pods}

			fixture.RequireNoError(t, fixture.CheckContains(pending.DescribeWait(), testCase.expectedPhrase))
		})
	}
}
