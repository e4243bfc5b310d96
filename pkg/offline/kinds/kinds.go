// Package kinds knows where each kind of workload keeps its pods in a manifest, and how many pods it runs. The commands
// that convert, plan and resize manifests all use this one table.
package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// kind describes the kinds of one API group that have the same structure.
type kind struct {
	group string
	names []string
	// specPath leads from the object to the node that read receives.
	specPath []string
	read     func(r *reader, spec *yaml.Node)
}

func listKinds() []kind {
	spec := []string{"spec"}
	return []kind{
		{group: "", names: []string{"Pod"}, read: (*reader).readPod},
		{group: "", names: []string{"ReplicationController"}, specPath: spec, read: (*reader).readReplicated},
		{group: "apps", names: []string{"Deployment", "ReplicaSet", "StatefulSet"}, specPath: spec, read: (*reader).readReplicated},
		{group: "apps", names: []string{"DaemonSet"}, specPath: spec, read: (*reader).readDaemonSet},
		{group: "batch", names: []string{"Job"}, specPath: spec, read: (*reader).readJob},
		{group: "batch", names: []string{"CronJob"}, specPath: []string{"spec", "jobTemplate", "spec"}, read: (*reader).readJob},

		{group: "jobset.x-k8s.io", names: []string{"JobSet"}, specPath: spec, read: (*reader).readJobSet},
		{group: "leaderworkerset.x-k8s.io", names: []string{"LeaderWorkerSet"}, specPath: spec, read: (*reader).readLeaderWorkerSet},
		{group: "batch.volcano.sh", names: []string{"Job"}, specPath: spec, read: (*reader).readVolcanoJob},
		{group: "serving.knative.dev", names: []string{"Service", "Configuration"}, specPath: spec, read: (*reader).readKnativeService},

		{group: "ray.io", names: []string{"RayCluster"}, specPath: spec, read: (*reader).readRayCluster},
		{group: "ray.io", names: []string{"RayJob"}, specPath: []string{"spec", "rayClusterSpec"}, read: (*reader).readRayCluster},
		{group: "ray.io", names: []string{"RayService"}, specPath: []string{"spec", "rayClusterConfig"}, read: (*reader).readRayCluster},
		{
			group:    "ray.io",
			names:    []string{"RayCronJob"},
			specPath: []string{"spec", "jobTemplate", "rayClusterSpec"},
			read:     (*reader).readRayCluster,
		},

		{group: kserveGroup, names: []string{"InferenceService"}, specPath: spec, read: (*reader).readInferenceService},
		{group: kserveGroup, names: []string{"LLMInferenceService"}, specPath: spec, read: (*reader).readLLMInferenceService},
		{group: kserveGroup, names: []string{"LLMInferenceServiceConfig"}, specPath: spec, read: (*reader).readLLMConfig},
		{group: kserveGroup, names: []string{"ServingRuntime", "ClusterServingRuntime"}, specPath: spec, read: (*reader).readServingRuntime},

		{
			group:    "kubeflow.org",
			names:    []string{"PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob"},
			specPath: spec,
			read:     (*reader).readKubeflowJob,
		},
		{group: "kubeflow.org", names: []string{"Notebook"}, specPath: spec, read: (*reader).readReplicated},
		{group: "trainer.kubeflow.org", names: []string{"TrainJob"}, specPath: spec, read: (*reader).readTrainJob},
		{
			group:    "trainer.kubeflow.org",
			names:    []string{"TrainingRuntime", "ClusterTrainingRuntime"},
			specPath: []string{"spec", "template", "spec"},
			read:     (*reader).readTrainingRuntime,
		},

		{group: argoGroup, names: []string{"Rollout"}, specPath: spec, read: (*reader).readReplicated},
		{
			group:    argoGroup,
			names:    []string{"Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate"},
			specPath: spec,
			read:     (*reader).readWorkflow,
		},
		{group: argoGroup, names: []string{"CronWorkflow"}, specPath: []string{"spec", "workflowSpec"}, read: (*reader).readWorkflow},
		{group: argoGroup, names: []string{"Application"}, specPath: spec, read: (*reader).readApplication},
		{group: argoGroup, names: []string{"ApplicationSet"}, specPath: []string{"spec", "template", "spec"}, read: (*reader).readApplication},

		{group: "helm.toolkit.fluxcd.io", names: []string{"HelmRelease"}, specPath: spec, read: (*reader).readHelmRelease},
		{group: "helm.cattle.io", names: []string{"HelmChart", "HelmChartConfig"}, specPath: spec, read: (*reader).readK3sHelmChart},
		{group: "kustomize.toolkit.fluxcd.io", names: []string{"Kustomization"}, specPath: spec, read: (*reader).readKustomization},
		{group: "kustomize.config.k8s.io", names: []string{"Kustomization", "Component"}, read: (*reader).readKustomization},
		{group: "", names: []string{"ConfigMap"}, read: (*reader).readConfigMap},
	}
}

