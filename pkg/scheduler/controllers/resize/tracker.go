package resize

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/resize"
)

// podState is what is kept between the reconciles of one pod. Only the worker that has the pod's key uses it.
type podState struct {
	uid      types.UID
	nodeName string
	// grantWrite is the latest write of the pod's grant, until the informer shows a later resourceVersion.
	grantWrite *podWrite
	// victims lists the pods that have been evicted for this pod, until the informer shows them as terminating.
	victims []*corev1.Pod
	// lastReport describes the latest write of the pod's condition.
	lastReport report
}

// report is a written condition.
type report struct {
	cause   resize.Cause
	targets []resize.Target
	time    time.Time
}

// tracker contains the pods whose resize is unfinished, and the right-sized pods. It acquires no other lock while it
// holds its own.
type tracker struct {
	mu sync.Mutex
	// states is keyed by the pod's namespace and name.
	states map[string]*podState
	// isUnfinished has an entry for each state, by node name and then by key.
	isUnfinished map[string]map[string]bool
}

func newTracker() *tracker {
	return &tracker{states: map[string]*podState{}, isUnfinished: map[string]map[string]bool{}}
}

// track returns the state of pod, which is new if the pod has none or has replaced another pod of the same name.
func (t *tracker) track(pod *corev1.Pod, isUnfinished bool) *podState {
	key := getKey(pod)
	t.mu.Lock()
	defer t.mu.Unlock()
	current := t.states[key]
	if current == nil || current.uid != pod.UID {
		t.deleteState(key)
		current = &podState{uid: pod.UID, nodeName: pod.Spec.NodeName}
		t.states[key] = current
	}
	if t.isUnfinished[current.nodeName] == nil {
		t.isUnfinished[current.nodeName] = map[string]bool{}
	}
	t.isUnfinished[current.nodeName][key] = isUnfinished
	return current
}

// untrack removes the state with this key, if there is one.
func (t *tracker) untrack(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleteState(key)
}

// deleteState implements untrack. The caller must hold the lock.
func (t *tracker) deleteState(key string) {
	old := t.states[key]
	if old == nil {
		return
	}
	delete(t.states, key)
	delete(t.isUnfinished[old.nodeName], key)
	if len(t.isUnfinished[old.nodeName]) == 0 {
		delete(t.isUnfinished, old.nodeName)
	}
}

// hasUnfinishedResize reports whether pod may have a reservation or a write in flight.
func (t *tracker) hasUnfinishedResize(pod *corev1.Pod) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isUnfinished[pod.Spec.NodeName][getKey(pod)]
}

// listKeys returns the keys of all tracked pods on a node.
func (t *tracker) listKeys(nodeName string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.isUnfinished[nodeName]))
}

// listUnfinishedKeys returns the keys of the pods on a node whose resize is unfinished.
func (t *tracker) listUnfinishedKeys(nodeName string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var keys []string
	for key, isUnfinished := range t.isUnfinished[nodeName] {
		if isUnfinished {
			keys = append(keys, key)
		}
	}
	return keys
}
