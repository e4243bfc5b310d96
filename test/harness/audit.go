package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/test/fixture"
)

// defaultReservedBytes is the VRAM of each card that the default policy excludes from budgets.
const defaultReservedBytes = 256 << 20

// WatchPods returns a watch that delivers every pod event from this call until the test ends.
func (c *Cluster) WatchPods() watch.Interface {
	c.t.Helper()
	var pods corev1.PodList
	c.RequireNoError(c.Client.List(c.Context(), &pods, client.Limit(1)))
	// Use a RetryWatcher, because the API server closes the watch of a client that reads too slowly.
	watcher, err := watchtools.NewRetryWatcherWithContext(c.Context(), pods.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Client.Watch(ctx, &corev1.PodList{}, &client.ListOptions{Raw: &options})
		},
	})
	c.RequireNoError(err)
	return watcher
}

// StartAudit watches pods until the test ends. The test fails if any write to a pod overcommits a card, or modifies a
// grant other than by a valid resize. The cluster must have no pods yet. StartAudit returns c, so that it can be chained
// to StartCluster.
func (c *Cluster) StartAudit() *Cluster {
	c.t.Helper()
	auditor := &grantAuditor{
		t:              c.t,
		client:         c.Client,
		hardwareByCard: map[string]*v1alpha1.Hardware{},
		grantsByNode:   map[string]map[types.UID][]grant.Grant{},
		records:        map[types.UID]grant.Record{},
	}
	for _, card := range c.ListCards() {
		auditor.hardwareByCard[card.Name] = card.Status.Hardware
	}
	watcher := c.WatchPods()
	done := make(chan struct{})
	c.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		auditor.run(watcher)
	}()
	return c
}

// grantAuditor tracks the grants of all bound pods, and audits the affected cards after each pod event.
type grantAuditor struct {
	t              testing.TB
	client         client.Reader
	hardwareByCard map[string]*v1alpha1.Hardware
	grantsByNode   map[string]map[types.UID][]grant.Grant
	// records has the latest record of each pod in grantsByNode.
	records map[types.UID]grant.Record
}

func (a *grantAuditor) run(watcher watch.Interface) {
	for event := range watcher.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		if !ok {
			a.t.Errorf("the audit's pod watch failed: %v", event.Object)
			return
		}
		a.handlePodEvent(event.Type, pod)
	}
}

func (a *grantAuditor) handlePodEvent(eventType watch.EventType, pod *corev1.Pod) {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err != nil || pod.Spec.NodeName == "" {
		return
	}
	grantsByPod := a.grantsByNode[pod.Spec.NodeName]
	if grantsByPod == nil {
		grantsByPod = map[types.UID][]grant.Grant{}
		a.grantsByNode[pod.Spec.NodeName] = grantsByPod
	}
	if oldRecord, ok := a.records[pod.UID]; ok {
		if err := checkRecordUpdate(oldRecord, record); err != nil {
			a.t.Errorf("the grants of pod %s changed from %+v to %+v: %v", pod.Name, oldRecord, record, err)
		}
	}
	if eventType == watch.Deleted || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		delete(grantsByPod, pod.UID)
		delete(a.records, pod.UID)
		return
	}

	a.records[pod.UID] = record
	grantsByPod[pod.UID] = record.Grants
	nodeGrants := slices.Collect(maps.Values(grantsByPod))
	for _, g := range record.Grants {
		if err := fixture.AuditCard(g.Card, a.getHardware(g.Card), defaultReservedBytes, nodeGrants); err != nil {
			a.t.Errorf("audit failed after a write to pod %s: %v", pod.Name, err)
		}
	}
}

// getHardware returns the hardware of a card, or nil if there is no such card. It reads the cards of nodes that have
// joined since the audit started from the API server.
func (a *grantAuditor) getHardware(cardName string) *v1alpha1.Hardware {
	if a.hardwareByCard[cardName] == nil {
		var card v1alpha1.GPUCard
		// The last events are audited after the context of the test has been canceled.
		if err := a.client.Get(context.Background(), client.ObjectKey{Name: cardName}, &card); err != nil {
			a.t.Errorf("getting GPUCard %s for the audit: %v", cardName, err)
		}
		a.hardwareByCard[cardName] = card.Status.Hardware
	}
	return a.hardwareByCard[cardName]
}

// checkRecordUpdate returns an error unless newRecord has the grants of oldRecord, or is one valid step of a resize. Such
// a step increments the revision, changes only budgets and shrink targets, and lowers a budget only as far as the
// previous shrink target.
func checkRecordUpdate(oldRecord, newRecord grant.Record) error {
	if newRecord.Revision == oldRecord.Revision && slices.Equal(oldRecord.Grants, newRecord.Grants) {
		return nil
	}
	if newRecord.Revision != oldRecord.Revision+1 {
		return fmt.Errorf("the revision is %d, expected %d", newRecord.Revision, oldRecord.Revision+1)
	}
	if len(newRecord.Grants) != len(oldRecord.Grants) {
		return errors.New("the number of grants changed")
	}
	for index, newGrant := range newRecord.Grants {
		oldGrant := oldRecord.Grants[index]
		expected := oldGrant
		if !oldGrant.IsMIG() && !oldGrant.Exclusive {
			expected.VRAM = newGrant.VRAM
			expected.ShrinkTarget = newGrant.ShrinkTarget
		}
		if newGrant != expected {
			return fmt.Errorf("grant %d changed in a field that a resize must keep", index)
		}
		isAnnounced := oldGrant.ShrinkTarget > 0 && newGrant.VRAM >= oldGrant.ShrinkTarget
		if newGrant.VRAM < oldGrant.VRAM && !isAnnounced {
			return fmt.Errorf("grant %d released capacity that its shrink target did not cover", index)
		}
	}
	return nil
}
