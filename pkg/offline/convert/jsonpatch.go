package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// resourcesPointerPattern captures the JSON pointer of a container, in one that refers to its resources or into them.
var resourcesPointerPattern = regexp.MustCompile(`^(/.+/(?:containers|initContainers)/\d+)/resources(/|$)`)

// containersPointerPattern matches the JSON pointer of a list of containers, or of anything in that list.
var containersPointerPattern = regexp.MustCompile(`/(containers|initContainers)(/|$)`)

// convertJSONPatch converts the operations on the resources of containers. It applies them to a copy of the base as it
// was, converts that copy, and derives new operations from the difference. Without the base it changes nothing.
func (c *conversion) convertJSONPatch(patch *manifesttree.Unit, report *fileReport) {
	if patch.Base == nil {
		return
	}
	var containerPointers []string
	for _, operation := range patch.Node.Content {
		match := resourcesPointerPattern.FindStringSubmatch(yamledit.FindText(operation, "path"))
		if match != nil && mentionsSourceResource(operation) && !slices.Contains(containerPointers, match[1]) {
			containerPointers = append(containerPointers, match[1])
		}
	}
	// current has the result of the converted operations so far.
	current := yamledit.Clone(patch.Base.Node)
	// New operations go to the end of the patch, so they must take its operations on the rest of the pod into account.
	for _, operation := range patch.Node.Content {
		if !containersPointerPattern.MatchString(yamledit.FindText(operation, "path")) {
			applyOperation(current, operation)
		}
	}
	for _, pointer := range containerPointers {
		current = c.convertContainerOperations(patch, pointer, current, report)
	}
	c.restorePodSettings(patch, current, report)
}

// restorePodSettings adds operations for the tolerations and the vendor selector that the conversion gave the base, if
// the patch has replaced them. current is the patched base.
func (c *conversion) restorePodSettings(patch *manifesttree.Unit, current *yaml.Node, report *fileReport) {
	desired := yamledit.Clone(current)
	for _, template := range kinds.ListObjects(desired)[0].Templates {
		pod := c.newPodConverter(patch, template, report)
		pod.setBase(patch.Base)
		hasConvertedRequest := slices.ContainsFunc(template.Containers, func(container kinds.Container) bool {
			return c.originals[pod.findBaseContainer(container.Name).Node] != nil && MayRequestCards(container.Node)
		})
		if !hasConvertedRequest || !template.Spec.IsSet() {
			continue
		}
		pod.keepBaseTolerations()
		selector := yamledit.FindText(pod.base.Annotations.Find(), v1alpha1.AnnotationCardSelector)
		if selector != "" && yamledit.Find(template.Annotations.Find(), v1alpha1.AnnotationCardSelector) == nil {
			yamledit.Set(template.EnsureAnnotations(), v1alpha1.AnnotationCardSelector, yamledit.NewString(selector))
		}
	}
	if operations := listOperations("", current, desired); len(operations) > 0 {
		patch.Node.Content = append(patch.Node.Content, operations...)
		report.isChanged = true
	}
}

// convertContainerOperations rewrites the operations on one container of current, and returns the patched object.
func (c *conversion) convertContainerOperations(
	patch *manifesttree.Unit, containerPointer string, current *yaml.Node, report *fileReport,
) *yaml.Node {
	var operations []*yaml.Node
	for _, operation := range patch.Node.Content {
		path := yamledit.FindText(operation, "path")
		if match := resourcesPointerPattern.FindStringSubmatch(path); match != nil && match[1] == containerPointer {
			operations = append(operations, operation)
		}
	}
	desired := yamledit.Clone(current)
	container := resolvePointer(desired, containerPointer)
	if !yamledit.IsMapping(container) {
		return current
	}
	if original := c.originals[resolvePointer(patch.Base.Node, containerPointer)]; original != nil && original.resources != nil {
		yamledit.Set(container, "resources", yamledit.Clone(original.resources))
	}
	// Diagnostics about the copy belong to the patch.
	for _, operation := range operations {
		if !applyOperation(desired, operation) {
			return current
		}
	}
	yamledit.Visit(desired, func(node *yaml.Node) { node.Line = operations[0].Line })
	c.convertContainerOf(desired, container, patch, report)
	if len(report.errs) > 0 || mentionsSourceResource(yamledit.Find(container, "resources")) {
		return current
	}

	for _, operation := range operations {
		updateOperation(patch.Node, operation, desired)
		applyOperation(current, operation)
	}
	patch.Node.Content = append(patch.Node.Content, listOperations("", current, desired)...)
	report.isChanged = true
	return desired
}

// convertContainerOf converts one container of object, which is a copy of the base of patch.
func (c *conversion) convertContainerOf(object, container *yaml.Node, patch *manifesttree.Unit, report *fileReport) {
	for _, template := range kinds.ListObjects(object)[0].Templates {
		template.Containers = slices.DeleteFunc(template.Containers, func(other kinds.Container) bool { return other.Node != container })
		c.newPodConverter(patch, template, report).convert()
	}
}

