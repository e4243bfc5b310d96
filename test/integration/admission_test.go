package integration

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestAdmissionPolicies(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, count: 2, cards: [arc-b580]}]").StartAudit()
	c.RunKubectl("create", "role", "tenant", "--verb=*",
		"--resource=pods,pods/status,pods/binding,bindings,deployments,statefulsets,jobs,cronjobs")
	c.RunKubectl("create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
	c.WaitForOutput("auth can-i create pods --as=tenant", "yes")
	runScenarios(t, c, map[string]scenario{
		"user writes a grant":                 testOnlySchedulerWritesGrants,
		"workload has an invalid request":     testInvalidRequestsAreReportedAtApply,
		"scheduler rewrites a grant":          testOnlySchedulerRewritesGrants,
		"user resizes a running pod":          testResizeAnnotationOfRunningPod,
		"workload has a bad elastic budget":   testInvalidElasticBudgetsAreRejectedAtApply,
		"workload has no schedulerName":       testMissingSchedulerName,
		"agent writes another node's objects": testAgentIsRestrictedToItsNode,
		"multi-card request exceeds a quota":  testQuotaCountsAllCards,
	})
}

// newAnnotationPatch returns a patch that sets an annotation, or removes it if value is empty.
func newAnnotationPatch(key, value string) client.Patch {
	jsonValue := "null"
	if value != "" {
		jsonValue = strconv.Quote(value)
	}
	return newMergePatch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, jsonValue))
}

func testOnlySchedulerWritesGrants(c *harness.Cluster) {
	ctx := c.Context()
	config := rest.CopyConfig(c.AdminConfig)
	config.Impersonate.UserName = "tenant"
	user := c.NewClient(config)
	annotate := func(pod *corev1.Pod, key, value string) error {
		return user.Patch(ctx, pod, newAnnotationPatch(key, value))
	}

	originalGrants := c.CreateAndWaitForRunning(NewPod("bound", "vram=4Gi", MarkSameCard))
	bound := c.GetPod("bound")
	pending := NewPod("pending", "vram=99Gi")
	c.CreatePods(pending)
	forgedGrant := fmt.Sprintf(`{"podUID":%q,"grants":[{"container":"main","card":%q,"vram":1}]}`, pending.UID,
		firstArcCard)
	forgedBinding := &corev1.Binding{
		Namespace:   pending.Namespace,
		Name:        pending.Name,
		Annotations: map[string]string{v1alpha1.AnnotationGrant: forgedGrant},
		Target:      corev1.ObjectReference{Name: "arc-0"},
	}
	preboundPod := NewPod("prebound", "", WithInitContainer("init", "gpu=1"), WithNodeName("arc-0"))

	c.RequireNoError(annotate(bound, "note", "other annotations stay editable"))
	c.RequireNoError(annotate(pending, v1alpha1.AnnotationPreemptible, "true"))

	deniedRequests := map[string]error{
		"add a grant":                annotate(pending, v1alpha1.AnnotationGrant, forgedGrant),
		"change a grant":             annotate(bound, v1alpha1.AnnotationGrant, forgedGrant),
		"remove a grant":             annotate(bound, v1alpha1.AnnotationGrant, ""),
		"remove all annotations":     user.Patch(ctx, bound, newMergePatch(`{"metadata":{"annotations":null}}`)),
		"add a flag":                 annotate(bound, v1alpha1.AnnotationPreemptible, "true"),
		"remove a flag":              annotate(bound, v1alpha1.AnnotationSameCard, ""),
		"clear the required plugins": annotate(bound, grant.AnnotationRequiredPlugins, "[]"),
		"patch pods/status":          user.Status().Patch(ctx, bound, newAnnotationPatch(v1alpha1.AnnotationGrant, "")),
		"create pods/binding":        user.SubResource("binding").Create(ctx, pending, forgedBinding.DeepCopy()),
		"create bindings":            user.Create(ctx, forgedBinding.DeepCopy()),
		"bypass the scheduler":       user.Create(ctx, preboundPod),
	}
	requireAllDenied(c, deniedRequests, "ValidatingAdmissionPolicy 'berth-")

	c.WaitForUnschedulable("pending")
	c.RequireNoError(user.Create(ctx, NewPod("prebound-without-gpu", "", WithNodeName("arc-0"))))

	// A pod that is created with a copy of another pod's grant gets a grant of its own.
	copied := NewPod("copy", "vram=2Gi")
	copied.Annotations = bound.Annotations
	c.RequireNoError(user.Create(ctx, copied))
	c.RequireEqual("budget of the copy", c.WaitForRunning("copy")[0].VRAM, originalGrants[0].VRAM/2)
}

// requireAllDenied checks that a policy whose name matches policySubstring denied each of the described requests.
func requireAllDenied(c *harness.Cluster, errorsByRequest map[string]error, policySubstring string) {
	c.T().Helper()
	for description, requestErr := range errorsByRequest {
		if err := CheckErrorContains(requestErr, policySubstring, "denied request"); err != nil {
			c.T().Fatalf("%s: %v", description, err)
		}
	}
}

