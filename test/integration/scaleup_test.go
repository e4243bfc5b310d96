package integration

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// poolCards is the card of every node of the pools in this file. It has 24Gi.
const poolCards = "{model: a30}"

// TestScaleUp plays the autoscaler itself, by creating Nodes. `make test-autoscalers` runs the real ones.
func TestScaleUp(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, "nodes: [{name: system}]")
	subtests := []struct {
		name string
		run  func(*harness.Cluster)
	}{
		{"Cluster Autoscaler", func(c *harness.Cluster) { testScaleUpFromZero(c, "ca", v1alpha1.AutoscalerClusterAutoscaler) }},
		{"Karpenter", func(c *harness.Cluster) { testScaleUpFromZero(c, "karpenter", v1alpha1.AutoscalerKarpenter) }},
		{"maximum and withdrawal", testMaximumAndWithdrawal},
		{"pods that no node helps", testPodsThatNoNodeHelps},
		{"backoff", testBackoffSurvivesRestart},
		{"watches end with the last pool", testWatchesEndWithLastPool},
		{"admission policies", testControllerPolicies},
	}
	for _, subtest := range subtests {
		t.Run(subtest.name, func(t *testing.T) {
			c := cluster.ForSubtest(t)
			subtest.run(c)
			c.DeleteAllPods()
			c.RunKubectl("delete", "gpunodepools", "--all")
		})
	}
}

func inPool(name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{"pool": name}
	}
}

func testScaleUpFromZero(c *harness.Cluster, name string, autoscaler v1alpha1.Autoscaler) {
	pool := NewNodePool(c.T(), name, poolCards)
	pool.Spec.Autoscaler = autoscaler
	c.CreateObject(pool)
	// Two pods fit a node, and need most of its CPU, so they start only after the placeholder has released it.
	const podCount = 4
	for index := range podCount {
		c.CreatePods(NewPod(fmt.Sprintf("%s-%d", name, index), "vram=10Gi cpu=7", inPool(name)))
	}
	c.WaitForNodeRequests(name, 2)
	c.WaitForOutput("get gpunodepool "+name+" -o wide", "NodesRequested", "Waiting for 2 new nodes.")
	c.WaitForEvent(name+"-0", "NodeRequested", "GPUNodePool "+name)

	c.AddPoolNode(pool, name+"-a")
	c.WaitForOutput("get node "+name+"-a --show-labels", v1alpha1.LabelCardsSeen+"=true")
	c.WaitForOutput("get gpunodepool "+name+" -o jsonpath={.status.nodes}/{.status.requestedNodes}/{.status.pendingPods}", "1/1/2")

	// The remaining request must not fit the first node, whatever CPU that has free.
	placeholder := c.WaitForNodeRequests(name, 1)[0]
	requirement := placeholder.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions[0]
	expectedRequirement := map[v1alpha1.Autoscaler]string{
		v1alpha1.AutoscalerClusterAutoscaler: "kubernetes.io/hostname NotIn [ca-a]",
		v1alpha1.AutoscalerKarpenter:         "berth.sh/cards-seen DoesNotExist []",
	}[autoscaler]
	c.RequireEqual("node affinity", fmt.Sprintf("%s %s %v", requirement.Key, requirement.Operator, requirement.Values), expectedRequirement)

	c.AddPoolNode(pool, name+"-b")
	for index := range podCount {
		c.WaitForRunning(fmt.Sprintf("%s-%d", name, index))
	}
	c.WaitForNodeRequests(name, 0)
	c.WaitForOutput("get gpunodepool "+name, "NoNodesNeeded")
}

func testMaximumAndWithdrawal(c *harness.Cluster) {
	pool := NewNodePool(c.T(), "limited", poolCards)
	pool.Spec.MaxNodes = 1
	c.CreateObject(pool)
	c.CreatePods(NewPod("large", "vram=20Gi", inPool("limited")), NewPod("small", "vram=15Gi", inPool("limited")))
	c.WaitForEvent("small", "NodePoolAtMaximum", "GPUNodePool limited would exceed its maximum of 1 node.")
	c.WaitForEvent("limited", v1alpha1.ReasonMaxNodesReached, "More nodes are needed for 1 pending pod, but spec.maxNodes is 1.")
	c.WaitForNodeRequests("limited", 1)
	c.WaitForOutput("berth explain small", "The controller last reported: GPUNodePool limited would exceed its maximum of 1 node.")
	c.WaitForOutput("berth doctor", "GPUNodePool limited cannot grow: More nodes are needed for 1 pending pod")

	c.RunKubectl("patch", "gpunodepool", "limited", "--type=merge", `--patch={"spec": {"maxNodes": 5}}`)
	c.WaitForNodeRequests("limited", 2)
	c.DeletePod("large")
	c.WaitForNodeRequests("limited", 1)
	c.RunKubectl("delete", "gpunodepool", "limited")
	c.WaitForNodeRequests("limited", 0)
}

