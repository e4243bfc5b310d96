package harness

import (
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/test/fixture"
)

const maxConcurrentRequests = 16

// CreatePods creates pods concurrently, in no particular order.
func (c *Cluster) CreatePods(pods ...*corev1.Pod) {
	c.t.Helper()
	var group errgroup.Group
	group.SetLimit(maxConcurrentRequests)
	for _, pod := range pods {
		group.Go(func() error {
			return c.Client.Create(c.Context(), pod)
		})
	}
	c.RequireNoError(group.Wait())
}

// GetPod returns a pod in the default namespace.
func (c *Cluster) GetPod(name string) *corev1.Pod {
	c.t.Helper()
	var pod corev1.Pod
	key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: name}
	c.RequireNoError(c.Client.Get(c.Context(), key, &pod))
	return &pod
}

// ListPods returns the pods that match options, by default those of all namespaces.
func (c *Cluster) ListPods(options ...client.ListOption) []corev1.Pod {
	c.t.Helper()
	var pods corev1.PodList
	c.RequireNoError(c.Client.List(c.Context(), &pods, options...))
	return pods.Items
}

// CreateAndWaitForRunning creates pod and calls WaitForRunning.
func (c *Cluster) CreateAndWaitForRunning(pod *corev1.Pod) []grant.Grant {
	c.t.Helper()
	c.CreatePods(pod)
	return c.WaitForRunning(pod.Name)
}

// WaitForRunning waits until a pod is Running, which implies that the simulated cards accepted its grants.
// It returns those grants, or nil for a pod that has none.
func (c *Cluster) WaitForRunning(name string) []grant.Grant {
	c.t.Helper()
	var pod *corev1.Pod
	c.WaitUntil(func() error {
		pod = c.GetPod(name)
		if pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("pod %s is not running: %+v", name, pod.Status.Conditions)
		}
		return nil
	})
	record, _ := grant.ParseRecord(pod.UID, pod.Annotations)
	return record.Grants
}

// CreateAndWaitForUnschedulable creates pod and calls WaitForUnschedulable.
func (c *Cluster) CreateAndWaitForUnschedulable(pod *corev1.Pod, substrings ...string) {
	c.t.Helper()
	c.CreatePods(pod)
	c.WaitForUnschedulable(pod.Name, substrings...)
}

// WaitForUnschedulable waits until a pod is unschedulable, and both its PodScheduled condition and a FailedScheduling
// event contain all substrings. The test fails immediately if the pod is bound.
func (c *Cluster) WaitForUnschedulable(name string, substrings ...string) {
	c.t.Helper()
	c.WaitUntil(func() error {
		pod := c.GetPod(name)
		if pod.Spec.NodeName != "" {
			c.t.Fatalf("pod %s is bound with grant %s, expected it to be unschedulable",
				name, pod.Annotations[v1alpha1.AnnotationGrant])
		}
		_, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
		if condition == nil || condition.Reason != corev1.PodReasonUnschedulable {
			return fmt.Errorf("pod %s is not marked unschedulable: %+v", name, condition)
		}
		return fixture.CheckContains(condition.Message, substrings...)
	})
	c.WaitForEvent(name, "FailedScheduling", substrings...)
}

// DeletePod deletes a pod with its own termination grace period.
func (c *Cluster) DeletePod(name string) {
	c.t.Helper()
	c.RequireNoError(c.Client.Delete(c.Context(), c.GetPod(name)))
}

// ForceDeletePod deletes a pod with a grace period of zero.
func (c *Cluster) ForceDeletePod(name string) {
	c.t.Helper()
	c.RequireNoError(c.Client.Delete(c.Context(), c.GetPod(name), client.GracePeriodSeconds(0)))
}

// DeleteAllPods force-deletes the pods in the default namespace, and waits until no GPUCard reports a tenant.
func (c *Cluster) DeleteAllPods() {
	c.t.Helper()
	// Send one request for each pod. On a busy machine, DeleteCollection on 1,000 pods exceeds the request timeout.
	var group errgroup.Group
	group.SetLimit(maxConcurrentRequests)
	for _, pod := range c.ListPods(client.InNamespace(metav1.NamespaceDefault)) {
		group.Go(func() error {
			return client.IgnoreNotFound(c.Client.Delete(c.Context(), &pod, client.GracePeriodSeconds(0)))
		})
	}
	c.RequireNoError(group.Wait())
	c.WaitUntil(func() error {
		for _, card := range c.ListCards() {
			if len(card.Status.Tenants) > 0 {
				return fmt.Errorf("card %s still has %d tenants", card.Name, len(card.Status.Tenants))
			}
		}
		return nil
	})
}