// buildWorkloadManifests returns a manifest for each workload kind, keyed by kind. annotations and podSpec are the
// fields of the pod template, in YAML flow style.
func buildWorkloadManifests(annotations, podSpec string) map[string]string {
	buildTemplate := func(restartPolicy string) string {
		return fmt.Sprintf("metadata: {name: a, labels: {app: a}, annotations: {%s}}, spec: {restartPolicy: %s, %s}",
			annotations, restartPolicy, podSpec)
	}
	buildManifest := func(apiVersion, kind, spec string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}, spec: {%s}}", apiVersion, kind, spec)
	}
	serviceSpec := "selector: {matchLabels: {app: a}}, template: {" + buildTemplate("Always") + "}"
	jobSpec := "template: {" + buildTemplate("Never") + "}"
	return map[string]string{
		"Pod":         "{apiVersion: v1, kind: Pod, " + buildTemplate("Always") + "}",
		"Deployment":  buildManifest("apps/v1", "Deployment", "strategy: {type: Recreate}, "+serviceSpec),
		"StatefulSet": buildManifest("apps/v1", "StatefulSet", serviceSpec),
		"Job":         buildManifest("batch/v1", "Job", jobSpec),
		"CronJob":     buildManifest("batch/v1", "CronJob", "schedule: '@daily', jobTemplate: {spec: {"+jobSpec+"}}"),
	}
}

// buildContainersField returns the containers of a pod spec: one without limits, followed by one with limits.
func buildContainersField(limits string) string {
	return "containers: [{name: no-limits, image: test}, {name: main, image: test, resources: {limits: {" + limits + "}}}]"
}

func testInvalidRequestsAreReportedAtApply(c *harness.Cluster) {
	cases := []struct {
		annotations     string
		limits          string
		expectedDenial  string
		expectedWarning string
	}{
		{limits: "berth.sh/vram: 4096", expectedDenial: "is 4096 bytes, which is under 1Mi"},
		{limits: "berth.sh/vram: 0", expectedDenial: "under 1Mi"},
		{limits: "berth.sh/vram: 1Gi, berth.sh/sm: 4Gi", expectedDenial: "are counts"},
		{limits: "berth.sh/gpu: 8Gi", expectedDenial: "are counts"},
		{limits: "berth.sh/vrm: 8Gi", expectedWarning: "Berth has no limit berth.sh/vrm"},
		{limits: "breth.io/vram: 8Gi", expectedWarning: "Berth has no limit breth.io/vram"},
		{annotations: "berth.sh/vram: 8Gi", expectedWarning: "Berth has no annotation berth.sh/vram"},
		{annotations: "berth.sh/preemptible: 'true', better.io/x: 'y'", limits: "berth.sh/vram: 7100M, berth.sh/cards: 2, cpu: 1"},
		{limits: "berth.sh/mig-1g.10gb.me: 1"},
		{annotations: "scheduling.k8s.io/group-name: training", expectedWarning: "scheduling.k8s.io/group-name declares a gang to another"},
		{annotations: "gang.scheduling.koordinator.sh/name: training", expectedWarning: "koordinator.sh/name declares a gang to another"},
		{annotations: "yunikorn.apache.org/task-group-name: workers", expectedWarning: "task-group-name declares a gang to another"},
		{annotations: "pod-group-name: training", expectedWarning: "pod-group-name declares a gang to another"},
		{annotations: "kueue.x-k8s.io/pod-group-name: training"},
	}
	for _, tc := range cases {
		manifests := buildWorkloadManifests(tc.annotations, "schedulerName: berth, "+buildContainersField(tc.limits))
		path := c.WriteTempFile("---\n" + strings.Join(slices.Collect(maps.Values(manifests)), "\n---\n"))
		output, err := c.TryKubectl("create", "--as=tenant", "--dry-run=server", "-f", path)
		switch {
		case tc.expectedDenial != "":
			c.RequireEqual("count of denials in "+output, strings.Count(output, tc.expectedDenial), len(manifests))
		case tc.expectedWarning != "":
			c.RequireNoError(err)
			c.RequireContains(output, "Warning:", tc.expectedWarning)
		default:
			c.RequireNoError(err)
			c.RequireEqual("count of lines in "+output, strings.Count(output, "\n"), len(manifests))
		}
	}

	deployment := buildWorkloadManifests("", "schedulerName: berth, "+buildContainersField("berth.sh/vram: 1Gi"))["Deployment"]
	annotated := c.RunKubectl("annotate", "--local", "-o=yaml", "-f", c.WriteTempFile("---\n"+deployment), "berth.sh/preemptible=true")
	c.RequireContains(c.RunKubectl("create", "--as=tenant", "--dry-run=server", "-f", c.WriteTempFile(annotated)),
		"the annotation berth.sh/preemptible has no effect in the metadata of a workload")
}

