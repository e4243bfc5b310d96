package rewrite

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Rewriter rewrites the pods of one namespace.
type Rewriter struct {
	policy               *Policy
	namespaceDefaultVRAM string
}

// Apply changes pod, whose requests must have their defaults, as the admission policy would. It leaves the whole pod
// unchanged if CheckPod returns an error. A nil Rewriter changes nothing.
func (r *Rewriter) Apply(pod *corev1.Pod) {
	if r == nil || r.CheckPod(pod) != nil {
		return
	}
	requests := slices.DeleteFunc(listContainerRequests(pod), func(request *containerRequest) bool {
		return request.countWays() == 0
	})
	if len(requests) > 0 {
		context := podContext{policy: r.policy, defaultVRAM: parseSize(r.getDefaultVRAM(pod)), product: pod.Spec.NodeSelector[LabelProduct]}
		context.rewritePod(pod, requests)
	}
}

// CheckPod returns the reason for which the admission policy leaves the requests of pod unchanged, or nil.
func (r *Rewriter) CheckPod(pod *corev1.Pod) error {
	if pod.Spec.NodeName != "" {
		return errors.New("the pod sets spec.nodeName")
	}
	schedulerNames := []string{"", corev1.DefaultSchedulerName, v1alpha1.SchedulerName, "hami-scheduler"}
	if !slices.Contains(schedulerNames, pod.Spec.SchedulerName) {
		return fmt.Errorf("the pod's schedulerName is %q", pod.Spec.SchedulerName)
	}
	if defaultVRAM := r.getDefaultVRAM(pod); defaultVRAM != "" && parseSize(defaultVRAM) == 0 {
		return fmt.Errorf("the annotation %s of the pod or its namespace is %.40q, and must be a size such as 4Gi",
			v1alpha1.AnnotationDefaultVRAM, defaultVRAM)
	}
	for _, request := range listContainerRequests(pod) {
		if request.isAmbiguous() {
			return fmt.Errorf("container %q requests cards in more than one way, or requests a part of a MIG instance", request.container.Name)
		}
	}
	return nil
}

// getDefaultVRAM returns the text of the annotation. An empty annotation of the pod turns off that of the namespace.
func (r *Rewriter) getDefaultVRAM(pod *corev1.Pod) string {
	if text, hasAnnotation := pod.Annotations[v1alpha1.AnnotationDefaultVRAM]; hasAnnotation {
		return text
	}
	return r.namespaceDefaultVRAM
}

// listContainerRequests returns a request for each container of pod, and then for each init container.
func listContainerRequests(pod *corev1.Pod) []*containerRequest {
	var requests []*containerRequest
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for index := range containers {
			requests = append(requests, newContainerRequest(&containers[index]))
		}
	}
	return requests
}

func (c podContext) rewritePod(pod *corev1.Pod, requests []*containerRequest) {
	pod.Spec.SchedulerName = v1alpha1.SchedulerName
	var vendors []v1alpha1.Vendor
	var originals []string
	for _, request := range requests {
		vendors = append(vendors, request.getVendor())
		originals = append(originals, request.describe())
		addTolerations(&pod.Spec, request.deviceNames)
		limits := c.computeLimits(request)
		request.replaceResources(limits)
		if _, isBurstable := limits[v1alpha1.ResourceVRAMMin]; isBurstable {
			setDefaultAnnotation(pod, v1alpha1.AnnotationRightSize, v1alpha1.RightSizeAuto)
		}
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationOriginalRequests, strings.Join(originals, "; "))
	if len(slices.Compact(vendors)) == 1 {
		setDefaultAnnotation(pod, v1alpha1.AnnotationCardSelector, v1alpha1.LabelVendor+"="+string(vendors[0]))
	}
}

func setDefaultAnnotation(pod *corev1.Pod, key, value string) {
	if !metav1.HasAnnotation(pod.ObjectMeta, key) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
}

// addTolerations adds what the optional admission plugin ExtendedResourceToleration adds for the resources.
func addTolerations(spec *corev1.PodSpec, resourceNames []corev1.ResourceName) {
	for _, name := range resourceNames {
		isTolerated := slices.ContainsFunc(spec.Tolerations, func(toleration corev1.Toleration) bool {
			return ToleratesEveryValue(toleration, string(name))
		})
		if !isTolerated {
			spec.Tolerations = append(spec.Tolerations,
				corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
}

// ToleratesEveryValue reports whether toleration covers each NoSchedule taint with the given key.
func ToleratesEveryValue(toleration corev1.Toleration, key string) bool {
	return toleration.Operator == corev1.TolerationOpExists &&
		(toleration.Key == "" || toleration.Key == key) &&
		(toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule)
}

// ListDeviceResources returns the sorted names of the vendors' resources with which pod requests at least one device.
// HAMi's resources imply nvidia.com/gpu.
func ListDeviceResources(pod *corev1.Pod) []corev1.ResourceName {
	names := map[corev1.ResourceName]bool{}
	for _, request := range listContainerRequests(pod) {
		for _, name := range request.deviceNames {
			names[name] = true
		}
		if request.countGPUs() > 0 {
			names[nvidiaGPU] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// ListUnservedResources returns the vendors' device resources that pod requests and that are not among advertised.
func ListUnservedResources(pod *corev1.Pod, advertised sets.Set[string]) []string {
	var names []string
	for _, name := range ListDeviceResources(pod) {
		if !advertised.Has(string(name)) {
			names = append(names, string(name))
		}
	}
	return names
}

// ListAdvertisedResources returns the vendors' device resources of which any of nodes has at least one.
func ListAdvertisedResources(nodes ...corev1.Node) sets.Set[string] {
	names := sets.New[string]()
	for index := range nodes {
		for name, amount := range nodes[index].Status.Allocatable {
			if amount.Sign() > 0 && IsDeviceResource(name) {
				names.Insert(string(name))
			}
		}
	}
	return names
}
