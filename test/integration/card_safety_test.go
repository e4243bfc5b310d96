package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const cardSafetyFleet = `
nodes:
- {name: arc, cards: [arc-b580]}
- {name: mixed, cards: [arc-b580, {model: rtx-4090, count: 2}]}
- {name: orin, memory: 7620Mi, cards: [orin-nano]}
`

func TestCardSafety(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, cardSafetyFleet, func(options *sandbox.Options) {
		options.PersistAgentState = true
	})
	runScenarios(t, c, map[string]scenario{
		"GPUCard and Node are deleted":            testCardSettingsSurviveDeletion,
		"DRA driver publishes a card":             testDRADriverMakesCardNotReady,
		"memory is resized below unified budgets": testResizeKeepsUnifiedBudgetsCovered,
		"rolling update needs spare capacity":     testRollingUpdateWarning,
	})
}

// waitForRecreatedCard reads watch events until firstArcCard is Ready with another UID than oldUID, and returns the
// new UID. Every version of the card must have the settings that testCardSettingsSurviveDeletion made.
func waitForRecreatedCard(c *harness.Cluster, watcher watch.Interface, oldUID types.UID) types.UID {
	for event := range watcher.ResultChan() {
		card, ok := event.Object.(*v1alpha1.GPUCard)
		if !ok || card.Name != firstArcCard || event.Type == watch.Deleted {
			continue
		}
		c.RequireEqual("spec.unschedulable", card.Spec.Unschedulable, true)
		c.RequireEqual("spec.vram", card.Spec.VRAM.String(), "9Gi")
		c.RequireEqual("label team", card.Labels["team"], "lab")
		if enforced := meta.FindStatusCondition(card.Status.Conditions, v1alpha1.ConditionEnforced); enforced != nil {
			c.RequireEqual("reason of the Enforced condition", enforced.Reason, v1alpha1.ReasonObserving)
		}
		if card.UID != oldUID && meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady) {
			return card.UID
		}
	}
	c.T().Fatal("the watch ended before the GPUCard was recreated")
	return ""
}

func testCardSettingsSurviveDeletion(c *harness.Cluster) {
	ctx := c.Context()
	c.ApplyManifests(formatPolicy("lab", "{selector: {matchLabels: {team: lab}}, enforcement: Observe, recovery: Manual}"))
	defer c.RunKubectl("delete", "gpupolicy/lab")
	c.RunKubectl("label", "card", firstArcCard, "team=lab")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionEnforced, v1alpha1.ReasonObserving)

	// Delete the card immediately after the change, so that the agent may see both in one reconcile.
	card := c.GetCard(firstArcCard)
	c.RequireNoError(c.Client.Patch(ctx, card, newMergePatch(`{"spec":{"unschedulable":true,"vram":"9Gi"}}`)))
	c.RequireNoError(c.Client.Delete(ctx, card))
	sincePatch := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: card.ResourceVersion}}
	watcher, err := c.Client.Watch(ctx, &v1alpha1.GPUCardList{}, sincePatch)
	c.RequireNoError(err)
	defer watcher.Stop()
	recreatedUID := waitForRecreatedCard(c, watcher, card.UID)

	// Delete the Node and crash the agent, so that only the agent's state directory has the settings.
	c.StopHeartbeat("arc-0")
	c.RunKubectl("delete", "node/arc-0")
	c.WaitUntil(func() error {
		return CheckNotContains(c.RunKubectl("get", "cards"), firstArcCard)
	})
	c.RequireNoError(c.CrashAgent("arc-0"))
	node := ParseFleet(c.T(), cardSafetyFleet)[0].ToNodeObject()
	c.CreateObject(node)
	c.StartHeartbeat(ctx, node)
	waitForRecreatedCard(c, watcher, recreatedUID)

	c.CreateAndWaitForUnschedulable(NewPod("pending", "vram=1Gi", WithCardSelector("team=lab")), "is cordoned")
	c.RunKubectl("berth", "uncordon", firstArcCard)
	c.WaitForRunning("pending")
	c.RunKubectl("label", "card", firstArcCard, "team-")
	c.WaitForCardCondition(firstArcCard, v1alpha1.ConditionEnforced, "True")
}

// applyResourceSlice publishes one DRA device on node mixed-0. attributes are in YAML flow style.
func applyResourceSlice(c *harness.Cluster, name, driver, attributes string) {
	c.ApplyManifests(fmt.Sprintf(`
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: %s}
spec:
  driver: %s
  nodeName: mixed-0
  pool: {name: mixed-0, generation: 1, resourceSliceCount: 1}
  devices: [{name: device-0, attributes: {%s}}]`, name, driver, attributes))
}

func testDRADriverMakesCardNotReady(c *harness.Cluster) {
	var cards v1alpha1.GPUCardList
	c.RequireNoError(c.Client.List(c.Context(), &cards, client.MatchingLabels{v1alpha1.LabelNode: "mixed-0"}))
	intelCard := cards.Items[0]
	firstNVIDIACard := cards.Items[1]
	secondNVIDIACard := cards.Items[2]

	applyResourceSlice(c, "nic", "nic.example.com", "")
	applyResourceSlice(c, "nvidia", "gpu.nvidia.com", "uuid: {string: "+firstNVIDIACard.Status.Hardware.ID+"}")
	c.WaitForCardCondition(firstNVIDIACard.Name, v1alpha1.ConditionReady, "False OtherAllocator", "gpu.nvidia.com")
	c.WaitForCardCondition(intelCard.Name, v1alpha1.ConditionReady, "True")
	grants := c.CreateAndWaitForRunning(NewPod("first", "gpu=1", withCardModel("rtx-4090")))
	c.RequireEqual("card", grants[0].Card, secondNVIDIACard.Name)

	// A device without an identifying attribute may be any card of its vendor.
	applyResourceSlice(c, "nvidia", "gpu.nvidia.com", "")
	applyResourceSlice(c, "intel", "gpu.intel.com", "")
	c.WaitForCardCondition(secondNVIDIACard.Name, v1alpha1.ConditionReady, "False OtherAllocator")
	c.WaitForCardCondition(intelCard.Name, v1alpha1.ConditionReady, "False OtherAllocator", "gpu.intel.com")
	c.CreateAndWaitForUnschedulable(NewPod("second", "gpu=1", withCardModel("rtx-4090")), "DRA driver gpu.nvidia.com")
	c.RunKubectl("delete", "resourceslices", "--all")
	c.WaitForRunning("second")
}

