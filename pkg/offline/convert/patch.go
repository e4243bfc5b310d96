package convert

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// setBase finds the template of base that the patch applies to. The fields of its spec apply unless the patch sets them.
func (p *podConverter) setBase(base *manifesttree.Unit) {
	index := slices.IndexFunc(base.Templates, func(template kinds.PodTemplate) bool { return template.Name == p.template.Name })
	if index < 0 {
		return
	}
	p.base = &base.Templates[index]
	if p.template.InheritedSpec == nil {
		p.template.InheritedSpec = p.base.Spec.Find()
	}
}

// findBaseContainer returns the container that a container of the patch is merged into, or the zero value.
func (p *podConverter) findBaseContainer(name string) kinds.Container {
	if p.base == nil {
		return kinds.Container{}
	}
	index := slices.IndexFunc(p.base.Containers, func(container kinds.Container) bool { return container.Name == name })
	if index < 0 {
		return kinds.Container{}
	}
	return p.base.Containers[index]
}

// baseHasSelectorFor reports whether the patch inherits a card selector, other than one for a different vendor.
func (p *podConverter) baseHasSelectorFor(vendorSelector string) bool {
	if p.base == nil {
		return false
	}
	inherited := yamledit.FindText(p.base.Annotations.Find(), v1alpha1.AnnotationCardSelector)
	isOtherVendor := strings.HasPrefix(inherited, v1alpha1.LabelVendor+"=") && !strings.HasPrefix(inherited, vendorSelector)
	return inherited != "" && !isOtherVendor
}

// keepBaseTolerations adds the tolerations that the conversion gave the base to a patch that replaces the base's list.
func (p *podConverter) keepBaseTolerations() {
	tolerations := yamledit.Find(p.template.Spec.Find(), "tolerations")
	if p.base == nil || tolerations == nil {
		return
	}
	for _, container := range p.base.Containers {
		original := p.originals[container.Node]
		if original != nil && !p.overridesRequestOf(container.Name) {
			p.addTolerations(original.tolerationKeys, tolerations.Line)
		}
	}
}

// overridesRequestOf reports whether the named container of the template had a request that has been converted.
func (p *podConverter) overridesRequestOf(containerName string) bool {
	return slices.ContainsFunc(p.template.Containers, func(container kinds.Container) bool {
		return container.Name == containerName && p.originals[container.Node] != nil
	})
}

// listDisablingLimits returns the limits that cancel what the container inherits and newLimits do not override. A count
// is canceled with 0 if the original request used 0. Every other limit is canceled with null.
func (r *requestParser) listDisablingLimits(baseContainer kinds.Container, newLimits []limit) []limit {
	var names []corev1.ResourceName
	for key := range yamledit.Entries(yamledit.Find(baseContainer.Resources.Find(), "limits")) {
		if strings.HasPrefix(key.Value, v1alpha1.Prefix) && key.Value != string(v1alpha1.ResourceWatts) {
			names = append(names, corev1.ResourceName(key.Value))
		}
	}
	source := r.consumedEntries[0]
	isRemoval := yamledit.IsNull(source.Value)
	if baseContainer.Node == nil && len(newLimits) == 0 {
		names = r.guessInheritedNames(source.Key, isRemoval)
	}

	var disabling []limit
	for _, name := range names {
		if slices.ContainsFunc(newLimits, func(newLimit limit) bool { return newLimit.name == name }) {
			continue
		}
		isCount := name == v1alpha1.ResourceGPU || strings.HasPrefix(string(name), v1alpha1.ResourceMIGPrefix)
		if isCount && len(newLimits) == 0 && !isRemoval {
			disabling = append(disabling, newCountLimit(name, 0))
		} else {
			disabling = append(disabling, limit{name: name, value: yamledit.NewNull()})
		}
	}
	return disabling
}

// guessInheritedNames returns the limits that the resource sourceKey may have become in a base that is not in the tree.
func (r *requestParser) guessInheritedNames(sourceKey *yaml.Node, isRemoval bool) []corev1.ResourceName {
	if profile, isMIG := strings.CutPrefix(sourceKey.Value, nvidiaMIGPrefix); isMIG && !strings.HasSuffix(profile, ".shared") {
		return []corev1.ResourceName{corev1.ResourceName(mig.ToResourceName(profile))}
	}
	// A null is valid only in what is merged into something else.
	isMerged := r.isPatch || r.isIncomplete || isRemoval
	isShared, _ := r.cluster.LookupSharingOverride(r.ref)
	var names []corev1.ResourceName
	if sourceKey.Value == nvidiaGPU {
		names = append(names, v1alpha1.ResourceGPU)
	}
	if isMerged && (sourceKey.Value != nvidiaGPU || isShared) {
		names = append(names, v1alpha1.ResourceVRAM)
	}
	if isMerged || r.template.IsHelmValues {
		r.addNote(sourceKey.Line, "this turns off a GPU request whose base was not found; if that base now has %s, "+
			"write it here with the value null, or convert both files in one command", v1alpha1.ResourceVRAM)
	}
	return names
}
