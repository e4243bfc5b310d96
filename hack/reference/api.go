package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/config"
)

func renderAPIPage() (string, error) {
	objects, err := config.Objects(false)
	if err != nil {
		return "", err
	}

	page := &strings.Builder{}
	page.WriteString("# API: berth.sh/v1alpha1\n\n")
	page.WriteString("This page lists the fields of Berth's custom resources, which `kubectl explain` also shows. ")
	page.WriteString("[Pod requests](requests.md) lists the limits and annotations that pods use.\n")
	for _, object := range objects {
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
			return "", fmt.Errorf("converting CustomResourceDefinition %s: %w", object.GetName(), err)
		}
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		fmt.Fprintf(page, "\n## %s\n\n", crd.Spec.Names.Kind)
		fmt.Fprintf(page, "%s Scope: %s.\n\n", escapeTableCell(schema.Description), crd.Spec.Scope)
		page.WriteString("| Field | Type | Meaning |\n|---|---|---|\n")
		for _, name := range []string{"apiVersion", "kind", "metadata"} {
			delete(schema.Properties, name)
		}
		writeFieldRows(page, "", *schema)
	}
	return page.String(), nil
}

// writeFieldRows writes a table row for each field of schema, recursively. pathPrefix precedes each field's name.
func writeFieldRows(page *strings.Builder, pathPrefix string, schema apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		field := schema.Properties[name]
		path := pathPrefix + name
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", path, formatFieldType(field), escapeTableCell(field.Description))

		// Kubernetes documents the fields of a Condition and of a LabelSelector.
		if name == "conditions" || name == "selector" {
			continue
		}
		if field.Items != nil {
			writeFieldRows(page, path+"[].", *field.Items.Schema)
		} else {
			writeFieldRows(page, path+".", field)
		}
	}
}

// formatFieldType returns the type of field, followed by its allowed values if it is an enum.
func formatFieldType(field apiextensionsv1.JSONSchemaProps) string {
	words := []string{field.Type}
	if field.XIntOrString {
		words = []string{"quantity"}
	}
	for _, value := range field.Enum {
		words = append(words, string(value.Raw))
	}
	return strings.Join(words, " ")
}
