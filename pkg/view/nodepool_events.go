package view

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// listNodePoolNotes returns what the controller last reported about a new node for a pending pod, if anything.
func (e *podExplainer) listNodePoolNotes(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	eventsByPod, isCached := e.nodePoolEventsByNamespace[pod.Namespace]
	if !isCached {
		var err error
		eventsByPod, err = e.reader.readNodePoolEvents(ctx, pod.Namespace)
		if err != nil {
			return nil, err
		}
		e.nodePoolEventsByNamespace[pod.Namespace] = eventsByPod
	}
	event, exists := eventsByPod[pod.UID]
	if !exists {
		return nil, nil
	}
	return []string{"The controller last reported: " + event.Message}, nil
}

// readNodePoolEvents returns the latest event about GPUNodePools for each object in namespace. It returns none if the
// cluster has no pool, because the events of a deleted pool are outdated, or if the user may not list events.
func (r *Reader) readNodePoolEvents(ctx context.Context, namespace string) (map[types.UID]Event, error) {
	latestEvents := map[types.UID]Event{}
	pools, err := r.listWatchable[v1alpha1.GPUNodePool](ctx, "gpunodepools", "", r.clients.Berth.BerthV1alpha1().GPUNodePools())
	switch {
	case apierrors.IsForbidden(err):
		// A tenant can still list the events of its own namespace.
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	case len(pools) == 0:
		return latestEvents, nil
	}

	reasons := []string{
		nodeplan.EventNodeRequested, nodeplan.EventNodePoolAtMaximum, nodeplan.EventNodePoolBackoff, nodeplan.EventNoNodePoolFits,
	}
	for _, reason := range reasons {
		objects, err := r.listEvents(ctx, namespace, "reason="+reason)
		if apierrors.IsForbidden(err) {
			break
		}
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			event := newEvent(object)
			subjectUID := object.InvolvedObject.UID
			if event.LastSeenAt.After(latestEvents[subjectUID].LastSeenAt) {
				latestEvents[subjectUID] = event
			}
		}
	}
	return latestEvents, nil
}
