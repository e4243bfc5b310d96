package grant

import (
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// NRIPluginName is the name under which the node agent registers with the container runtime.
	NRIPluginName = "berth"
	// AnnotationRequiredPlugins lists NRI plugins. A runtime whose NRI validator is enabled does not create the pod's
	// containers until those plugins are connected.
	AnnotationRequiredPlugins = "required-plugins.noderesource.dev"
)

// ParseRequiredPlugins returns the plugin names in a value of AnnotationRequiredPlugins, which is a YAML list.
func ParseRequiredPlugins(value string) ([]string, error) {
	// These are the values of nearly all unbound and bound pods, and YAML is slow to parse.
	switch value {
	case "":
		return nil, nil
	case `["` + NRIPluginName + `"]`:
		return []string{NRIPluginName}, nil
	}
	var names []string
	if err := yaml.Unmarshal([]byte(value), &names); err != nil {
		return nil, fmt.Errorf("parsing annotation %s: %w", AnnotationRequiredPlugins, err)
	}
	return names, nil
}

// BuildBindingAnnotations returns the annotations that the Binding adds to a pod: the record, and the pod's required
// plugins with NRIPluginName added.
func BuildBindingAnnotations(record Record, podAnnotations map[string]string) (map[string]string, error) {
	plugins, err := ParseRequiredPlugins(podAnnotations[AnnotationRequiredPlugins])
	if err != nil {
		return nil, err
	}
	if !slices.Contains(plugins, NRIPluginName) {
		plugins = append(plugins, NRIPluginName)
	}
	encodedPlugins, err := json.Marshal(plugins)
	if err != nil {
		return nil, fmt.Errorf("encoding annotation %s: %w", AnnotationRequiredPlugins, err)
	}
	encodedRecord, err := record.Encode()
	if err != nil {
		return nil, err
	}
	return map[string]string{
		v1alpha1.AnnotationGrant:  encodedRecord,
		AnnotationRequiredPlugins: string(encodedPlugins),
	}, nil
}
