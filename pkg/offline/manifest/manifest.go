// Package manifest derives from Kubernetes manifests the pods that they would create, as input for the offline planner.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// Set holds the objects of some manifests that affect scheduling.
type Set struct {
	Workloads []simulate.Workload
	// NodePools has not been validated.
	NodePools []v1alpha1.GPUNodePool
	// Warnings name what may request cards, but is not in Workloads.
	Warnings []string

	policies        []v1alpha1.GPUPolicy
	priorityClasses []schedulingv1.PriorityClass
	quotas          []corev1.ResourceQuota
	admission       AdmissionObjects

	decoder          runtime.Decoder
	defaultNamespace string
	// workloadIndexes maps the namespace and name of a workload to its index in Workloads.
	workloadIndexes map[types.NamespacedName]int
}

// NewSet returns the objects of tree. An object without a namespace is in defaultNamespace. As with kubectl apply, an
// object replaces an earlier one with the same name.
func NewSet(tree *manifesttree.Tree, scheme *runtime.Scheme, defaultNamespace string) (*Set, error) {
	s := &Set{
		decoder:          serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer(),
		defaultNamespace: defaultNamespace,
		workloadIndexes:  map[types.NamespacedName]int{},
	}
	workloadUIDs := listWorkloadUIDs(tree.Units)
	var errs []error
	for _, unit := range tree.Units {
		// In the output of kubectl get all, the pods of an object are also those of its controller.
		if unit.Role != manifesttree.RoleManifest || workloadUIDs.Has(getControllerUID(unit.Node)) {
			continue
		}
		err := s.addUnit(unit)
		if err != nil && hasVariable(unit.Node) {
			s.addSkipped(unit, "it has variables that are not substituted")
		} else if err != nil {
			errs = append(errs, unit.File.NewDiagnostic(unit.Node.Line, "%s: %s", unit, err))
		}
	}
	s.addAutoscalerNotes(tree.Units)
	s.warnAboutPatches(tree.Units)
	s.warnAboutUnreadableFiles(tree.Files)
	return s, errors.Join(errs...)
}

func (s *Set) addUnit(unit *manifesttree.Unit) error {
	settingsKinds := []string{"GPUPolicy", "GPUNodePool", "PriorityClass", "RuntimeClass", "ResourceQuota", "LimitRange", "Namespace"}
	switch {
	case slices.Contains(settingsKinds, unit.Kind):
		return s.addSettings(unit)
	case unit.Kind == "ClusterQueue" || (unit.Kind == kinds.KindHelmValues && len(unit.Templates) == 0):
		// A queue creates no pods, and a file of values without resources may be any application's configuration.
	case unit.HasHelmValues:
		s.addSkippedIfRequestsCards(unit, "plan does not render charts; pass the output of helm template")
	case unit.IsSharedTemplate:
		s.addSkippedIfRequestsCards(unit, "plan does not apply it to the objects that refer to it")
	case !unit.IsKnownKind && (!strings.HasSuffix(unit.Kind, "List") || len(unit.Templates) > 0):
		s.addSkippedIfRequestsCards(unit, "plan cannot determine which pods it creates")
	case unit.IsKnownKind && len(unit.Templates) > 0:
		return s.addWorkloads(unit)
	}
	return nil
}

// addSettings adds an object that affects other objects' pods. A kind of the same name in another API group is ignored.
func (s *Set) addSettings(unit *manifesttree.Unit) error {
	typed, err := s.decodeStrictly(unit.Node)
	if err != nil {
		return err
	}
	namespace := cmp.Or(unit.Namespace, s.defaultNamespace)
	switch object := typed.(type) {
	case *v1alpha1.GPUPolicy:
		s.policies = append(s.policies, *object)
		return validatePolicy(&object.Spec)
	case *v1alpha1.GPUNodePool:
		s.NodePools = append(s.NodePools, *object)
	case *schedulingv1.PriorityClass:
		s.priorityClasses = append(s.priorityClasses, *object)
	case *nodev1.RuntimeClass:
		s.admission.RuntimeClasses = append(s.admission.RuntimeClasses, *object)
	case *corev1.Namespace:
		s.admission.Namespaces = append(s.admission.Namespaces, *object)
	case *corev1.ResourceQuota:
		object.Namespace = namespace
		s.quotas = append(s.quotas, *object)
	case *corev1.LimitRange:
		object.Namespace = namespace
		setLimitRangeDefaults(object)
		s.admission.LimitRanges = append(s.admission.LimitRanges, *object)
	}
	return nil
}

