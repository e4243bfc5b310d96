package cardsync

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestFindPodReadsTrimmedPod(t *testing.T) {
	pod := NewBoundPod(t, "p", "node", grant.Grant{Container: "main", Card: "card", VRAM: size.Gi})
	pod.Spec.TerminationGracePeriodSeconds = new(int64(7))
	trimmed, err := kube.TrimObject(pod)
	source, sourceErr := newPodSource(toolscache.NewSharedIndexInformer(nil, &corev1.Pod{}, 0, toolscache.Indexers{}))
	RequireNoError(t, err, sourceErr, source.GetStore().Add(trimmed))
	name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}

	watched, exists := source.FindPod(name, pod.UID)
	_, existsWithOtherUID := source.FindPod(name, "other")

	RequireNoError(t, CheckValue("whether the pod exists", exists, true))
	RequireNoError(t,
		CheckValue("the budget", watched.Record.Grants[0].VRAM, size.Gi),
		CheckValue("the count of records on the card", len(source.ListRecordsOnCard("card")), 1),
		CheckValue("the count of records on another card", len(source.ListRecordsOnCard("other")), 0),
		CheckValue("the grace period", watched.GracePeriod, 7*time.Second),
		CheckValue("whether the pod exists with another UID", existsWithOtherUID, false),
	)
}
