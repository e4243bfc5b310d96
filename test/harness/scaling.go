package harness

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

// ScaleDeployment sets the replica count of a Deployment from CreateDeployment, and calls WaitForReadyReplicas.
func (c *Cluster) ScaleDeployment(name string, replicaCount int) []corev1.Pod {
	c.t.Helper()
	c.RunKubectl("scale", "deployment", name, "--replicas", strconv.Itoa(replicaCount))
	return c.WaitForReadyReplicas(name, replicaCount)
}

// WaitForReadyReplicas waits until exactly replicaCount pods have the label app=<appName>, and all are ready and not
// terminating. It returns the pods.
func (c *Cluster) WaitForReadyReplicas(appName string, replicaCount int) []corev1.Pod {
	c.t.Helper()
	var pods []corev1.Pod
	c.WaitUntil(func() error {
		pods = c.ListPods(client.MatchingLabels{"app": appName})
		for index := range pods {
			if pod := &pods[index]; pod.DeletionTimestamp != nil || !podutil.IsPodReady(pod) {
				return fmt.Errorf("pod %s is terminating or not ready: %+v", pod.Name, pod.Status.Conditions)
			}
		}
		return fixture.CheckValue("replica count of "+appName, len(pods), replicaCount)
	})
	return pods
}

// WaitForScaleDownCondition waits until the condition AbleToScaleDown of a GPUNodePool, formatted as
// "<status> <reason>: <message>", contains all substrings.
func (c *Cluster) WaitForScaleDownCondition(poolName string, substrings ...string) {
	c.t.Helper()
	c.WaitUntil(func() error {
		var pool v1alpha1.GPUNodePool
		c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKey{Name: poolName}, &pool))
		condition := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionAbleToScaleDown)
		if condition == nil {
			return fmt.Errorf("pool %s has no condition %s", poolName, v1alpha1.ConditionAbleToScaleDown)
		}
		return fixture.CheckContains(fmt.Sprintf("%s %s: %s", condition.Status, condition.Reason, condition.Message), substrings...)
	})
}
