package scaleup

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/events"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// eventAction is the action of every event of this package.
const eventAction = "ScaleUp"

// demandReporter records an event on a pending pod or Workload each time that its outcome changes.
type demandReporter struct {
	recorder events.EventRecorder
	// lastMessages has the message of the last event of each object that is still pending.
	lastMessages map[types.UID]string
}

// reportResults records the events for results. requestsByPool is keyed by the pool's name.
func (d *demandReporter) reportResults(results []nodeplan.Result, requestsByPool map[string]*poolRequests) {
	messages := map[types.UID]string{}
	for _, result := range results {
		reason, message := describeResult(result, requestsByPool)
		eventType := corev1.EventTypeWarning
		if reason == nodeplan.EventNodeRequested {
			eventType = corev1.EventTypeNormal
		}
		for _, subject := range listSubjects(result.Demand) {
			messages[subject.UID] = message
			if message != "" && message != d.lastMessages[subject.UID] {
				d.recorder.Eventf(subject, findRelatedPool(result, requestsByPool), eventType, reason, eventAction, "%.900s", message)
			}
		}
	}
	d.lastMessages = messages
}

// findRelatedPool returns the most recently changed of the pools that result concerns, or nil if no pool is valid.
//
// The recorder merges events that differ only in their message, and keeps the first message. The resourceVersion of
// the related object separates them.
func findRelatedPool(result nodeplan.Result, requestsByPool map[string]*poolRequests) runtime.Object {
	var pools []*v1alpha1.GPUNodePool
	for name, requests := range requestsByPool {
		if result.Outcome == nodeplan.FitsNoPool || slices.Contains(result.PoolNames, name) {
			pools = append(pools, requests.pool.Object)
		}
	}
	if len(pools) == 0 {
		return nil
	}
	return slices.MaxFunc(pools, func(a, b *v1alpha1.GPUNodePool) int {
		// The only error is a malformed resourceVersion, for which any order will do.
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
		return order
	})
}

// describeResult returns an empty reason if result needs no event.
func describeResult(result nodeplan.Result, requestsByPool map[string]*poolRequests) (reason, message string) {
	switch result.Outcome {
	case nodeplan.NeedsNode:
		return nodeplan.EventNodeRequested, fmt.Sprintf("Waiting for a new node of GPUNodePool %s.", display.FormatList(result.PoolNames))
	case nodeplan.FitsNoPool:
		return nodeplan.EventNoNodePoolFits, "No new node would help. " + result.Reason
	case nodeplan.ExceedsLimit:
		reason = nodeplan.EventNodePoolAtMaximum
		var sentences []string
		for _, name := range result.PoolNames {
			requests := requestsByPool[name]
			sentence := fmt.Sprintf("GPUNodePool %s would exceed its maximum of %s.",
				name, display.FormatCount(int(requests.pool.Object.Spec.MaxNodes), "node"))
			if requests.isBackingOff() {
				reason = nodeplan.EventNodePoolBackoff
				sentence = fmt.Sprintf("GPUNodePool %s is backing off. %s", name, requests.describeBackoff())
			}
			sentences = append(sentences, sentence)
		}
		return reason, strings.Join(sentences, " ")
	case nodeplan.NeedsNoNode:
	}
	return "", ""
}

// listSubjects returns the objects that get the events of demand.
func listSubjects(demand nodeplan.Demand) []*corev1.ObjectReference {
	if workload := demand.Workload; workload != nil {
		return []*corev1.ObjectReference{{
			APIVersion: kueue.SchemeGroupVersion.String(),
			Kind:       "Workload",
			Namespace:  workload.Namespace,
			Name:       workload.Name,
			UID:        workload.UID,
		}}
	}
	var subjects []*corev1.ObjectReference
	for _, pod := range demand.Pods {
		subjects = append(subjects, &corev1.ObjectReference{
			APIVersion: "v1",
			Kind:       "Pod",
			Namespace:  pod.Namespace,
			Name:       pod.Name,
			UID:        pod.UID,
		})
	}
	return subjects
}
