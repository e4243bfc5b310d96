package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The scenarios in this file belong to TestAdmissionPolicies.

func newImpersonatingClient(c *harness.Cluster, userName string) client.Client {
	config := rest.CopyConfig(c.AdminConfig)
	config.Impersonate.UserName = userName
	return c.NewClient(config)
}

func testOnlySchedulerRewritesGrants(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("bound", "vram=4Gi", WithSidecar("sidecar", "vram=2Gi")))
	pod := c.GetPod("bound")
	scheduler := newImpersonatingClient(c, "system:serviceaccount:"+v1alpha1.DefaultNamespace+":berth-scheduler")
	rewrite := func(writer client.Client, edit func(*grant.Record)) error {
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		c.RequireNoError(err)
		record.Revision++
		edit(&record)
		value, err := record.Encode()
		c.RequireNoError(err)
		patch := newAnnotationPatch(v1alpha1.AnnotationGrant, value)
		return writer.Status().Patch(c.Context(), pod.DeepCopy(), patch, client.DryRunAll)
	}
	changeBudgets := func(record *grant.Record) {
		grant.FindByContainer(record.Grants, "main").ShrinkTarget = size.Gi
		grant.FindByContainer(record.Grants, "sidecar").VRAM = size.Gi
	}

	changeBudgetsInPlace := func(record *grant.Record) {
		changeBudgets(record)
		record.Revision = 0
	}

	c.RequireNoError(rewrite(scheduler, changeBudgets))

	removal := newAnnotationPatch(v1alpha1.AnnotationGrant, "")
	requireAllDenied(c, map[string]error{
		"user resizes":      rewrite(newImpersonatingClient(c, "tenant"), changeBudgets),
		"same revision":     rewrite(scheduler, changeBudgetsInPlace),
		"skipped revision":  rewrite(scheduler, func(record *grant.Record) { record.Revision = 2 }),
		"another pod's UID": rewrite(scheduler, func(record *grant.Record) { record.PodUID = "other" }),
		"another card":      rewrite(scheduler, func(record *grant.Record) { record.Grants[0].Card = "other" }),
		"new burst limit":   rewrite(scheduler, func(record *grant.Record) { record.Grants[0].BurstLimit = 9 * size.Gi }),
		"new flag":          rewrite(scheduler, func(record *grant.Record) { record.Preemptible = true }),
		"dropped grant":     rewrite(scheduler, func(record *grant.Record) { record.Grants = record.Grants[:1] }),
		"removal":           scheduler.Status().Patch(c.Context(), pod.DeepCopy(), removal, client.DryRunAll),
	}, "berth-grant-immutable")
}

func testResizeAnnotationOfRunningPod(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("running", "vram=4Gi", WithContainer("plain", ""),
		WithInitContainer("init", "vram=1Gi")))
	// An empty expected error means that the annotation is accepted.
	cases := []struct {
		container     string
		value         string
		expectedError string
	}{
		{container: "main", value: "4Gi"},
		{container: "main", value: "1.5Gi"},
		{container: "init", value: "500M"},
		{container: "main", value: "4097Mi", expectedError: "4097Mi is more than the berth.sh/vram limit of 4Gi"},
		{container: "main", value: "4096", expectedError: "4096 is under 1Mi"},
		{container: "main", value: "0", expectedError: "0 is under 1Mi"},
		{container: "main", value: "4GB", expectedError: "the value is not a size"},
		{container: "main", value: "-1Gi", expectedError: "the value is not a size"},
		{container: "mian", value: "1Gi", expectedError: "the pod has no such container"},
		{container: "plain", value: "1Gi", expectedError: "only a container with berth.sh/vram can be resized"},
	}
	user := newImpersonatingClient(c, "tenant")
	for _, tc := range cases {
		key := request.GetResizeKey(tc.container)
		pod := &corev1.Pod{Namespace: corev1.NamespaceDefault, Name: "running"}
		err := user.Patch(c.Context(), pod, newAnnotationPatch(key, tc.value), client.DryRunAll)
		if tc.expectedError == "" {
			c.RequireNoError(err)
		} else {
			c.RequireErrorContains(err, "annotation "+key+": "+tc.expectedError)
		}
	}
}

func testInvalidElasticBudgetsAreRejectedAtApply(c *harness.Cluster) {
	const minimumField = `container "main", limit berth.sh/vram-min: `
	const annotationField = "annotation resize.berth.sh/main: "
	// An empty expected denial means that the workloads are accepted without a warning.
	cases := []struct {
		annotations    string
		limits         string
		expectedDenial string
	}{
		{limits: "berth.sh/vram: 8Gi, berth.sh/vram-min: 1Gi"},
		{limits: "berth.sh/vram: 8Gi, berth.sh/vram-min: 8192Mi", annotations: "resize.berth.sh/main: 2Gi"},
		{limits: "berth.sh/vram: 8Gi, berth.sh/vram-min: 9Gi", expectedDenial: minimumField + "9Gi is more than"},
		{limits: "berth.sh/vram: 8Gi, berth.sh/vram-min: 1024", expectedDenial: minimumField + "1024 bytes is under 1Mi"},
		{limits: "berth.sh/vram-min: 1Gi", expectedDenial: minimumField + "berth.sh/vram is not set"},
		{limits: "berth.sh/gpu: 1, berth.sh/vram-min: 1Gi", expectedDenial: minimumField + "a whole card or a MIG"},
		{limits: "berth.sh/mig-1g.10gb: 1, berth.sh/vram-min: 1Gi", expectedDenial: minimumField + "a whole card or a MIG"},
		{limits: "berth.sh/vram: 8Gi", annotations: "resize.berth.sh/main: 9Gi", expectedDenial: annotationField + "9Gi is more"},
		{limits: "berth.sh/mig-1g.10gb: 1", annotations: "resize.berth.sh/main: 9Gi", expectedDenial: annotationField + "only a"},
	}
	for _, tc := range cases {
		manifests := buildWorkloadManifests(tc.annotations, "schedulerName: berth, "+buildContainersField(tc.limits))
		path := c.WriteTempFile("---\n" + strings.Join(slices.Collect(maps.Values(manifests)), "\n---\n"))
		output, err := c.TryKubectl("create", "--as=tenant", "--dry-run=server", "-f", path)
		expectedText := tc.expectedDenial
		if tc.expectedDenial == "" {
			c.RequireNoError(err)
			expectedText = "\n"
		}
		c.RequireEqual(fmt.Sprintf("count of %q in %s", expectedText, output), strings.Count(output, expectedText), len(manifests))
	}
}
