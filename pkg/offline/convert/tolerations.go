package convert

import (
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// listImplicitTolerationKeys returns the taints that the ExtendedResourceToleration admission plugin makes a pod with
// these resources tolerate.
func listImplicitTolerationKeys(resources []*yamledit.Entry) []string {
	var keys []string
	for _, resource := range resources {
		isRequested := !yamledit.IsNull(resource.Value) && resource.Value.Value != "0"
		if isRequested && rewrite.IsDeviceResource(corev1.ResourceName(resource.Key.Value)) {
			keys = append(keys, resource.Key.Value)
		}
	}
	return keys
}

// addTolerations makes the pod tolerate every NoSchedule taint with one of keys. line is that of the cause.
func (p *podConverter) addTolerations(keys []string, line int) {
	const field = "tolerations"
	for _, key := range keys {
		current := p.template.FindSpecField(field)
		if toleratesEveryValue(current, key) {
			continue
		}
		if current == nil && p.isPatch && p.base == nil {
			p.addNote(line, "if the GPU nodes have the taint %s, add its toleration to the base of this patch, "+
				"which was not found; a list here would replace that of the base", key)
			continue
		}
		if current == nil && p.isIncomplete && p.base == nil {
			p.addNote(line, "if this is a patch, its new tolerations replace those of its base; convert both files in one command")
		}

		// The new list replaces an inherited one, and so starts with the same items.
		tolerations := yamledit.NewSequence()
		for _, item := range yamledit.Items(current) {
			tolerations.Content = append(tolerations.Content, yamledit.Clone(item))
		}
		tolerations.Content = append(tolerations.Content, newToleration(key))
		yamledit.Set(p.template.Spec.Ensure(), field, tolerations, "containers", "container", "script", "resources")
		p.isChanged = true
	}
}

// toleratesEveryValue reports whether tolerations cover each NoSchedule taint with the given key.
func toleratesEveryValue(tolerations *yaml.Node, key string) bool {
	return slices.ContainsFunc(yamledit.Items(tolerations), func(toleration *yaml.Node) bool {
		return rewrite.ToleratesEveryValue(corev1.Toleration{
			Key:      yamledit.FindText(toleration, "key"),
			Operator: corev1.TolerationOperator(yamledit.FindText(toleration, "operator")),
			Effect:   corev1.TaintEffect(yamledit.FindText(toleration, "effect")),
		}, key)
	})
}

func newToleration(key string) *yaml.Node {
	toleration := yamledit.NewMapping()
	toleration.Style = yaml.FlowStyle
	yamledit.Set(toleration, "key", yamledit.NewString(key))
	yamledit.Set(toleration, "operator", yamledit.NewString(string(corev1.TolerationOpExists)))
	yamledit.Set(toleration, "effect", yamledit.NewString(string(corev1.TaintEffectNoSchedule)))
	return toleration
}
