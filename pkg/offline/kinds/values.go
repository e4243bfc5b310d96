package kinds

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// KindHelmValues is the Object.Kind of a file of values.
const KindHelmValues = "Values"

// unknownChartCaveat applies to every chart whose values are not known here.
const unknownChartCaveat = "the chart must pass schedulerName, podAnnotations and tolerations to its pods, " +
	"and these tolerations replace those of the chart and of earlier values; check that with helm template, " +
	"and otherwise leave the values as they were and label the namespace berth.sh/rewrite-requests=true"

// ReadHelmValues returns the object of a document of values, followed by the complete objects in those values.
func ReadHelmValues(values *yaml.Node, releaseName string) []Object {
	r := &reader{object: Object{Node: values, Kind: KindHelmValues, Name: releaseName, IsKnownKind: true}}
	r.readValues(values, releaseName)
	return r.listObjects()
}

// readValues adds a template for each pod that has a mapping of resources in values. releaseName may be empty.
func (r *reader) readValues(values *yaml.Node, releaseName string) {
	if yamledit.IsMapping(values) {
		r.object.HasHelmValues = true
		r.searchValues(values, cmp.Or(releaseName, r.object.Name), values)
	}
}

// searchValues searches node, which has the given name. podValues is the nearest mapping around node that has a pod's
// settings, or else the root of the values.
func (r *reader) searchValues(node *yaml.Node, name string, podValues *yaml.Node) {
	if r.addIfObject(node) {
		return
	}
	if isAppTemplate(node) {
		r.readAppTemplate(node)
		return
	}
	if containers := ListContainers(yamledit.Find(node, "spec")); len(containers) > 0 {
		r.addValuesTemplate(newTemplate(name, node, 0))
		return
	}
	hasResources := yamledit.IsMapping(yamledit.Find(node, "resources"))
	isRoot := node == podValues
	if hasPodSettings(node) || (hasResources && !isRoot && !hasPodSettings(podValues)) {
		podValues = node
	}
	if hasResources {
		r.addValuesContainer(newContainer(node, name), podValues)
	}
	for key, value := range yamledit.Entries(node) {
		r.searchValues(value, key.Value, podValues)
	}
	for _, item := range yamledit.Items(node) {
		r.searchValues(item, name, podValues)
	}
}

// hasPodSettings reports whether node has a key that the scaffold of helm create uses for a pod, or one like it.
func hasPodSettings(node *yaml.Node) bool {
	keys := []string{"podAnnotations", "podLabels", "schedulerName", "tolerations", "nodeSelector", "affinity", "runtimeClassName"}
	return slices.ContainsFunc(keys, func(key string) bool { return yamledit.Find(node, key) != nil })
}

// addValuesContainer adds container to the template of podValues, which it creates if necessary.
func (r *reader) addValuesContainer(container Container, podValues *yaml.Node) {
	for index := range r.object.Templates {
		if template := &r.object.Templates[index]; template.Spec.Find() == podValues {
			template.Containers = append(template.Containers, container)
			return
		}
	}
	r.addValuesTemplate(PodTemplate{
		Name:             container.Name,
		Containers:       []Container{container},
		Spec:             NewLocation(podValues),
		Annotations:      NewLocation(podValues, "podAnnotations"),
		ConversionCaveat: unknownChartCaveat,
	})
}

func (r *reader) addValuesTemplate(template PodTemplate) {
	template.IsHelmValues = true
	r.addTemplate(template)
}

// isAppTemplate reports whether node has the values of bjw-s's app-template, or of another chart on its library.
func isAppTemplate(node *yaml.Node) bool {
	for _, controller := range yamledit.Entries(yamledit.Find(node, "controllers")) {
		if yamledit.IsMapping(yamledit.Find(controller, "containers")) {
			return true
		}
	}
	return false
}

// readAppTemplate adds a template for each controller. The pod settings of a controller replace defaultPodOptions.
func (r *reader) readAppTemplate(values *yaml.Node) {
	controllers := yamledit.Find(values, "controllers")
	hasOneController := len(controllers.Content) == 2
	for name, controller := range yamledit.Entries(controllers) {
		template := PodTemplate{
			Name:          name.Value,
			Spec:          NewLocation(controller, "pod"),
			Annotations:   NewLocation(controller, "pod", "annotations"),
			InheritedSpec: yamledit.Find(values, "defaultPodOptions"),
		}
		if hasOneController && yamledit.Find(controller, "pod") == nil {
			template.Spec = NewLocation(values, "defaultPodOptions")
			template.Annotations = NewLocation(values, "defaultPodOptions", "annotations")
		} else if yamledit.FindText(values, "defaultPodOptionsStrategy") != "merge" {
			template.InheritedAnnotations = yamledit.Find(values, "defaultPodOptions", "annotations")
		}
		for _, field := range []string{"containers", "initContainers"} {
			for containerName, node := range yamledit.Entries(yamledit.Find(controller, field)) {
				container := newContainer(node, containerName.Value)
				container.IsInit = field == "initContainers"
				template.Containers = append(template.Containers, container)
			}
		}
		if defaults := yamledit.Find(controller, "defaultContainerOptions"); yamledit.Find(defaults, "resources") != nil {
			template.Containers = append(template.Containers, newContainer(defaults, "default"))
		}
		r.addValuesTemplate(template)
	}
}