// Object is a Kubernetes object, a kustomization, or a file of Helm values.
type Object struct {
	Node *yaml.Node
	// Kind is KindHelmValues for a file of values.
	Kind      string
	Namespace string
	// Name is the generateName if the object has no name.
	Name string
	// IsKnownKind is false if Templates are the result of a search for anything that looks like a pod spec.
	IsKnownKind bool
	// HasHelmValues is true if the object is a file of values, or has values as a mapping.
	HasHelmValues bool
	// IsSharedTemplate is true if the object runs no pods itself, because other objects refer to it.
	IsSharedTemplate bool
	Templates        []PodTemplate
	// ReplicasErr is set if the Replicas of a template are wrong, because a count in the object is not valid.
	ReplicasErr error
	// Embedded are the documents in the object's strings.
	Embedded []Embedded
	// PatchFiles are the patches that a kustomization names, relative to its directory.
	PatchFiles []PatchFile
}

// String returns a name in the format of kubectl, such as deployment/llm.
func (o *Object) String() string {
	return strings.ToLower(o.Kind) + "/" + o.Name
}

// IsObject reports whether node has a kind. An apiVersion is not required, because patches may omit it.
func IsObject(node *yaml.Node) bool {
	return yamledit.FindText(node, "kind") != ""
}

// ListObjects returns the object of node, which must have a kind, followed by the objects in it, such as the items of a
// List.
func ListObjects(node *yaml.Node) []Object {
	r := newReader(node)
	group, _, hasGroup := strings.Cut(yamledit.FindText(node, "apiVersion"), "/")
	hasVersion := group != ""
	if !hasGroup {
		group = ""
	}
	for _, candidate := range listKinds() {
		if slices.Contains(candidate.names, r.object.Kind) && (candidate.group == group || !hasVersion) {
			r.object.IsKnownKind = true
			candidate.read(r, yamledit.Find(node, candidate.specPath...))
			return r.listObjects()
		}
	}
	r.searchPodSpecs(node)
	return r.listObjects()
}

// ReadKustomization returns the object of a kustomization file, in which the kind is optional.
func ReadKustomization(node *yaml.Node) Object {
	r := newReader(node)
	r.object.Kind = cmp.Or(r.object.Kind, "Kustomization")
	r.object.IsKnownKind = true
	r.readKustomization(node)
	return r.object
}

// reader fills in an Object. Its methods accept nil and malformed nodes, since a patch has only some fields.
type reader struct {
	object        Object
	nestedObjects []Object
}

func newReader(node *yaml.Node) *reader {
	return &reader{object: Object{
		Node:      node,
		Kind:      yamledit.FindText(node, "kind"),
		Namespace: yamledit.FindText(node, "metadata", "namespace"),
		Name:      cmp.Or(yamledit.FindText(node, "metadata", "name"), yamledit.FindText(node, "metadata", "generateName")),
	}}
}

func (r *reader) listObjects() []Object {
	return append([]Object{r.object}, r.nestedObjects...)
}

// addTemplate ignores a template that the object does not have.
func (r *reader) addTemplate(template PodTemplate) {
	if template.Spec.IsSet() || len(template.Containers) > 0 {
		r.object.Templates = append(r.object.Templates, template)
	}
}

// readCount returns the number in a field of node, or defaultCount if the field is absent or invalid.
func (r *reader) readCount(node *yaml.Node, field string, defaultCount int) int {
	text := yamledit.FindText(node, field)
	if text == "" {
		return defaultCount
	}
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count < 0 {
		err := fmt.Errorf("%s is %.40q, and must be a whole number from 0 to %d", field, text, math.MaxInt32)
		r.object.ReplicasErr = errors.Join(r.object.ReplicasErr, err)
		return defaultCount
	}
	return int(count)
}

// searchPodSpecs adds each spec with containers below node, and each object that is nested in node.
func (r *reader) searchPodSpecs(node *yaml.Node) {
	if len(ListContainers(yamledit.Find(node, "spec"))) > 0 {
		r.addTemplate(newTemplate("", node, 0))
		return
	}
	for _, child := range node.Content {
		if !r.addIfObject(child) {
			r.searchPodSpecs(child)
		}
	}
}

// addIfObject adds the objects of node and returns true, if node is a complete object.
func (r *reader) addIfObject(node *yaml.Node) bool {
	if !IsObject(node) || yamledit.Find(node, "metadata") == nil {
		return false
	}
	r.nestedObjects = append(r.nestedObjects, ListObjects(node)...)
	return true
}