func (s *Set) addWorkloads(unit *manifesttree.Unit) error {
	if unit.ReplicasErr != nil {
		return unit.ReplicasErr
	}
	if _, err := s.decodeStrictly(unit.Node); err != nil {
		return err
	}
	inheritsContainers := unit.Kind == "InferenceService" || unit.Kind == "LLMInferenceService"
	phase := corev1.PodPhase(yamledit.FindText(unit.Node, "status", "phase"))
	if unit.Kind == "Pod" && (phase == corev1.PodSucceeded || phase == corev1.PodFailed) {
		return nil
	}
	for index := range unit.Templates {
		template := &unit.Templates[index]
		if inheritsContainers && len(template.Containers) == 0 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s is skipped, because its containers are in a runtime or a configuration",
				path.Join(unit.String(), template.Name)))
			continue
		}
		workload, err := newWorkload(&unit.Object, template, s.defaultNamespace)
		if err != nil {
			return err
		}
		s.addWorkload(workload, yamledit.FindText(unit.Node, "metadata", "name") == "")
	}
	return nil
}

// addWorkload replaces an earlier workload of the same name, unless the name is generated.
func (s *Set) addWorkload(workload simulate.Workload, isNameGenerated bool) {
	key := types.NamespacedName{Namespace: workload.Pod.Namespace, Name: workload.Name}
	if index, exists := s.workloadIndexes[key]; exists && !isNameGenerated {
		workload.Notes = append(workload.Notes, "The manifests have several objects of this name, and only the last one counts.")
		s.Workloads[index] = workload
		return
	}
	s.workloadIndexes[key] = len(s.Workloads)
	s.Workloads = append(s.Workloads, workload)
}

func (s *Set) addSkipped(unit *manifesttree.Unit, cause string) {
	s.Warnings = append(s.Warnings, fmt.Sprintf("%s is skipped, because %s", unit, cause))
}

func (s *Set) addSkippedIfRequestsCards(unit *manifesttree.Unit, cause string) {
	if convert.MayRequestCards(unit.Node) {
		s.addSkipped(unit, cause)
	}
}

// addAutoscalerNotes adds a note to each workload that a HorizontalPodAutoscaler or KEDA's ScaledObject scales.
func (s *Set) addAutoscalerNotes(units []*manifesttree.Unit) {
	for _, unit := range units {
		if unit.Kind != "HorizontalPodAutoscaler" && unit.Kind != "ScaledObject" {
			continue
		}
		reference := yamledit.Find(unit.Node, "spec", "scaleTargetRef")
		kind := cmp.Or(yamledit.FindText(reference, "kind"), "Deployment")
		target := kinds.Object{Kind: kind, Name: yamledit.FindText(reference, "name")}
		key := types.NamespacedName{Namespace: cmp.Or(unit.Namespace, s.defaultNamespace), Name: target.String()}
		if index, exists := s.workloadIndexes[key]; exists {
			note := fmt.Sprintf("The replicas of the manifest are counted, although %s changes them.", unit)
			s.Workloads[index].Notes = append(s.Workloads[index].Notes, note)
		}
	}
}

// warnAboutPatches adds one warning if any patch applies to a workload or has a GPU request.
func (s *Set) warnAboutPatches(units []*manifesttree.Unit) {
	for _, unit := range units {
		isPatch := unit.Role == manifesttree.RolePatch || unit.Role == manifesttree.RoleJSONPatch
		if isPatch && (unit.Base != nil || convert.MayRequestCards(unit.Node)) {
			s.Warnings = append(s.Warnings,
				fmt.Sprintf("patches are not applied, such as the one in %s; plan an overlay with -k", unit.File.Path))
			return
		}
	}
}

// warnAboutUnreadableFiles names each template and encrypted document that mentions a GPU resource.
func (s *Set) warnAboutUnreadableFiles(files []*manifesttree.File) {
	isEncryptedRequest := func(document *manifesttree.Document) bool {
		return document.IsEncrypted && convert.MayRequestCards(document.Root)
	}
	for _, file := range files {
		isTemplateWithRequest := file.IsUnparsable &&
			(strings.Contains(file.Text, v1alpha1.Prefix) || len(convert.FindForeignRequests(file)) > 0)
		if isTemplateWithRequest || slices.ContainsFunc(file.Documents, isEncryptedRequest) {
			s.Warnings = append(s.Warnings, file.Path+" has a GPU request, but is skipped, because it is a template or is encrypted")
		}
	}
}

func listWorkloadUIDs(units []*manifesttree.Unit) sets.Set[string] {
	uids := sets.New[string]()
	for _, unit := range units {
		if uid := yamledit.FindText(unit.Node, "metadata", "uid"); uid != "" && unit.IsKnownKind && len(unit.Templates) > 0 {
			uids.Insert(uid)
		}
	}
	return uids
}

// getControllerUID returns "" if object has no controller.
func getControllerUID(object *yaml.Node) string {
	for _, owner := range yamledit.Items(yamledit.Find(object, "metadata", "ownerReferences")) {
		if yamledit.FindText(owner, "controller") == "true" {
			return yamledit.FindText(owner, "uid")
		}
	}
	return ""
}
