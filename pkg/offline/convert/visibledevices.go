package convert

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// visibleDevicesVariable makes NVIDIA's container runtime inject cards, even into a container that requests none.
const visibleDevicesVariable = "NVIDIA_VISIBLE_DEVICES"

// findVisibleDevicesRequest returns the name of visibleDevicesVariable in the env of container, if that variable is the
// only way in which container asks for cards. Otherwise it returns nil.
func findVisibleDevicesRequest(container *yaml.Node) *yaml.Node {
	name, value := findEnvVariable(yamledit.Find(container, "env"), visibleDevicesVariable)
	if value == nil || slices.Contains([]string{"", "none", "void"}, value.Value) {
		return nil
	}
	if resources := yamledit.Find(container, "resources"); resources != nil && MayRequestCards(resources) {
		return nil
	}
	return name
}

// findEnvVariable returns the nodes of a variable's name and value, or nil for both. env is a list, as in a container, or
// a mapping, as in the values of many charts.
func findEnvVariable(env *yaml.Node, variableName string) (name, value *yaml.Node) {
	for _, item := range yamledit.Items(env) {
		if yamledit.FindText(item, "name") == variableName {
			return yamledit.Find(item, "name"), yamledit.Find(item, "value")
		}
	}
	for key, entryValue := range yamledit.Entries(env) {
		if key.Value == variableName {
			return key, entryValue
		}
	}
	return nil, nil
}