// updateOperation removes an operation on another system's resource from the patch, and gives an operation whose value
// has such a resource the converted value in desired.
func updateOperation(patch, operation, desired *yaml.Node) {
	path := yamledit.Find(operation, "path")
	switch {
	case mentionsSourceResource(path):
		patch.Content = slices.DeleteFunc(patch.Content, func(other *yaml.Node) bool { return other == operation })
		// An operation without a name has no effect on the copy of the base.
		yamledit.FindEntry(operation, "op").Remove()
	case mentionsSourceResource(operation):
		value := yamledit.NewMapping()
		if converted := resolvePointer(desired, path.Value); converted != nil {
			value = yamledit.Clone(converted)
		}
		yamledit.Set(operation, "value", value)
	}
}

// mentionsSourceResource reports whether node has a resource of another system, as a key or at the end of a pointer.
func mentionsSourceResource(node *yaml.Node) bool {
	isMentioned := false
	if node != nil {
		yamledit.Visit(node, func(descendant *yaml.Node) {
			name := descendant.Value
			if tokens := splitPointer(name); strings.HasPrefix(name, "/") {
				name = tokens[len(tokens)-1]
			}
			isMentioned = isMentioned || sourceKeyPattern.MatchString(name)
		})
	}
	return isMentioned
}

// applyOperation applies add, replace or remove, and returns false for any other operation.
func applyOperation(object, operation *yaml.Node) bool {
	tokens := splitPointer(yamledit.FindText(operation, "path"))
	parent := resolveTokens(object, tokens[:len(tokens)-1])
	key := tokens[len(tokens)-1]
	name := yamledit.FindText(operation, "op")
	value := yamledit.Find(operation, "value")
	switch {
	case parent != nil && parent.Kind == yaml.SequenceNode:
		return applyItemOperation(parent, name, key, value)
	case !yamledit.IsMapping(parent):
		return false
	case name == "remove":
		if entry := yamledit.FindEntry(parent, key); entry != nil {
			entry.Remove()
		}
		return true
	case (name == "add" || name == "replace") && value != nil:
		yamledit.Set(parent, key, yamledit.Clone(value))
		return true
	default:
		return false
	}
}

// applyItemOperation applies the named operation to the item of sequence that token, an index or "-", refers to.
func applyItemOperation(sequence *yaml.Node, name, token string, value *yaml.Node) bool {
	itemCount := len(sequence.Content)
	if token == "-" {
		token = strconv.Itoa(itemCount)
	}
	index, err := strconv.Atoi(token)
	switch {
	case err != nil || index < 0 || index > itemCount:
		return false
	case name == "add" && value != nil:
		sequence.Content = slices.Insert(sequence.Content, index, yamledit.Clone(value))
	case name == "replace" && value != nil && index < itemCount:
		sequence.Content[index] = yamledit.Clone(value)
	case name == "remove" && index < itemCount:
		sequence.Content = slices.Delete(sequence.Content, index, index+1)
	default:
		return false
	}
	return true
}

// listOperations returns the operations that change the node at pointer from current to desired. A sequence can only
// have gained items at its end.
func listOperations(pointer string, current, desired *yaml.Node) []*yaml.Node {
	if current.Kind != desired.Kind || (current.Kind == yaml.ScalarNode && current.Value != desired.Value) {
		return []*yaml.Node{newOperation("replace", pointer, desired)}
	}
	var operations []*yaml.Node
	for key := range yamledit.Entries(current) {
		if yamledit.Find(desired, key.Value) == nil {
			operations = append(operations, newOperation("remove", appendToPointer(pointer, key.Value), nil))
		}
	}
	for key, value := range yamledit.Entries(desired) {
		childPointer := appendToPointer(pointer, key.Value)
		if currentValue := yamledit.Find(current, key.Value); currentValue != nil {
			operations = append(operations, listOperations(childPointer, currentValue, value)...)
		} else {
			operations = append(operations, newOperation("add", childPointer, value))
		}
	}
	for index, item := range yamledit.Items(desired) {
		if index < len(current.Content) {
			operations = append(operations, listOperations(appendToPointer(pointer, strconv.Itoa(index)), current.Content[index], item)...)
		} else {
			operations = append(operations, newOperation("add", pointer+"/-", item))
		}
	}
	return operations
}

// newOperation returns an operation of a JSON patch. value is nil for an operation that has none.
func newOperation(name, pointer string, value *yaml.Node) *yaml.Node {
	operation := yamledit.NewMapping()
	yamledit.Set(operation, "op", yamledit.NewString(name))
	yamledit.Set(operation, "path", yamledit.NewString(pointer))
	if value != nil {
		yamledit.Set(operation, "value", yamledit.Clone(value))
	}
	return operation
}
