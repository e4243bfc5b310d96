package preemption

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/test/fixture"
)

// podVictim is a hooks.Victim that consists of one pod.
type podVictim struct {
	pod *corev1.Pod
}

func (v podVictim) Pods() []fwk.PodInfo {
	return []fwk.PodInfo{&framework.PodInfo{Pod: v.pod}}
}

func (v podVictim) Priority() int32 {
	return schedulinghelpers.PodPriority(v.pod)
}

func newPod(limits string, priority int32, options ...fixture.PodOption) *corev1.Pod {
	pod := fixture.NewPod("pod", limits, options...)
	pod.Spec.Priority = &priority
	return pod
}

func markTerminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = &metav1.Time{}
}

func withCreationTime(unixSeconds int64) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.Unix(unixSeconds, 0) }
}

func TestCompareEvictionOrder(t *testing.T) {
	cases := map[string]struct {
		first  *corev1.Pod
		second *corev1.Pod
	}{
		"terminating before lower priority": {first: newPod("", 2, markTerminating), second: newPod("", 1)},
		"lower priority before more CPU":    {first: newPod("cpu=1", 1), second: newPod("cpu=2", 2)},
		"more CPU before more memory":       {first: newPod("cpu=2 memory=1Gi", 1), second: newPod("cpu=1 memory=2Gi", 1)},
		"more memory before newer":          {first: newPod("memory=2Gi", 1), second: newPod("memory=1Gi", 1, withCreationTime(2))},
		"newer before older":                {first: newPod("", 1, withCreationTime(2)), second: newPod("", 1, withCreationTime(1))},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if order := compareEvictionOrder(podVictim{pod: tc.first}, podVictim{pod: tc.second}); order >= 0 {
				t.Errorf("compareEvictionOrder returned %d, expected a negative value", order)
			}
		})
	}
}

func TestCanEvict(t *testing.T) {
	newTenant := func(isPreemptible bool) *corev1.Pod {
		record := grant.Record{PodUID: "pod", Grants: []grant.Grant{{Container: "main", Card: "card", VRAM: size.Gi}}}
		record.Preemptible = isPreemptible
		return fixture.BindPod(t, newPod("vram=1Gi", 0), "node-a", record)
	}
	cases := map[string]struct {
		pod      *corev1.Pod
		expected bool
	}{
		"non-GPU pod":            {pod: newPod("cpu=1", 0, fixture.WithNodeName("node-a")), expected: true},
		"preemptible tenant":     {pod: newTenant(true), expected: true},
		"non-preemptible tenant": {pod: newTenant(false)},
		"tenant with an unreadable grant": {
			pod: newPod("vram=1Gi", 0, fixture.WithNodeName("node-a"), fixture.WithAnnotation(v1alpha1.AnnotationGrant, "{")),
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			// The cache has not received the pod yet.
			preemptor := &Preemptor{options: Options{Cache: cache.New(cache.Options{})}}
			fixture.RequireNoError(t, fixture.CheckValue("CanEvict", preemptor.CanEvict(podVictim{pod: tc.pod}), tc.expected))
		})
	}
}

func TestListNodeScorers(t *testing.T) {
	cases := map[string]struct {
		preferredVictims []*corev1.Pod
		otherVictims     []*corev1.Pod
		// preferredRank is the rank of the preferred node. The other node has rank 1.
		preferredRank int
	}{
		"lower priority before fewer victims": {
			preferredVictims: []*corev1.Pod{newPod("", 1), newPod("", 1)},
			otherVictims:     []*corev1.Pod{newPod("", 2)},
			preferredRank:    2,
		},
		"fewer victims before the rank": {
			preferredVictims: []*corev1.Pod{newPod("", 1)},
			otherVictims:     []*corev1.Pod{newPod("", 1), newPod("", 1)},
			preferredRank:    2,
		},
		"terminating victims do not count": {
			preferredVictims: []*corev1.Pod{newPod("", 9, markTerminating)},
			otherVictims:     []*corev1.Pod{newPod("", -9)},
			preferredRank:    2,
		},
		"rank breaks a tie": {
			preferredVictims: []*corev1.Pod{newPod("", 1)},
			otherVictims:     []*corev1.Pod{newPod("", 1)},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			preemptor := &Preemptor{attempt: &attempt{rankByNode: map[string]int{"preferred": tc.preferredRank, "other": 1}}}
			victimsByNode := map[string]*extenderv1.Victims{"preferred": {Pods: tc.preferredVictims}, "other": {Pods: tc.otherVictims}}

			var preferredScores, otherScores []int64
			for _, scoreNode := range preemptor.ListNodeScorers(victimsByNode) {
				preferredScores = append(preferredScores, scoreNode("preferred"))
				otherScores = append(otherScores, scoreNode("other"))
			}

			if slices.Compare(preferredScores, otherScores) <= 0 {
				t.Errorf("scores of the preferred node are %v, expected more than %v", preferredScores, otherScores)
			}
		})
	}
}