func testPodsThatNoNodeHelps(c *harness.Cluster) {
	c.CreateObject(NewNodePool(c.T(), "unused", poolCards))
	c.CreateObject(NewNodePool(c.T(), "misspelled", "{model: a300}"))
	c.CreateAndWaitForUnschedulable(NewPod("no-claim", "vram=1Gi", inPool("unused"), WithVolumeClaim("missing")))
	c.ApplyManifests(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: zonal}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [other]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: zonal, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {volumeName: zonal, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`)
	c.CreatePods(NewPod("other-zone", "vram=1Gi", inPool("unused"), WithVolumeClaim("zonal")), NewPod("too-large", "vram=30Gi", inPool("unused")))

	c.WaitForEvent("other-zone", "NoNodePoolFits", "GPUNodePool unused: a new node does not")
	c.WaitForEvent("too-large", "NoNodePoolFits", "No new node would help. GPUNodePool unused: a new node's a30")
	c.WaitForOutput("get gpunodepool unused", "NoNodesNeeded")
	c.WaitForEvent("misspelled", v1alpha1.ReasonInvalidSpec, `model "a300" is not built in`)
	c.WaitForNodeRequests("unused", 0)

	// A new cause has its own event, although the reason is the same.
	c.RunKubectl("patch", "gpunodepool", "unused", "--type=merge", `--patch={"spec": {"template": {"cards": [{"model": "t4"}]}}}`)
	c.WaitForEvent("too-large", "NoNodePoolFits", "GPUNodePool unused: a new node's t4")
}

func testBackoffSurvivesRestart(c *harness.Cluster) {
	pool := NewNodePool(c.T(), "sold-out", poolCards)
	c.CreateObject(pool)
	c.CreatePods(NewPod("waiting", "vram=20Gi", inPool("sold-out")))
	placeholder := c.WaitForNodeRequests("sold-out", 1)[0]

	// The request is made overdue, so that the backoff has its default length of minutes.
	c.RunKubectl("annotate", "--overwrite", "pod", placeholder.Name, "--namespace="+placeholder.Namespace,
		"placeholder.berth.sh/since=2020-01-01T00:00:00Z")
	c.RequireNoError(c.RestartComponent(sandbox.Controller))
	c.WaitForEvent("sold-out", v1alpha1.ReasonBackoff, "No node joined within 15m0s", "The next attempt is at")
	c.WaitForEvent("waiting", "NodePoolBackoff", "GPUNodePool sold-out is backing off.")
	c.WaitForNodeRequests("sold-out", 0)

	c.RequireNoError(c.RestartComponent(sandbox.Controller))
	c.CreatePods(NewPod("later", "vram=20Gi", inPool("sold-out")))
	c.WaitForEvent("later", "NodePoolBackoff")
	c.WaitForNodeRequests("sold-out", 0)
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKeyFromObject(pool), pool))
	c.RequireEqual("failures", pool.Status.Backoff.Failures, 1)
	c.RequireEqual("condition", meta.IsStatusConditionFalse(pool.Status.Conditions, v1alpha1.ConditionAbleToScaleUp), true)

	// A change of the spec ends the backoff.
	pool.Spec.Template.CPU = resource.MustParse("8")
	c.RequireNoError(c.Client.Update(c.Context(), pool))
	c.WaitForNodeRequests("sold-out", 2)
}

func testWatchesEndWithLastPool(c *harness.Cluster) {
	// The controller reads PriorityClasses only for pools.
	watchCountPattern := regexp.MustCompile(`apiserver_longrunning_requests\{.*resource="priorityclasses".*verb="WATCH".*\} (\d+)`)
	countWatches := func() int {
		match := watchCountPattern.FindStringSubmatch(c.RunKubectl("get", "--raw=/metrics"))
		c.RequireEqual("the metric exists", match != nil, true)
		count, err := strconv.Atoi(match[1])
		c.RequireNoError(err)
		return count
	}
	c.CreateObject(NewNodePool(c.T(), "last", poolCards))
	c.WaitForOutput("get gpunodepool last", v1alpha1.ReasonNoNodesNeeded)
	countWithPool := countWatches()
	c.RunKubectl("delete", "gpunodepool", "last")
	c.WaitUntil(func() error { return CheckValue("watch count has fallen", countWatches() < countWithPool, true) })
}

func testControllerPolicies(c *harness.Cluster) {
	const asController = "--as=system:serviceaccount:berth-system:berth-controller"
	rejections := map[string][]string{
		"may create only pods that have the image": {"run", "shell", "--image=busybox", "--namespace=berth-system"},
		"may change only the label":                {"label", "node", "system-0", "a=b"},
		"may change only the taint":                {"taint", "node", "system-0", "berth.sh/dedicated:NoSchedule"},
		"may not change the annotations":           {"annotate", "node", "system-0", "a=b"},
	}
	for message, args := range rejections {
		_, err := c.TryKubectl(append(args, asController, "--dry-run=server")...)
		c.RequireErrorContains(err, message)
	}
}
