package model

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
)

// WatchedPod is a pod as the API server last reported it.
type WatchedPod struct {
	Record grant.Record
	// GracePeriod is the pod's terminationGracePeriodSeconds.
	GracePeriod time.Duration
}

// PodSource is the agent's watch of the pods on its node. The container runtime reports a pod's annotations as they were
// when its sandbox was created, so a resized grant is available only from this source. Its methods must not block.
type PodSource interface {
	// HasSynced reports whether the source has listed the pods at least once.
	HasSynced() bool
	// FindPod returns a pod, and whether that pod exists and has a valid grant.
	FindPod(name types.NamespacedName, podUID types.UID) (WatchedPod, bool)
	// ListRecordsOnCard returns the grants of the pods that are bound to a card and have not terminated.
	ListRecordsOnCard(cardName string) []grant.Record
}
