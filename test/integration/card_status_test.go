package integration

import (
	"fmt"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestCardStatusWritesAreCoalesced(t *testing.T) {
	t.Parallel()
	const podCount = 30
	c := harness.StartCluster(t, singleCardFleet).StartAudit()
	watcher, err := c.Client.Watch(t.Context(), &v1alpha1.GPUCardList{})
	c.RequireNoError(err)
	defer watcher.Stop()
	var pods []*corev1.Pod
	for i := range podCount {
		pods = append(pods, NewPod(fmt.Sprint("p", i), "vram=100Mi"))
	}
	c.CreatePods(pods...)

	writeCount := 0
	for event := range watcher.ResultChan() {
		if event.Type == watch.Modified {
			writeCount++
		}
		status := event.Object.(*v1alpha1.GPUCard).Status
		if len(status.Tenants) == podCount {
			c.RequireEqual("budgeted VRAM", status.Totals.Budgeted.String(), "3000Mi")
			c.RequireEqual("free VRAM", status.Totals.Free.String(), "8960Mi")
			c.RequireEqual("reserved VRAM", status.Totals.Reserved.String(), "256Mi")
			c.RequireEqual("budget of the first tenant", status.Tenants[0].Budget.String(), "100Mi")
			break
		}
	}
	if writeCount == 0 || writeCount > podCount/3 {
		t.Errorf("%d pods caused %d writes to the card, expected 1 to %d", podCount, writeCount, podCount/3)
	}

	actualManagers := sets.New[string]()
	for _, entry := range c.GetCard(firstArcCard).ManagedFields {
		actualManagers.Insert(path.Join(entry.Manager, string(entry.Operation), entry.Subresource))
	}
	c.RequireEqual("field managers", strings.Join(sets.List(actualManagers), " "),
		"berth-agent/Apply berth-agent/Apply/status berth-controller/Apply/status")
}

func TestCardWithUnknownVRAMUsesSizeFromSpec(t *testing.T) {
	t.Parallel()
	const cardName = "gb10-0-000f-01-00-0"
	c := harness.StartCluster(t, singleCardFleet)
	node := ParseFleet(t, "nodes: [{name: gb10}]")[0].ToNodeObject()
	c.CreateObject(node)
	c.StartHeartbeat(t.Context(), node)

	// Publish a card as an agent does whose driver reports no memory size.
	agentWriter := kube.CardWriter{Client: c.Client, FieldManager: "berth-agent"}
	card := v1alpha1.GPUCard{Name: cardName, Spec: v1alpha1.GPUCardSpec{NodeName: node.Name}}
	c.RequireNoError(agentWriter.Apply(t.Context(), card))
	c.RequireNoError(agentWriter.ApplyStatus(t.Context(), cardName, v1alpha1.GPUCardStatus{
		Hardware: &v1alpha1.Hardware{
			ID:            "GPU-1",
			Address:       "000f:01:00.0",
			Vendor:        v1alpha1.VendorNVIDIA,
			Model:         "gb10",
			UnifiedMemory: true,
			Cap:           v1alpha1.CapWatchdog,
		},
		Conditions: []metav1.Condition{{
			Type:               v1alpha1.ConditionHealthy,
			Status:             metav1.ConditionTrue,
			Reason:             v1alpha1.ReasonResponding,
			LastTransitionTime: metav1.Now(),
		}},
	}))
	c.WaitForCardCondition(cardName, v1alpha1.ConditionReady, "False VRAMUnknown", "spec.vram")
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=20Gi memory=20Gi"))

	c.RunKubectl("patch", "card", cardName, "--type=merge", `-p={"spec":{"vram":"60Gi"}}`)
	c.WaitForOutput("berth explain large", "20Gi on "+cardName)
}
