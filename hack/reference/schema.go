package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	modulePath       = "github.com/berth-sh/berth"
	schemaFileName   = "cli-output.schema.json"
	definitionPrefix = "#/$defs/"
)

// buildOutputSchema returns a JSON Schema with a definition for each of cli.ListOutputs. It reads the comments of the Go
// types, so the working directory must be the repository's root.
func buildOutputSchema() (*jsonschema.Schema, error) {
	reflector := &jsonschema.Reflector{Anonymous: true, Mapper: mapType, Namer: nameType}
	for _, directory := range []string{"apis", "pkg"} {
		if err := reflector.AddGoComments(modulePath, directory, jsonschema.WithFullComment()); err != nil {
			return nil, fmt.Errorf("reading the comments in %s: %w", directory, err)
		}
	}
	reflector.LookupComment = func(owner reflect.Type, fieldName string) string {
		return describeField(reflector.CommentMap, owner, fieldName)
	}

	root := &jsonschema.Schema{Version: jsonschema.Version, Title: "The output of kubectl berth", Definitions: jsonschema.Definitions{}}
	for _, output := range cli.ListOutputs() {
		schema := reflector.ReflectFromType(output.Type)
		maps.Copy(root.Definitions, schema.Definitions)
		schema.Definitions = nil
		schema.Version = ""
		root.Definitions[output.Name] = schema
		root.AnyOf = append(root.AnyOf, &jsonschema.Schema{Ref: definitionPrefix + output.Name})
	}
	for name, definition := range root.Definitions {
		correctDefinition(name, definition)
	}
	return root, nil
}

// mapType returns the schema of a type that has its own JSON encoding or its own reference, and otherwise nil.
func mapType(goType reflect.Type) *jsonschema.Schema {
	switch goType {
	case reflect.TypeFor[size.Bytes]():
		return &jsonschema.Schema{Type: "integer", Format: "bytes"}
	case reflect.TypeFor[resource.Quantity]():
		return &jsonschema.Schema{Type: "string", Format: "quantity"}
	case reflect.TypeFor[metav1.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[metav1.ObjectMeta](), reflect.TypeFor[corev1.Pod](), reflect.TypeFor[v1alpha1.GPUCard](),
		reflect.TypeFor[v1alpha1.WorkingSetSpec](), reflect.TypeFor[v1alpha1.WorkingSetStatus]():
		return &jsonschema.Schema{Type: "object", Title: goType.Name()}
	default:
		return nil
	}
}

// nameType qualifies a type's name with its package, and reduces a type argument to its name: "printers.ListOfPod".
func nameType(goType reflect.Type) string {
	if goType.Name() == "" {
		return ""
	}
	name := regexp.MustCompile(`\[.*\.(\w+)\]`).ReplaceAllString(goType.Name(), "Of$1")
	return path.Base(goType.PkgPath()) + "." + name
}

// describeField returns the Go comment of a field, or of owner if fieldName is empty, on one line. It replaces the Go
// names of owner's fields with their JSON names.
func describeField(comments map[string]string, owner reflect.Type, fieldName string) string {
	// The markers of controller-gen follow the text.
	text, _, _ := strings.Cut(findComment(comments, owner, fieldName), "\n+")
	comment := strings.Join(strings.Fields(text), " ")
	if owner.Kind() != reflect.Struct {
		return comment
	}
	return regexp.MustCompile(`\b[A-Z]\w+`).ReplaceAllStringFunc(comment, func(word string) string {
		field, _ := owner.FieldByName(word)
		if jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ","); jsonName != "" {
			return jsonName
		}
		return word
	})
}

// findComment returns the comment of owner, or of its field. A field with none shares a comment above it that names it.
func findComment(comments map[string]string, owner reflect.Type, fieldName string) string {
	typeKey := owner.PkgPath() + "." + owner.Name()
	if fieldName == "" {
		return comments[typeKey]
	}
	if comment := comments[typeKey+"."+fieldName]; comment != "" {
		return comment
	}
	field, _ := owner.FieldByName(fieldName)
	for index := field.Index[0] - 1; index >= 0; index-- {
		if comment := comments[typeKey+"."+owner.Field(index).Name]; regexp.MustCompile(`\b` + fieldName + `\b`).MatchString(comment) {
			return comment
		}
	}
	return ""
}

// correctDefinition adds the rules of encoding/json, and of the reports, that reflection does not show.
func correctDefinition(name string, definition *jsonschema.Schema) {
	if definition.Properties == nil {
		return
	}
	if name == "usagetable.ContainerUsageItem" {
		// An optional field of the item hides this required field of an embedded type.
		definition.Required = slices.DeleteFunc(definition.Required, func(property string) bool { return property == "vram" })
	}
	for propertyName, property := range definition.Properties.FromOldest() {
		// A nil slice is encoded as null. The verbs never leave items nil.
		if property.Type == "array" && propertyName != "items" && slices.Contains(definition.Required, propertyName) {
			alternatives := []*jsonschema.Schema{{Type: "array", Items: property.Items}, {Type: "null"}}
			*property = jsonschema.Schema{Description: property.Description, AnyOf: alternatives}
		}
	}
	if _, hasAPIVersion := definition.Properties.Get("apiVersion"); hasAPIVersion && !slices.Contains(definition.Required, "apiVersion") {
		definition.Required = append(definition.Required, "apiVersion", "kind")
	}
}

func encodeSchema(schema *jsonschema.Schema) ([]byte, error) {
	encoded, err := json.MarshalIndent(schema, "", "  ")
	return append(encoded, '\n'), err
}
