package chaos

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

// podHistory replays writes to the pods of one node and one round into a podAuditor.
type podHistory struct {
	*podAuditor
}

func (h podHistory) updatePod(pod *corev1.Pod, change func(*corev1.Pod)) *corev1.Pod {
	updated := pod.DeepCopy()
	change(updated)
	h.observeUpdate(updated)
	return updated
}

// startPod binds and starts a pod of one ReplicaSet, with a grant of vramGi unless that is 0.
func (h podHistory) startPod(name, limits string, priority int32, vramGi int64) *corev1.Pod {
	bound := h.updatePod(NewPod(name, limits), func(pod *corev1.Pod) {
		pod.Labels = map[string]string{roundLabel: "round"}
		pod.OwnerReferences = []metav1.OwnerReference{{UID: "replicaset", Controller: new(true)}}
		pod.Spec.NodeName = "node"
		pod.Spec.Priority = &priority
		if vramGi > 0 {
			record := fmt.Sprintf(`{"podUID":%q,"grants":[{"card":"card","vram":%d}]}`, name, vramGi*gibibyte)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "berth.sh/grant", record)
		}
	})
	return h.updatePod(bound, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning })
}

// bindPod binds pod with a grant of 1Gi on the card at each of the PCI buses.
func (h podHistory) bindPod(t *testing.T, pod *corev1.Pod, buses ...string) {
	record := grant.Record{PodUID: pod.UID}
	for _, bus := range buses {
		record.Grants = append(record.Grants, grant.Grant{Container: "main", Card: "node-0000-" + bus + "-00-0", VRAM: size.Gi})
	}
	h.observeUpdate(BindPod(t, pod, "node", record))
}

func (h podHistory) terminatePod(pod *corev1.Pod, reason string) *corev1.Pod {
	return h.updatePod(pod, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: reason}}
		pod.DeletionTimestamp = new(metav1.Now())
	})
}

func (h podHistory) preemptPod(pod *corev1.Pod) {
	h.observeDeletion(h.terminatePod(pod, corev1.PodReasonPreemptionByScheduler))
}

func (h podHistory) evictPod(pod *corev1.Pod) {
	h.observeDeletion(h.terminatePod(pod, "EvictionByEvictionAPI"))
}

