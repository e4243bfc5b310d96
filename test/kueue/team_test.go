package kueue

import (
	"encoding/json"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// teamA and teamB are the namespaces in the example manifests. Each has a ClusterQueue of the same name.
	teamA = "team-a"
	teamB = "team-b"

	workloadResource = "workloads.kueue.x-k8s.io"
)

// team submits and inspects Jobs in one namespace that Kueue manages.
type team struct {
	cluster   *harness.Cluster
	namespace string
}

func newTeam(cluster *harness.Cluster, namespace string) *team {
	return &team{cluster: cluster, namespace: namespace}
}

// runKubectl runs kubectl in the team's namespace.
func (tm *team) runKubectl(args ...string) string {
	tm.cluster.T().Helper()
	return tm.cluster.RunKubectl(append([]string{"--namespace", tm.namespace}, args...)...)
}

// newJobSpec returns the spec of a Job that runs podCount copies of pod in parallel, with the label app=<pod name>.
func newJobSpec(pod *corev1.Pod, podCount int32) batchv1.JobSpec {
	template := harness.NewPodTemplate(pod)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return batchv1.JobSpec{
		Parallelism: new(podCount),
		Completions: new(podCount),
		Template:    template,
	}
}

// submitJob creates a Job with the name of pod, after applying edits to it. The Job names no queue, which must not
// let it bypass Kueue.
func (tm *team) submitJob(pod *corev1.Pod, podCount int32, edits ...func(*batchv1.Job)) {
	tm.cluster.T().Helper()
	job := &batchv1.Job{
		Namespace: tm.namespace,
		Name:      pod.Name,
		Spec:      newJobSpec(pod, podCount),
	}
	for _, edit := range edits {
		edit(job)
	}
	tm.cluster.CreateObject(job)
}

// submitJobSet creates a JobSet with the name of pod, and two Jobs of two pods each.
func (tm *team) submitJobSet(pod *corev1.Pod) {
	tm.cluster.T().Helper()
	jobSpec, err := json.Marshal(newJobSpec(pod, 2))
	tm.cluster.RequireNoError(err)
	tm.cluster.ApplyManifests(fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  network: {enableDNSHostnames: false}
  replicatedJobs:
  - {name: a, template: {spec: %[3]s}}
  - {name: b, template: {spec: %[3]s}}`, tm.namespace, pod.Name, jobSpec))
}

// deleteJob deletes a Job, and returns when its pods are deleted too.
func (tm *team) deleteJob(name string) {
	c := tm.cluster
	c.T().Helper()
	job := &batchv1.Job{Namespace: tm.namespace, Name: name}
	c.RequireNoError(c.Client.Delete(c.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	waitForPodCounts(c, name, podCounts{})
}

func (tm *team) listPods(app string) []corev1.Pod {
	return tm.cluster.ListPods(client.InNamespace(tm.namespace), client.MatchingLabels{"app": app})
}

func (tm *team) removeSchedulingGates(app string) {
	c := tm.cluster
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"schedulingGates":null}}`))
	for _, pod := range tm.listPods(app) {
		c.RequireNoError(c.Client.Patch(c.Context(), &pod, patch))
	}
}

// setVRAMQuota sets the nominal quota for berth.sh/vram in the team's ClusterQueue.
func (tm *team) setVRAMQuota(vram string) {
	const quotaPath = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
	patch := fmt.Sprintf(`[{"op":"replace","path":%q,"value":%q}]`, quotaPath, vram)
	tm.cluster.RunKubectl("patch", "clusterqueue", tm.namespace, "--type=json", "-p="+patch)
}

// waitForWorkloadMessage waits until the conditions, admission checks and events of the Workload of a Job or JobSet
// together contain all substrings.
func (tm *team) waitForWorkloadMessage(jobName string, substrings ...string) {
	tm.cluster.T().Helper()
	const oneLinePerObject = `jsonpath={range .items[*]}{.metadata.name} {.message} ` +
		`{.status.conditions[*].message} {.status.admissionChecks[*].message}{"\n"}{end}`
	tm.cluster.WaitUntil(func() error {
		var messages strings.Builder
		for line := range strings.Lines(tm.runKubectl("get", workloadResource+",events", "-o", oneLinePerObject)) {
			objectName := strings.Fields(line)[0]
			if strings.Contains(objectName, "-"+jobName+"-") {
				messages.WriteString(line)
			}
		}
		return CheckContains(messages.String(), substrings...)
	})
}

// waitForWorkload waits until check passes for the unfinished Workload of a Job, and returns that Workload.
func (tm *team) waitForWorkload(jobName string, check func(*kueueapi.Workload) error) *kueueapi.Workload {
	tm.cluster.T().Helper()
	var workload *kueueapi.Workload
	tm.cluster.WaitUntil(func() error {
		var list kueueapi.WorkloadList
		tm.cluster.RequireNoError(json.Unmarshal([]byte(tm.runKubectl("get", workloadResource, "-o=json")), &list))
		for i := range list.Items {
			workload = &list.Items[i]
			isFinished := meta.IsStatusConditionTrue(workload.Status.Conditions, kueueapi.WorkloadFinished)
			if strings.HasPrefix(workload.Name, "job-"+jobName+"-") && !isFinished {
				return check(workload)
			}
		}
		return fmt.Errorf("no unfinished Workload for Job %s", jobName)
	})
	return workload
}

// waitForReservationEnd waits until the reservation of a Job's Workload has ended for reason.
func (tm *team) waitForReservationEnd(jobName, reason string) *kueueapi.Workload {
	tm.cluster.T().Helper()
	return tm.waitForWorkload(jobName, func(workload *kueueapi.Workload) error {
		condition := meta.FindStatusCondition(workload.Status.Conditions, kueueworkload.ConditionReservationEnded)
		if condition == nil {
			return fmt.Errorf("the reservation of %s has not ended: %+v", workload.Name, workload.Status)
		}
		return CheckValue("reason", condition.Reason, reason)
	})
}

// podCounts counts the pods of one app.
type podCounts struct {
	Bound int
	Total int
}

// countPods counts the pods with the label app=<app> in all namespaces.
func countPods(c *harness.Cluster, app string) podCounts {
	var counts podCounts
	for _, pod := range c.ListPods(client.MatchingLabels{"app": app}) {
		counts.Total++
		if pod.Spec.NodeName != "" {
			counts.Bound++
		}
	}
	return counts
}

func waitForPodCounts(c *harness.Cluster, app string, expected podCounts) {
	c.T().Helper()
	c.WaitUntil(func() error {
		return CheckValue("pod counts of "+app, countPods(c, app), expected)
	})
}

// waitForAllBound waits until an app has exactly podCount pods, all of them bound.
func waitForAllBound(c *harness.Cluster, app string, podCount int) {
	c.T().Helper()
	waitForPodCounts(c, app, podCounts{Bound: podCount, Total: podCount})
}

func requireNoPods(c *harness.Cluster, app string) {
	c.T().Helper()
	c.RequireEqual("pod counts of "+app, countPods(c, app), podCounts{})
}
