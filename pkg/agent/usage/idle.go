package usage

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// DefaultIdleDelay is how long a container must have had no load before it is reported as idle. A shorter delay would
// cause a status update between the requests of a server.
const DefaultIdleDelay = 5 * time.Minute

type idleKey struct {
	podUID    types.UID
	container string
}

// idleTracker records since when each container with a grant has had no load. Unlike a Record, its entry also exists for
// a container that has never opened the card. The zero value is ready to use.
type idleTracker struct {
	sinceByContainer map[idleKey]time.Time
}

func (t *idleTracker) addSample(sample *model.UsageSample) {
	previous := t.sinceByContainer
	t.sinceByContainer = make(map[idleKey]time.Time, len(sample.GrantedContainers))
	for _, container := range sample.GrantedContainers {
		key := idleKey{podUID: container.PodUID, container: container.Container}
		t.sinceByContainer[key] = cmp.Or(previous[key], sample.At)
	}
	for index := range sample.Containers {
		if reading := &sample.Containers[index]; mayHaveLoad(reading) {
			delete(t.sinceByContainer, idleKey{podUID: reading.PodUID, container: reading.Container})
		}
	}
}

// listIdle returns the containers that have had no load since cutoff or earlier, sorted by pod UID and name.
func (t *idleTracker) listIdle(cutoff time.Time) []v1alpha1.IdleContainer {
	var idle []v1alpha1.IdleContainer
	for key, since := range t.sinceByContainer {
		if !since.After(cutoff) {
			idle = append(idle, v1alpha1.IdleContainer{PodUID: key.podUID, Container: key.container, Since: metav1.NewTime(since).Rfc3339Copy()})
		}
	}
	slices.SortFunc(idle, func(a, b v1alpha1.IdleContainer) int {
		return cmp.Or(cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Container, b.Container))
	})
	return idle
}

// mayHaveLoad reports whether any engine works for the container. If the driver reports no load, as in MIG mode, that is
// assumed of every container that uses VRAM.
func mayHaveLoad(reading *model.UsageReading) bool {
	if reading.Load == nil {
		return reading.VRAM > 0
	}
	return *reading.Load != device.Load{}
}
