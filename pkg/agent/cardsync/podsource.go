package cardsync

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// podSource implements model.PodSource with a pod informer.
type podSource struct {
	toolscache.SharedIndexInformer
	// records maps a recordKey to its grant.Record. The admission of one container looks up every tenant, so parsing
	// their grants each time would delay the container's start.
	records *lru.Cache
}

// recordKey has the inputs of grant.ParseRecord.
type recordKey struct {
	podUID     types.UID
	annotation string
}

// maxCachedRecords is several times the kubelet's default limit of pods.
const maxCachedRecords = 512

// cardIndexName is the name of the pod informer's index by granted card.
const cardIndexName = "grantedCard"

// newPodSource adds an index to informer, and returns a podSource that uses it.
func newPodSource(informer toolscache.SharedIndexInformer) (podSource, error) {
	source := podSource{SharedIndexInformer: informer, records: lru.New(maxCachedRecords)}
	if err := informer.AddIndexers(toolscache.Indexers{cardIndexName: source.listGrantedCards}); err != nil {
		return podSource{}, fmt.Errorf("indexing pods by card: %w", err)
	}
	return source, nil
}

// listGrantedCards is the function of cardIndexName. A terminated pod and a pod without a valid grant have no cards.
func (s podSource) listGrantedCards(object any) ([]string, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok || getActiveGrant(pod) == "" {
		return nil, nil
	}
	record, _ := s.parseRecord(pod)
	var cardNames []string
	for _, podGrant := range record.Grants {
		cardNames = append(cardNames, podGrant.Card)
	}
	return cardNames, nil
}

// ListRecordsOnCard implements model.PodSource.
func (s podSource) ListRecordsOnCard(cardName string) []grant.Record {
	// ByIndex fails only for an unknown index.
	objects, _ := s.GetIndexer().ByIndex(cardIndexName, cardName)
	var records []grant.Record
	for _, object := range objects {
		record, err := s.parseRecord(object.(*corev1.Pod))
		if err == nil {
			records = append(records, record)
		}
	}
	return records
}

// parseRecord returns the grant of pod. The caller must not modify it.
func (s podSource) parseRecord(pod *corev1.Pod) (grant.Record, error) {
	key := recordKey{podUID: pod.UID, annotation: pod.Annotations[v1alpha1.AnnotationGrant]}
	if cached, exists := s.records.Get(key); exists {
		return cached.(grant.Record), nil
	}
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err == nil {
		s.records.Add(key, record)
	}
	return record, err
}

// FindPod implements model.PodSource.
func (s podSource) FindPod(name types.NamespacedName, podUID types.UID) (model.WatchedPod, bool) {
	pod := findPod(s.GetStore(), name, podUID)
	if pod == nil {
		return model.WatchedPod{}, false
	}
	record, err := s.parseRecord(pod)
	if err != nil {
		return model.WatchedPod{}, false
	}
	graceSeconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return model.WatchedPod{Record: record, GracePeriod: time.Duration(min(graceSeconds, maxGraceSeconds)) * time.Second}, true
}

// maxGraceSeconds is one year. It keeps the conversion of a grace period to a time.Duration from overflowing.
const maxGraceSeconds = 365 * 24 * 60 * 60

// findPod returns the pod with this name and UID, or nil.
func findPod(pods toolscache.Store, name types.NamespacedName, podUID types.UID) *corev1.Pod {
	// An informer's store never returns an error.
	object, _, _ := pods.GetByKey(toolscache.NamespacedNameAsObjectName(name).String())
	pod, exists := object.(*corev1.Pod)
	if !exists || pod.UID != podUID {
		return nil
	}
	return pod
}

// handlePodEvent wakes the agent of a pod whose grant has appeared or changed, or may no longer be in use. The agent
// then reports any resulting change itself, so nothing is enqueued.
func (r *Reconciler) handlePodEvent(oldPod, newPod *corev1.Pod, _ eventhandler.Queue) {
	if getActiveGrant(oldPod) == getActiveGrant(newPod) {
		return
	}
	if nodeAgent := r.agents.get(cmp.Or(newPod, oldPod).Spec.NodeName); nodeAgent != nil {
		nodeAgent.RequestBudgetSync()
	}
}

// getActiveGrant returns the grant annotation of pod, or "" if pod is nil or terminated.
func getActiveGrant(pod *corev1.Pod) string {
	if pod == nil || isTerminated(pod) {
		return ""
	}
	return pod.Annotations[v1alpha1.AnnotationGrant]
}

func isTerminated(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || state.IsFinished(pod)
}