// In each case the node has 16 CPUs, 64Gi of memory and one card of 24Gi. The last two arguments of startPod are the
// priority and the granted VRAM in Gi.
func TestPodAuditorReportsViolations(t *testing.T) {
	cases := []struct {
		name   string
		replay func(h podHistory)
		// expectedViolation is a substring of the only violation, or empty if there must be none.
		expectedViolation string
	}{
		{
			name: "a node that is exactly full",
			replay: func(h podHistory) {
				h.startPod("a", "cpu=10 memory=60Gi", 0, 0)
				h.startPod("b", "cpu=6 memory=4Gi", 0, 0)
			},
		},
		{
			name: "CPU is overcommitted",
			replay: func(h podHistory) {
				h.startPod("a", "cpu=10", 0, 0)
				h.startPod("b", "cpu=6001m", 0, 0)
			},
			expectedViolation: "binding b overcommits node: 16001m CPU",
		},
		{
			name: "memory is overcommitted",
			replay: func(h podHistory) {
				h.startPod("a", "memory=60Gi", 0, 0)
				h.startPod("b", "memory=5Gi", 0, 0)
			},
			expectedViolation: "binding b overcommits node",
		},
		{
			name: "a terminating pod still counts",
			replay: func(h podHistory) {
				h.terminatePod(h.startPod("a", "cpu=10", 0, 0), corev1.PodReasonPreemptionByScheduler)
				h.startPod("b", "cpu=10", 1, 0)
			},
			expectedViolation: "binding b overcommits node",
		},
		{
			name: "a finished pod does not count",
			replay: func(h podHistory) {
				h.updatePod(h.startPod("a", "cpu=10", 0, 0),
					func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
				h.startPod("b", "cpu=10", 0, 0)
			},
		},
		{
			name: "the kubelet rejects a pod",
			replay: func(h podHistory) {
				h.updatePod(NewPod("a", ""), func(pod *corev1.Pod) { pod.Status.Reason = "OutOfcpu" })
			},
			expectedViolation: "rejected a",
		},
		{
			name: "a preemption for CPU",
			replay: func(h podHistory) {
				h.preemptPod(h.startPod("victim", "cpu=10", 0, 0))
				h.startPod("preemptor", "cpu=10", 1, 0)
			},
		},
		{
			name: "a preemption for VRAM",
			replay: func(h podHistory) {
				h.preemptPod(h.startPod("victim", "", 0, 12))
				h.startPod("preemptor", "", 1, 12)
			},
		},
		{
			name: "the preemptor never starts",
			replay: func(h podHistory) {
				h.preemptPod(h.startPod("victim", "cpu=10", 0, 0))
				h.startPod("same-priority", "cpu=10", 0, 0)
			},
			expectedViolation: "unjustified eviction of victim: neither a preemptor nor a replacement",
		},
		{
			name: "a deletion without a grace period",
			replay: func(h podHistory) {
				h.observeDeletion(h.startPod("victim", "cpu=10", 0, 0))
			},
			expectedViolation: "unjustified eviction of victim",
		},
		{
			name: "the victim was not needed",
			replay: func(h podHistory) {
				h.preemptPod(h.startPod("victim", "cpu=6", 0, 11))
				h.startPod("preemptor", "cpu=10", 1, 12)
			},
			expectedViolation: "unjustified eviction of victim: preemptor fits together with the victim",
		},
		{
			name: "the freed capacity goes to a third pod",
			replay: func(h podHistory) {
				h.preemptPod(h.startPod("victim", "cpu=10", 0, 0))
				h.preemptPod(h.startPod("second-victim", "cpu=10", 0, 0))
				h.startPod("preemptor", "cpu=10", 1, 0)
			},
			expectedViolation: "unjustified eviction of victim: second-victim took its capacity",
		},
		{
			name: "the replacement has a larger grant",
			replay: func(h podHistory) {
				h.evictPod(h.startPod("victim", "", 0, 2))
				h.startPod("replacement", "", 0, 3)
			},
		},
		{
			name: "the replacement has the same grant",
			replay: func(h podHistory) {
				h.evictPod(h.startPod("victim", "", 0, 2))
				h.startPod("replacement", "", 0, 2)
			},
			expectedViolation: "its replacement replacement has no larger grant",
		},
		{
			name: "a vendor's request is not rewritten",
			replay: func(h podHistory) {
				h.observeUpdate(NewPod("a", "", UseDefaultScheduler, WithAnnotation(vendorRequestAnnotation, "1073741824")))
			},
			expectedViolation: "was not rewritten",
		},
		{
			name: "a rewritten pod gets another budget",
			replay: func(h podHistory) {
				h.bindPod(t, NewPod("a", "", WithAnnotation(vendorRequestAnnotation, "2147483648")), "18")
			},
			expectedViolation: "requested 2147483648 bytes",
		},
		{
			name: "two cards of one link group",
			replay: func(h podHistory) {
				h.bindPod(t, NewPod("a", "", WithInterconnect("nvlink")), "1b", "1a")
			},
		},
		{
			name: "two cards of different link groups",
			replay: func(h podHistory) {
				h.bindPod(t, NewPod("a", "", WithInterconnect("nvlink")), "19", "1a")
			},
			expectedViolation: "requires a linked pair",
		},
		{
			name: "no replacement starts",
			replay: func(h podHistory) {
				h.evictPod(h.startPod("victim", "", 0, 2))
			},
			expectedViolation: "unjustified eviction of victim: neither a preemptor nor a replacement",
		},
	}
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			history := podHistory{podAuditor: newPodAuditor()}
			tc.replay(history)
			history.closeRound("round")
			_, violations := history.getResults()
			if tc.expectedViolation == "" {
				RequireNoError(t, CheckValue("violations", strings.Join(violations, "\n"), ""))
				return
			}
			RequireNoError(t, CheckValue("count of violations", len(violations), 1))
			RequireNoError(t, CheckContains(violations[0], tc.expectedViolation))
		})
	}
}
