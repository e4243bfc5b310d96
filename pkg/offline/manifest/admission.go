package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// AdmissionObjects are the objects that change a pod when it is created, and that scheduling does not read.
type AdmissionObjects struct {
	RuntimeClasses []nodev1.RuntimeClass
	LimitRanges    []corev1.LimitRange
	Namespaces     []corev1.Namespace
	// RewritePolicy is nil if the cluster does not rewrite requests for the vendors' resources.
	RewritePolicy *rewrite.Policy
}

// Admit adds the settings among the manifests to objects, as kubectl apply would. It then changes the pod of each
// workload as the API server's admission would. clusterAdmission has the cluster's own objects.
func (s *Set) Admit(objects *simulate.Objects, clusterAdmission AdmissionObjects) {
	objects.Policies = applyObjects(objects.Policies, s.policies)
	objects.PriorityClasses = applyObjects(objects.PriorityClasses, s.priorityClasses)
	objects.ResourceQuotas = applyObjects(objects.ResourceQuotas, s.quotas)

	runtimeClasses := map[string]*nodev1.RuntimeClass{}
	for _, class := range applyObjects(clusterAdmission.RuntimeClasses, s.admission.RuntimeClasses) {
		runtimeClasses[class.Name] = &class
	}
	limitRangesByNamespace := map[string][]corev1.LimitRange{}
	for _, limitRange := range applyObjects(clusterAdmission.LimitRanges, s.admission.LimitRanges) {
		limitRangesByNamespace[limitRange.Namespace] = append(limitRangesByNamespace[limitRange.Namespace], limitRange)
	}
	namespaces := applyObjects(clusterAdmission.Namespaces, s.admission.Namespaces)

	for index := range s.Workloads {
		workload := &s.Workloads[index]
		pod := workload.Pod
		setPriority(&pod.Spec, objects.PriorityClasses)
		inputs := podadmission.Inputs{
			RuntimeClasses: runtimeClasses,
			LimitRanges:    limitRangesByNamespace[pod.Namespace],
			Rewriter:       clusterAdmission.RewritePolicy.ForNamespaceIn(namespaces, pod.Namespace),
		}
		workload.AdmissionErr = inputs.Apply(pod)
		workload.Notes = append(workload.Notes, listAdmissionNotes(pod, inputs, len(objects.Pods) > 0)...)
	}
}

func listAdmissionNotes(pod *corev1.Pod, inputs podadmission.Inputs, hasExistingPods bool) []string {
	var notes []string
	if name := ptr.Deref(pod.Spec.RuntimeClassName, ""); name != "" && inputs.RuntimeClasses[name] == nil {
		notes = append(notes, fmt.Sprintf("RuntimeClass %s is unknown, and is not taken into account.", name))
	}
	if keys := convert.ListConvertibleKeys(pod); len(keys) > 0 {
		notes = append(notes, fmt.Sprintf(
			"The GPU request in %s is for another system, and gets no card. Run kubectl berth convert first.", strings.Join(keys, ", ")))
	}
	if inputs.Rewriter != nil && len(rewrite.ListDeviceResources(pod)) > 0 {
		if err := inputs.Rewriter.CheckPod(pod); err != nil {
			notes = append(notes, fmt.Sprintf("The request is not rewritten at admission, because %v.", err))
		}
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		notes = append(notes, "The pod's resourceClaims are not taken into account.")
	}
	if original := pod.Annotations[v1alpha1.AnnotationOriginalRequests]; original != "" {
		notes = append(notes, fmt.Sprintf("The request is rewritten at admission (%s).", original))
	}
	if hasExistingPods && !canMatchExistingPods(pod) {
		notes = append(notes, "If the workload already runs, its pods are counted twice.")
	}
	return notes
}

// canMatchExistingPods reports whether workload.GetManifestKey recognizes the running pods of the owner of pod.
func canMatchExistingPods(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || slices.Contains([]string{"v1", "apps/v1", "batch/v1"}, owner.APIVersion) {
		return true
	}
	isPredictor := owner.Kind == "InferenceService" && owner.Name == pod.Name
	return isPredictor || owner.Kind == "JobSet"
}

// applyObjects returns existing with applied added. An object replaces an earlier one with the same namespace and name.
func applyObjects[Object any, Pointer interface {
	*Object
	metav1.Object
}](existing, applied []Object) []Object {
	objectsByKey := map[string]Object{}
	for _, object := range slices.Concat(existing, applied) {
		metadata := Pointer(&object)
		objectsByKey[metadata.GetNamespace()+"/"+metadata.GetName()] = object
	}
	var objects []Object
	for _, key := range slices.Sorted(maps.Keys(objectsByKey)) {
		objects = append(objects, objectsByKey[key])
	}
	return objects
}

// setPriority resolves the pod's PriorityClass, or else the default one. It changes nothing if the class is unknown.
func setPriority(spec *corev1.PodSpec, classes []schedulingv1.PriorityClass) {
	// Every cluster has these two classes.
	systemClasses := []schedulingv1.PriorityClass{
		{Name: "system-cluster-critical", Value: 2_000_000_000},
		{Name: "system-node-critical", Value: 2_000_001_000},
	}
	for _, class := range slices.Concat(classes, systemClasses) {
		if class.Name == spec.PriorityClassName || (spec.PriorityClassName == "" && class.GlobalDefault) {
			spec.PriorityClassName = class.Name
			spec.Priority = &class.Value
			return
		}
	}
}

// setLimitRangeDefaults applies the API server's defaults, which a LimitRange from a cluster already has.
func setLimitRangeDefaults(limitRange *corev1.LimitRange) {
	for index := range limitRange.Spec.Limits {
		item := &limitRange.Spec.Limits[index]
		item.Default = podadmission.MergeResources(item.Max, item.Default)
		item.DefaultRequest = podadmission.MergeResources(item.Min, item.Default, item.DefaultRequest)
	}
}
