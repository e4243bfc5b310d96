package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/berth-sh/berth/pkg/cli"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

const outputIntroduction = `# JSON output of kubectl berth

This page lists the fields that ` + "`-o json`" + ` and ` + "`-o yaml`" + ` print. [The JSON Schema](` + schemaFileName + `) has
the same content for programs, and [Output and flags](cli-conventions.md#json) has the rules that hold for
all documents. A field with a question mark can be absent.

| Command | Name in the schema | Type |
|---|---|---|
`

// renderOutputPage returns the Markdown form of a result of buildOutputSchema.
func renderOutputPage(schema *jsonschema.Schema) string {
	page := &strings.Builder{}
	page.WriteString(outputIntroduction)
	for _, output := range cli.ListOutputs() {
		fmt.Fprintf(page, "| %s | `%s` | %s |\n", output.Commands, output.Name, formatSchemaType(schema.Definitions[output.Name]))
	}

	page.WriteString("\n## Reason codes of cards\n\n")
	page.WriteString("These are the values of a card's `reason`. A pod has one of them too, " +
		"or [a reason of its own](../operations/troubleshooting.md#how-to-read-explain).\n\n")
	page.WriteString("| Code | Meaning |\n|---|---|\n")
	for _, cause := range explain.ListCauses() {
		fmt.Fprintf(page, "| `%s` | %s%s. |\n", cause.Code, strings.ToUpper(cause.Description[:1]), cause.Description[1:])
	}

	for _, name := range slices.Sorted(maps.Keys(schema.Definitions)) {
		if isTypeDefinition := strings.Contains(name, "."); isTypeDefinition {
			writeDefinition(page, name, schema.Definitions[name])
		}
	}
	return page.String()
}

func writeDefinition(page *strings.Builder, name string, definition *jsonschema.Schema) {
	fmt.Fprintf(page, "\n## %s\n", name)
	if definition.Description != "" {
		fmt.Fprintf(page, "\n%s\n", escapeTableCell(definition.Description))
	}
	if definition.Properties == nil {
		fmt.Fprintf(page, "\nIts type is %s.\n", formatSchemaType(definition))
		return
	}
	page.WriteString("\n| Field | Type | Description |\n|---|---|---|\n")
	for propertyName, property := range definition.Properties.FromOldest() {
		optionalMark := "?"
		if slices.Contains(definition.Required, propertyName) {
			optionalMark = ""
		}
		fmt.Fprintf(page, "| `%s`%s | %s | %s |\n", propertyName, optionalMark, formatSchemaType(property), escapeTableCell(property.Description))
	}
}

func formatSchemaType(schema *jsonschema.Schema) string {
	switch {
	case schema.Ref != "":
		name := strings.TrimPrefix(schema.Ref, definitionPrefix)
		return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(strings.ReplaceAll(name, ".", "")))
	case len(schema.AnyOf) > 0:
		return formatSchemaType(schema.AnyOf[0]) + ", or " + formatSchemaType(schema.AnyOf[1])
	case schema.Items != nil:
		return "array of " + formatSchemaType(schema.Items)
	default:
		return cmp.Or(schema.Title, schema.Format, schema.Type)
	}
}
