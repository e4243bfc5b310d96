package harness

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/test/fixture"
)

// NewPodTemplate returns a template with the annotations and spec of pod, and the label app=<pod name>.
func NewPodTemplate(pod *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		Labels:      map[string]string{"app": pod.Name},
		Annotations: pod.Annotations,
		Spec:        pod.Spec,
	}
}

// CreateDeployment creates a Deployment with the name of pod, one replica of it, and the Recreate strategy.
func (c *Cluster) CreateDeployment(pod *corev1.Pod, owners ...metav1.OwnerReference) {
	c.t.Helper()
	template := NewPodTemplate(pod)
	deployment := &appsv1.Deployment{
		Namespace:       pod.Namespace,
		Name:            pod.Name,
		OwnerReferences: owners,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
			Template: template,
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		},
	}
	c.RequireNoError(c.Client.Create(c.Context(), deployment))
}

// WaitForReadyReplica waits until exactly one pod has the label app=<appName>, that pod is ready, and its summary
// "<card> <budget> restarts=<count> " contains all substrings. It returns the pod.
func (c *Cluster) WaitForReadyReplica(appName string, substrings ...string) *corev1.Pod {
	c.t.Helper()
	var pod *corev1.Pod
	c.WaitUntil(func() error {
		pods := c.ListPods(client.MatchingLabels{"app": appName})
		if len(pods) != 1 {
			return fmt.Errorf("app %s has %d pods, expected 1", appName, len(pods))
		}
		pod = &pods[0]
		if pod.DeletionTimestamp != nil || !hasReadyContainer(pod) {
			return fmt.Errorf("pod %s is terminating or not ready", pod.Name)
		}
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		c.RequireNoError(err)
		firstGrant := record.Grants[0]
		restartCount := pod.Status.ContainerStatuses[0].RestartCount
		summary := fmt.Sprintf("%s %s restarts=%d ", firstGrant.Card, firstGrant.VRAM.ExactString(), restartCount)
		return fixture.CheckContains(summary, substrings...)
	})
	return pod
}

func hasReadyContainer(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Ready
	})
}
