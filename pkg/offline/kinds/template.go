package kinds

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// PodTemplate is the part of an object that describes a group of identical pods.
type PodTemplate struct {
	// Name distinguishes the templates of an object that has several.
	Name       string
	Containers []Container
	// Spec is the mapping with the fields of a pod spec, such as schedulerName. It is unset if the object has none.
	Spec Location
	// Annotations and Labels are those of the pods.
	Annotations Location
	Labels      Location
	// InheritedSpec, if not nil, has the fields of a pod spec that apply unless Spec sets them.
	InheritedSpec *yaml.Node
	// InheritedAnnotations, if not nil, apply unless the mapping at Annotations exists.
	InheritedAnnotations *yaml.Node
	// RayStartParams is set for the pods of a Ray cluster.
	RayStartParams Location
	// RayResources, if not nil, has the logical resources of a Ray group, which RayStartParams must then not have.
	RayResources *yaml.Node
	// IsHelmValues is true if a chart decides which pods the template results in.
	IsHelmValues bool

	// Replicas is the number of pods that run at the same time. It is unused if RunsOnEveryNode is true.
	Replicas        int
	RunsOnEveryNode bool

	// PlanCaveat says which of the pods' properties cannot be read from the object, if any.
	PlanCaveat string
	// ConversionCaveat says what else must be done after the pods' requests have been converted, if anything.
	ConversionCaveat string
}

// FindSpecField returns the value of a field of the pod spec that is in effect, or nil.
func (t *PodTemplate) FindSpecField(name string) *yaml.Node {
	return cmp.Or(yamledit.Find(t.Spec.Find(), name), yamledit.Find(t.InheritedSpec, name))
}

// EnsureAnnotations returns the mapping at Annotations. A new one replaces the inherited annotations, and so has their
// entries.
func (t *PodTemplate) EnsureAnnotations() *yaml.Node {
	isNew := !yamledit.IsMapping(t.Annotations.Find())
	annotations := t.Annotations.Ensure()
	if isNew && yamledit.IsMapping(t.InheritedAnnotations) {
		annotations.Content = yamledit.Clone(t.InheritedAnnotations).Content
	}
	return annotations
}

// Container is a container of a PodTemplate.
type Container struct {
	Name string
	Node *yaml.Node
	// Resources is the mapping with limits and requests.
	Resources Location
	IsInit    bool
}

// Location is the position of a mapping that may not exist yet.
type Location struct {
	root *yaml.Node
	path []string
}

// NewLocation returns the location at a path of keys below root.
func NewLocation(root *yaml.Node, path ...string) Location {
	return Location{root: root, path: path}
}

// IsSet reports whether the object has a position for the mapping.
func (l Location) IsSet() bool {
	return yamledit.IsMapping(l.root)
}

// Find returns the node at the location, or nil.
func (l Location) Find() *yaml.Node {
	return yamledit.Find(l.root, l.path...)
}

// Ensure returns the mapping at the location, which must be set, and creates it if necessary.
func (l Location) Ensure() *yaml.Node {
	return yamledit.EnsureMapping(l.root, l.path...)
}

// newTemplate returns the template of a mapping with the keys metadata and spec, such as a PodTemplateSpec.
func newTemplate(name string, node *yaml.Node, replicas int) PodTemplate {
	return PodTemplate{
		Name:        name,
		Containers:  ListContainers(yamledit.Find(node, "spec")),
		Spec:        NewLocation(node, "spec"),
		Annotations: NewLocation(node, "metadata", "annotations"),
		Labels:      NewLocation(node, "metadata", "labels"),
		Replicas:    replicas,
	}
}

// ListContainers returns the app containers of a pod spec, and then its init containers.
func ListContainers(podSpec *yaml.Node) []Container {
	return slices.Concat(
		newContainers(yamledit.Find(podSpec, "containers"), false),
		newContainers(yamledit.Find(podSpec, "initContainers"), true),
	)
}

func newContainers(list *yaml.Node, isInit bool) []Container {
	var containers []Container
	for _, item := range yamledit.Items(list) {
		if yamledit.IsMapping(item) {
			container := newContainer(item, "")
			container.IsInit = isInit
			containers = append(containers, container)
		}
	}
	return containers
}

// newContainer returns the container of node. defaultName is the name that its controller gives to one without a name.
func newContainer(node *yaml.Node, defaultName string) Container {
	return Container{
		Name:      cmp.Or(yamledit.FindText(node, "name"), defaultName),
		Node:      node,
		Resources: NewLocation(node, "resources"),
	}
}
