package view

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

// PendingPod is an unbound pod that requests a GPU. Listing these is cheap, because none is evaluated against the cards.
type PendingPod struct {
	Namespace string
	Name      string
	CreatedAt time.Time
	// Requests is empty if the pod's request is invalid, or is for a device plugin's resource.
	Requests []ContainerRequest
	// SchedulerStatus is what the pod's own spec and status say about the wait.
	SchedulerStatus string

	object *corev1.Pod
}

// ListPendingPods returns the pods of a namespace that wait for a GPU, oldest first. If namespace is empty, it returns
// those of all namespaces.
func (r *Reader) ListPendingPods(ctx context.Context, namespace string) ([]PendingPod, error) {
	isUnbound := fields.OneTermEqualSelector(v1alpha1.FieldNodeName, "")
	pods, err := r.listWatchable[corev1.Pod](ctx, "pods", namespace, r.clients.Kubernetes.CoreV1().Pods(namespace), isUnbound)
	if err != nil {
		return nil, err
	}
	var pendingPods []PendingPod
	for index := range pods {
		if isWaitingForGPU(&pods[index]) {
			pendingPods = append(pendingPods, newPendingPod(&pods[index]))
		}
	}
	slices.SortStableFunc(pendingPods, func(a, b PendingPod) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return pendingPods, nil
}

func newPendingPod(pod *corev1.Pod) PendingPod {
	podRequest, err := request.Parse(pod)
	hasBerthRequest := podRequest != nil || err != nil
	pendingPod := PendingPod{
		Namespace:       pod.Namespace,
		Name:            pod.Name,
		CreatedAt:       pod.CreationTimestamp.Time,
		SchedulerStatus: findSchedulerCause(explain.PendingPod{Pod: pod}, hasBerthRequest).message,
		object:          pod,
	}
	if podRequest != nil {
		pendingPod.Requests = listContainerRequests(pod, podRequest)
	}
	return pendingPod
}

// ExplainPendingPods is ExplainPod for each of pods, which are results of ListPendingPods. It reads the cluster once.
func (r *Reader) ExplainPendingPods(ctx context.Context, pods []PendingPod, maxCards int) ([]*PodExplanation, error) {
	explainer := r.newPodExplainer(ctx, maxCards)
	var explanations []*PodExplanation
	for _, pod := range pods {
		explanation, err := explainer.explainPod(ctx, pod.object)
		if err != nil {
			return nil, err
		}
		explanations = append(explanations, explanation)
	}
	return explanations, nil
}
