package kueue

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// readAsRestored returns an object as a backup tool restores it: with a new name, and without server-set fields.
func (tm *team) readAsRestored(resourceAndName, newName string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	tm.cluster.RequireNoError(json.Unmarshal([]byte(tm.runKubectl("get", resourceAndName, "-o=json")), object))
	unstructured.RemoveNestedField(object.Object, "metadata")
	unstructured.RemoveNestedField(object.Object, "status")
	unstructured.RemoveNestedField(object.Object, "spec", "selector")
	unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels")
	object.SetNamespace(tm.namespace)
	object.SetName(newName)
	return object
}

func testCopiedJobRuns(c *harness.Cluster) {
	a := newTeam(c, teamA)
	a.submitJob(NewPod("original", "vram=1Gi"), 1)
	a.submitJobSet(NewPod("set", "vram=1Gi"))
	waitForAllBound(c, "original", 1)
	waitForAllBound(c, "set", 4)

	c.CreateObject(a.readAsRestored("job/original", "restored"))
	c.CreateObject(a.readAsRestored("jobset/set", "restored-set"))
	a.waitForReservationEnd("restored", kueueworkload.ReasonPodsBound)
	waitForAllBound(c, "set", 8)

	// The policy in copied-jobs.yaml skips a Job that has an owner, so this copy keeps Berth's annotation.
	annotated := a.readAsRestored("job/original", "annotated")
	unstructured.RemoveNestedField(annotated.Object,
		"spec", "template", "metadata", "annotations", kueueapi.WorkloadAnnotation)
	annotated.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: "v1",
		Kind:       "Namespace",
		Name:       teamA,
		UID:        types.UID(c.RunKubectl("get", "namespace", teamA, "-o=jsonpath={.metadata.uid}")),
	}})
	c.CreateObject(annotated)
	workload := a.waitForReservationEnd("annotated", kueueworkload.ReasonPodsBound)
	c.RequireContains(workload.Spec.PodSets[0].Template.Annotations[v1alpha1.AnnotationWorkload], "job-original-")
}
