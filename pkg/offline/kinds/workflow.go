package kinds

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

const argoGroup = "argoproj.io"

// readWorkflow reads an Argo workflow. Its spec and each of its templates have fields of a pod spec inline, and a field
// of a template replaces that of the spec.
func (r *reader) readWorkflow(spec *yaml.Node) {
	r.addEmbedded(Embedded{
		Node:     yamledit.Find(spec, "podSpecPatch"),
		Format:   FormatPodSpecPatch,
		Template: PodTemplate{Spec: NewLocation(spec), Annotations: NewLocation(spec, "podMetadata", "annotations")},
	})
	for _, step := range yamledit.Items(yamledit.Find(spec, "templates")) {
		r.readWorkflowTemplate(spec, step, yamledit.FindText(step, "name"))
	}
}

// readWorkflowTemplate reads one template of the workflow with the given spec, and the inline templates of its tasks.
func (r *reader) readWorkflowTemplate(spec, step *yaml.Node, name string) {
	template := PodTemplate{
		Name:          name,
		Containers:    listStepContainers(step),
		Spec:          NewLocation(step),
		Annotations:   NewLocation(step, "metadata", "annotations"),
		Labels:        NewLocation(step, "metadata", "labels"),
		InheritedSpec: buildWorkflowDefaults(spec),
		Replicas:      1,
		PlanCaveat:    "each of its templates is counted as one pod, and as running at the same time",
	}
	patch := yamledit.Find(step, "podSpecPatch")
	if patchText := yamledit.FindText(step, "podSpecPatch") + yamledit.FindText(spec, "podSpecPatch"); patchText != "" {
		template.PlanCaveat += "; podSpecPatch is not applied"
		if strings.Contains(patchText, "schedulerName") || strings.Contains(patchText, "tolerations") {
			template.ConversionCaveat = "podSpecPatch overrides the template's schedulerName or tolerations; set them there too"
		}
	}
	if len(template.Containers) > 0 {
		r.addTemplate(template)
	}
	r.addEmbedded(Embedded{Node: patch, Format: FormatPodSpecPatch, Template: template})
	r.addEmbedded(Embedded{Node: yamledit.Find(step, "resource", "manifest"), Format: FormatManifest})

	tasks := slices.Clone(yamledit.Items(yamledit.Find(step, "dag", "tasks")))
	for _, parallelSteps := range yamledit.Items(yamledit.Find(step, "steps")) {
		tasks = append(tasks, yamledit.Items(parallelSteps)...)
	}
	for _, task := range tasks {
		if inline := yamledit.Find(task, "inline"); yamledit.IsMapping(inline) {
			r.readWorkflowTemplate(spec, inline, name+"."+yamledit.FindText(task, "name"))
		}
	}
}

// buildWorkflowDefaults returns the fields of a pod spec that a template inherits from templateDefaults or from spec.
func buildWorkflowDefaults(spec *yaml.Node) *yaml.Node {
	defaults := yamledit.NewMapping()
	if priorityClass := yamledit.Find(spec, "podPriorityClassName"); priorityClass != nil {
		yamledit.Set(defaults, "priorityClassName", priorityClass)
	}
	for _, field := range []string{"schedulerName", "nodeSelector", "affinity", "tolerations", "priorityClassName"} {
		if value := cmp.Or(yamledit.Find(spec, "templateDefaults", field), yamledit.Find(spec, field)); value != nil {
			yamledit.Set(defaults, field, value)
		}
	}
	return defaults
}

func listStepContainers(step *yaml.Node) []Container {
	var containers []Container
	if main := cmp.Or(yamledit.Find(step, "container"), yamledit.Find(step, "script")); yamledit.IsMapping(main) {
		containers = append(containers, newContainer(main, "main"))
	}
	return slices.Concat(containers,
		newContainers(yamledit.Find(step, "containerSet", "containers"), false),
		newContainers(yamledit.Find(step, "sidecars"), false),
		newContainers(yamledit.Find(step, "initContainers"), true),
	)
}
