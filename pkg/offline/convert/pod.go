package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// podConverter converts one pod template.
type podConverter struct {
	*conversion
	*fileReport
	// workload has no container name.
	workload ContainerRef
	template kinds.PodTemplate
	// isPatch is true if the template is merged into another one, whose lists it replaces.
	isPatch bool
	// isIncomplete is true if the object lacks fields, so that it may be a patch even if isPatch is false.
	isIncomplete bool
	// base is the converted template that a patch applies to, or nil if that is unknown.
	base *kinds.PodTemplate
}

// convertedRequest describes a container that requests cards after its conversion.
type convertedRequest struct {
	// line is that of the original request.
	line           int
	vendor         v1alpha1.Vendor
	limits         []limit
	tolerationKeys []string
}

// convert converts the requests of all containers. If any of them requests a card, the pod is assigned to Berth.
func (p *podConverter) convert() {
	var requests []convertedRequest
	for index, container := range p.template.Containers {
		if request, requestsCards := p.convertContainer(container, index == 0); requestsCards {
			requests = append(requests, request)
		}
	}
	if len(requests) > 0 {
		p.assignToBerth(requests)
	}
	p.keepBaseTolerations()
}

func (p *podConverter) convertContainer(container kinds.Container, isFirst bool) (convertedRequest, bool) {
	ref := p.workload
	ref.Name = container.Name
	parser := &requestParser{podConverter: p, ref: ref, container: container, isFirstContainer: isFirst}
	baseContainer := p.findBaseContainer(container.Name)
	if original := p.originals[baseContainer.Node]; original != nil && parser.hasSourceResource() {
		parser.baseResources = original.resources
	}
	if parser.hasPlaceholder() {
		return convertedRequest{}, false
	}
	errorCount := len(p.errs)
	limits := parser.parseRequest()
	if len(parser.consumedEntries) == 0 || len(p.errs) > errorCount {
		return convertedRequest{}, false
	}

	request := convertedRequest{line: parser.consumedEntries[0].Key.Line, vendor: parser.vendor, limits: limits}
	if len(limits) > 0 {
		request.tolerationKeys = listImplicitTolerationKeys(parser.consumedEntries)
	}
	original := &originalContainer{tolerationKeys: request.tolerationKeys}
	if resources := container.Resources.Find(); resources != nil {
		original.resources = yamledit.Clone(resources)
	}
	p.originals[container.Node] = original

	replaceEntriesWithLimits(container, parser.consumedEntries, slices.Concat(limits, parser.listDisablingLimits(baseContainer, limits)))
	p.isChanged = true
	if len(limits) > 0 && yamledit.FindText(container.Node, "securityContext", "privileged") == "true" {
		p.addNote(container.Node.Line, "%s is privileged, and so sees every card, not only its own", ref)
	}
	return request, len(limits) > 0
}

// assignToBerth sets the pod's scheduler, tolerations and annotations.
func (p *podConverter) assignToBerth(requests []convertedRequest) {
	line := requests[0].line
	if caveat := p.template.ConversionCaveat; caveat != "" {
		p.addNote(line, "%s", caveat)
	}
	if !p.template.Spec.IsSet() {
		return
	}
	p.setSchedulerName(line)
	for _, request := range requests {
		p.addTolerations(request.tolerationKeys, request.line)
	}
	if nodeName := p.template.FindSpecField("nodeName"); nodeName != nil && nodeName.Value != "" {
		p.addNote(nodeName.Line, "nodeName bypasses the scheduler, and will be rejected; use a nodeSelector on %s",
			corev1.LabelHostname)
	}
	p.convertSameGPUAnnotation()
	p.addVendorSelector(requests)
	p.setRayGPUCount(requests[0].limits)
}

// setSchedulerName names Berth's scheduler, and adds a note if the previous scheduler may have had queues or gangs.
func (p *podConverter) setSchedulerName(requestLine int) {
	const field = "schedulerName"
	current := p.template.FindSpecField(field)
	if current != nil && current.Value == v1alpha1.SchedulerName {
		return
	}
	schedulersWithoutQueues := []string{"", "null", corev1.DefaultSchedulerName, "hami-scheduler"}
	if current != nil && !slices.Contains(schedulersWithoutQueues, current.Value) {
		p.addNote(cmp.Or(current.Line, requestLine),
			"the scheduler was %s, whose queues and gangs are not carried over; Berth has those through Kueue", current.Value)
	}
	spec := p.template.Spec.Ensure()
	yamledit.Set(spec, field, yamledit.NewString(v1alpha1.SchedulerName), p.listInsertionPoints(spec)...)
}

// listInsertionPoints returns the keys before which schedulerName reads best: the first one of a plain pod spec, and
// otherwise the one that has the request.
func (p *podConverter) listInsertionPoints(spec *yaml.Node) []string {
	if p.template.IsHelmValues || yamledit.Find(spec, "name") != nil || len(spec.Content) == 0 {
		return []string{"resources", "container", "script"}
	}
	return []string{spec.Content[0].Value}
}

// convertSameGPUAnnotation converts the annotation of GPU Aware Scheduling that lists the containers to co-locate.
func (p *podConverter) convertSameGPUAnnotation() {
	annotation := yamledit.FindEntry(p.template.Annotations.Find(), "gas-same-gpu")
	if annotation == nil {
		return
	}
	yamledit.Set(annotation.Mapping, v1alpha1.AnnotationSameCard, yamledit.NewString("true"), annotation.Key.Value)
	annotation.Remove()
	p.addNote(annotation.Key.Line, "%s keeps all the pod's containers on one card, not only those that were listed",
		v1alpha1.AnnotationSameCard)
}

// addVendorSelector restricts the pod to the vendor that its containers requested, unless it has a card selector.
func (p *podConverter) addVendorSelector(requests []convertedRequest) {
	vendor := requests[0].vendor
	if slices.ContainsFunc(requests, func(request convertedRequest) bool { return request.vendor != vendor }) {
		p.addNote(requests[0].line,
			"the containers request cards of different vendors, and Berth chooses cards for the pod as a whole")
		return
	}
	selector := v1alpha1.LabelVendor + "=" + string(vendor)
	annotations := cmp.Or(p.template.Annotations.Find(), p.template.InheritedAnnotations)
	hasSelector := yamledit.Find(annotations, v1alpha1.AnnotationCardSelector) != nil
	if hasSelector || p.baseHasSelectorFor(selector) {
		return
	}
	yamledit.Set(p.template.EnsureAnnotations(), v1alpha1.AnnotationCardSelector, yamledit.NewString(selector))
}

// setRayGPUCount tells Ray how many GPUs its container has. KubeRay derives that only from a resource whose name ends
// in "gpu", or from NVIDIA's MIG resources.
func (p *podConverter) setRayGPUCount(limits []limit) {
	const parameter = "num-gpus"
	parameters := p.template.RayStartParams
	if !parameters.IsSet() || limits[0].name == v1alpha1.ResourceGPU || yamledit.Find(parameters.Find(), parameter) != nil {
		return
	}
	var gpuCount int64
	for _, next := range limits {
		gpuCount += next.count
	}
	value := yamledit.NewString(strconv.FormatInt(max(1, gpuCount), 10))
	resources := p.template.RayResources
	if !yamledit.IsMapping(resources) || len(resources.Content) == 0 {
		yamledit.Set(parameters.Ensure(), parameter, value)
		return
	}
	for name := range yamledit.Entries(resources) {
		if strings.HasSuffix(strings.ToLower(name.Value), "gpu") {
			return
		}
	}
	yamledit.Set(resources, "GPU", value)
}