// testMissingSchedulerName expects the name to be filled in where mutating policies exist, and a denial elsewhere.
func testMissingSchedulerName(c *harness.Cluster) {
	manifests := buildWorkloadManifests("", buildContainersField("berth.sh/vram: 1Gi"))
	if !c.HasMutatingAdmissionPolicies() {
		for _, manifest := range manifests {
			_, err := c.TryKubectl("create", "--as=tenant", "-f", c.WriteTempFile("---\n"+manifest))
			c.RequireErrorContains(err, "needs schedulerName: berth")
		}
		return
	}
	c.RunKubectl("create", "--as=tenant", "-f", c.WriteTempFile("---\n"+manifests["Deployment"]))
	c.WaitForReadyReplica("a")
	c.RunKubectl("delete", "deployment/a", "--cascade=foreground")

	unchangedPods := []*corev1.Pod{
		NewPod("no-card", "cpu=1", UseDefaultScheduler),
		NewPod("other-scheduler", "vram=1Gi", WithSchedulerName("other")),
	}
	for _, pod := range unchangedPods {
		expectedSchedulerName := pod.Spec.SchedulerName
		c.CreatePods(pod)
		c.RequireEqual("schedulerName of "+pod.Name, pod.Spec.SchedulerName, expectedSchedulerName)
	}
}

// newAgentConfig returns credentials of the agent's service account. tokenFlags are passed to `kubectl create token`.
func newAgentConfig(c *harness.Cluster, tokenFlags ...string) *rest.Config {
	args := append([]string{"create", "token", sandbox.Agent, "-n", v1alpha1.DefaultNamespace}, tokenFlags...)
	config := rest.AnonymousClientConfig(c.AdminConfig)
	config.BearerToken = strings.TrimSpace(c.RunKubectl(args...))
	return config
}

func testAgentIsRestrictedToItsNode(c *harness.Cluster) {
	const otherNodeCard = "arc-1-0000-03-00-0"
	nodeBoundConfig := newAgentConfig(c, "--bound-object-kind=Node", "--bound-object-name=arc-0")
	kubeconfig := c.WriteTempFile("")
	c.RequireNoError(controlplane.WriteKubeconfig(nodeBoundConfig, kubeconfig))

	dryRunAsAgent := func(args ...string) error {
		args = append(args, "--kubeconfig", kubeconfig, "--dry-run=server", "-n", v1alpha1.DefaultNamespace)
		_, err := c.TryKubectl(args...)
		return err
	}
	patchCardStatus := func(config *rest.Config, cardName string) error {
		patch := newMergePatch(`{"status":{"power":{"idleWatts":7}}}`)
		return c.NewClient(config).Status().Patch(c.Context(), c.GetCard(cardName), patch, client.DryRunAll)
	}
	createCard := func(cardName, nodeName string) error {
		const format = "apiVersion: berth.sh/v1alpha1\nkind: GPUCard\nmetadata: {name: %s}\nspec: {nodeName: %s}"
		return dryRunAsAgent("create", "-f", c.WriteTempFile(fmt.Sprintf(format, cardName, nodeName)))
	}
	replaceLease := func(leaseName string) error {
		manifest := c.RunKubectl("get", "lease", leaseName, "-oyaml", "-n", v1alpha1.DefaultNamespace)
		manifest = strings.ReplaceAll(manifest, "holderIdentity: arc-1", "holderIdentity: arc-0")
		// Comment out the resourceVersion, so that a concurrent renewal causes no conflict.
		manifest = strings.ReplaceAll(manifest, "resourceVersion", "#")
		return dryRunAsAgent("replace", "-f", c.WriteTempFile(manifest))
	}

	c.RequireNoError(patchCardStatus(nodeBoundConfig, firstArcCard))
	c.RequireNoError(createCard("arc-0-new", "arc-0"))
	c.RequireNoError(replaceLease("agent-arc-0"))

	deniedRequests := map[string]error{
		"patch the status of another node's card": patchCardStatus(nodeBoundConfig, otherNodeCard),
		"label another node's card":               dryRunAsAgent("label", "card", otherNodeCard, "a=b"),
		"create a card on another node":           createCard("arc-0-new", "arc-1"),
		"create a card with another node's name":  createCard("arc-1-new", "arc-0"),
		"replace another agent's Lease":           replaceLease("agent-arc-1"),
		"replace the controller's Lease":          replaceLease("berth-controller"),
		"use a token that is bound to no node":    patchCardStatus(newAgentConfig(c), firstArcCard),
	}
	requireAllDenied(c, deniedRequests, "berth-agent-own-node")
}

func testQuotaCountsAllCards(c *harness.Cluster) {
	c.RunKubectl("create", "quota", "vram", "--hard=requests.berth.sh/vram=10Gi")
	defer c.RunKubectl("delete", "quota/vram")
	c.WaitForOutput("get quota/vram -o jsonpath={.status.used}", "vram")
	c.RequireErrorContains(c.Client.Create(c.Context(), NewPod("two-cards", "vram=12Gi cards=2")), "exceeded quota")
}