// dryRunMemoryResize returns the API server's response to an in-place resize of the main container's memory request.
func dryRunMemoryResize(c *harness.Cluster, podName, memory string) error {
	body := fmt.Appendf(nil, `{"spec":{"containers":[{"name":"main","resources":{"requests":{"memory":%q}}}]}}`, memory)
	patch := client.RawPatch(types.StrategicMergePatchType, body)
	return c.Client.SubResource("resize").Patch(c.Context(), c.GetPod(podName), patch, client.DryRunAll)
}

func testResizeKeepsUnifiedBudgetsCovered(c *harness.Cluster) {
	onJetson := WithHostname("orin-0")
	unifiedGrant := c.CreateAndWaitForRunning(NewPod("unified", "vram=2Gi memory=3Gi", onJetson))[0]
	c.RequireEqual("field unified of the grant", unifiedGrant.Unified, true)
	c.RequireErrorContains(dryRunMemoryResize(c, "unified", "100Mi"), "budgets of 2048Mi in unified memory")
	c.RequireNoError(dryRunMemoryResize(c, "unified", "2Gi"))

	// A burstable container counts its limit.
	c.CreateAndWaitForRunning(NewPod("burstable", "vram=256Mi vram-min=64Mi memory=512Mi", onJetson))
	c.RequireErrorContains(dryRunMemoryResize(c, "burstable", "255Mi"), "budgets of 256Mi in unified memory")
	c.RequireNoError(dryRunMemoryResize(c, "burstable", "256Mi"))
	c.ForceDeletePod("burstable")

	// A sidecar's request counts toward the budget. An init container's does not.
	c.CreateAndWaitForRunning(NewPod("with-sidecar", "vram=1Gi memory=1Gi", onJetson,
		WithInitContainer("setup", "memory=64Mi"), WithSidecar("proxy", "memory=256Mi")))
	c.RequireNoError(dryRunMemoryResize(c, "with-sidecar", "768Mi"))
	c.RequireErrorContains(dryRunMemoryResize(c, "with-sidecar", "767Mi"), "unified memory")

	// A pod-level request covers the budget, whatever the containers request.
	podLevel := NewPod("pod-level", "vram=512Mi memory=512Mi", onJetson)
	podLevel.Spec.Resources = &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
	}
	c.CreateAndWaitForRunning(podLevel)
	// A Kubernetes version that cannot resize such a pod returns Invalid.
	if err := dryRunMemoryResize(c, "pod-level", "100Mi"); !apierrors.IsInvalid(err) {
		c.RequireNoError(err)
	}

	// Grants that earlier releases wrote lack the field unified.
	legacy := NewPod("legacy", "vram=1Gi memory=1Gi", WithSchedulerName("manual"))
	c.CreatePods(legacy)
	bindWithGrant(c, legacy, "orin-0", grant.Grant{Container: "main", Card: unifiedGrant.Card, VRAM: size.Gi})
	c.WaitForRunning("legacy")
	c.WaitUntil(func() error {
		return CheckErrorContains(dryRunMemoryResize(c, "legacy", "100Mi"), "budgets of 1024Mi in unified memory")
	})

	c.CreateAndWaitForRunning(NewPod("discrete", "vram=2Gi memory=3Gi", WithHostname("mixed-0")))
	c.RequireNoError(dryRunMemoryResize(c, "discrete", "100Mi"))
}

func testRollingUpdateWarning(c *harness.Cluster) {
	const deploymentFormat = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  %s
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      schedulerName: berth
      containers: [{name: main, image: test, resources: {limits: {%s: 1Gi}}}]`
	cases := []struct {
		specField     string
		resourceName  string
		expectWarning bool
	}{
		{specField: "replicas: 1", resourceName: "berth.sh/vram", expectWarning: true},
		{specField: "replicas: 3", resourceName: "berth.sh/vram", expectWarning: true},
		{specField: "replicas: 4", resourceName: "berth.sh/vram"},
		{specField: "replicas: 0", resourceName: "berth.sh/vram"},
		{specField: "replicas: 1", resourceName: "memory"},
		{specField: "strategy: {type: Recreate}", resourceName: "berth.sh/vram"},
		{specField: "strategy: {rollingUpdate: {maxUnavailable: 1}}", resourceName: "berth.sh/vram"},
		{specField: "strategy: {rollingUpdate: {maxUnavailable: 0}}", resourceName: "berth.sh/vram"},
		{specField: "strategy: {rollingUpdate: {maxSurge: 0}}", resourceName: "berth.sh/vram"},
	}
	for _, tc := range cases {
		manifestPath := c.WriteTempFile(fmt.Sprintf(deploymentFormat, tc.specField, tc.resourceName))
		output := c.RunKubectl("apply", "--dry-run=server", "-f", manifestPath)
		if hasWarning := strings.Contains(output, "Warning"); hasWarning != tc.expectWarning {
			c.T().Fatalf("unexpected output for case %+v:\n%s", tc, output)
		}
		if tc.expectWarning {
			c.RequireContains(output, "waits indefinitely")
		}
	}
}
