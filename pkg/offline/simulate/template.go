package simulate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// parseTemplateRequest is request.ParseOrEmpty for a pod from a manifest. It adds the checks that the API server and
// Berth's admission policies would have made.
func parseTemplateRequest(pod *corev1.Pod) (*request.Request, error) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if err := validateBerthRequests(&container); err != nil {
			return nil, err
		}
	}
	podRequest, err := request.ParseOrEmpty(pod)
	if err != nil {
		return nil, err
	}
	if podRequest.CardRequestCount() > 0 && pod.Spec.NodeName != "" {
		return nil, &request.ValidationError{
			Field:   "spec.nodeName",
			Problem: "a pod with this field skips the scheduler",
			Fix:     "use a nodeSelector",
		}
	}
	return podRequest, nil
}

// validateBerthRequests applies the API server's rules for extended resources to Berth's resources in container.
func validateBerthRequests(container *corev1.Container) error {
	for name, quantity := range container.Resources.Requests {
		if !request.IsBerthResource(name) {
			continue
		}
		field := fmt.Sprintf("container %q, %s", container.Name, name)
		limit := container.Resources.Limits[name]
		if !limit.Equal(quantity) {
			return &request.ValidationError{
				Field:   field,
				Problem: "the request must equal the limit",
				Fix:     "write it under limits alone",
			}
		}
		// MilliValue may overflow above size.Max. The request parser rejects such a quantity.
		if quantity.CmpInt64(int64(size.Max)) < 0 && quantity.MilliValue()%1000 != 0 {
			rounded := size.FromQuantity(&quantity).CeilMi()
			return &request.ValidationError{
				Field:   field,
				Problem: "Kubernetes takes only whole bytes",
				Fix:     "write " + rounded.ExactString(),
			}
		}
	}
	return nil
}

// admitTemplate returns a shallow copy of template that has no UID, with what Berth's admission policies would add.
func admitTemplate(template *corev1.Pod, podRequest *request.Request) *corev1.Pod {
	pod := *template
	pod.UID = ""
	if podRequest.CardRequestCount() > 0 {
		v1alpha1.AddDedicatedToleration(&pod.Spec)
	}
	return &pod
}

// listCaveats returns a note for each reason why the real scheduler may treat pod differently from the simulation.
func listCaveats(pod *corev1.Pod) []string {
	var notes []string
	// An invalid request is reported as the reason why the pod is unschedulable.
	podRequest, _ := request.Parse(pod)
	usesDefaultScheduler := pod.Spec.SchedulerName == "" || pod.Spec.SchedulerName == corev1.DefaultSchedulerName
	if podRequest != nil && usesDefaultScheduler {
		notes = append(notes,
			fmt.Sprintf("The pod needs schedulerName: %s, unless the cluster sets that field.", v1alpha1.SchedulerName))
	}
	constraints := fit.FindConstraints(pod)
	if constraints.HasAny(fit.AffinityAndSpread) {
		notes = append(notes, "Pod affinity, topology spread and preferred node affinity are not taken into account.")
	}
	if names := listUnmodeledResources(pod); len(names) > 0 {
		notes = append(notes, fmt.Sprintf("The request for %s is not taken into account.", strings.Join(names, ", ")))
	}
	if pod.Spec.PriorityClassName != "" && pod.Spec.Priority == nil {
		notes = append(notes, fmt.Sprintf("PriorityClass %s is unknown, and counts as 0.", pod.Spec.PriorityClassName))
	}
	if constraints.HasAny(fit.HostPorts) {
		notes = append(notes, "Host ports are not taken into account.")
	}
	return notes
}

// listUnmodeledResources returns the sorted names of the resources that pod requests, except CPU, memory and Berth's.
func listUnmodeledResources(pod *corev1.Pod) []string {
	names := sets.New[string]()
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name := range container.Resources.Requests {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !request.IsBerthResource(name) {
				names.Insert(string(name))
			}
		}
	}
	return sets.List(names)
}
