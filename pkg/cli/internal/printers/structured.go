package printers

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	cliprinters "k8s.io/cli-runtime/pkg/printers"
	"k8s.io/kubectl/pkg/cmd/get"
)

// PrintStructured writes a report in the selected format. IsStructured must be true. names are the objects that the
// report is about, as KIND/NAME; --output name prints each of them once.
func (f *Flags) PrintStructured(out io.Writer, report any, names []string) error {
	if f.format == formatName {
		return printNames(out, names)
	}
	printer, err := f.newObjectPrinter()
	if err != nil {
		return err
	}
	raw, err := json.Marshal(report)
	if err != nil {
		return fmt.Errorf("encoding the output: %w", err)
	}
	object, err := f.newPrintableObject(raw)
	if err != nil {
		return fmt.Errorf("decoding the output: %w", err)
	}
	if err := printer.PrintObj(object, out); err != nil {
		return fmt.Errorf("printing the output: %w", err)
	}
	return nil
}

// newObjectPrinter returns kubectl's printer for the selected format.
func (f *Flags) newObjectPrinter() (cliprinters.ResourcePrinter, error) {
	columnFlags := get.CustomColumnsPrintFlags{NoHeaders: f.noHeaders}
	printer, err := columnFlags.ToPrinter(f.format)
	if !genericclioptions.IsNoCompatiblePrinterError(err) {
		return printer, err
	}
	printFlags := genericclioptions.NewPrintFlags("").WithDefaultOutput(f.format)
	printer, err = printFlags.ToPrinter()
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		formats := slices.Concat(printFlags.AllowedFormats(), columnFlags.AllowedFormats(), f.ExtraFormats, []string{formatWide})
		return nil, genericclioptions.NoCompatiblePrinterError{OutputFormat: &f.format, AllowedFormats: formats}
	}
	return printer, err
}

// newPrintableObject converts a JSON document to the type of object that the selected printer accepts.
func (f *Flags) newPrintableObject(raw []byte) (runtime.Object, error) {
	if f.format == formatJSON || f.format == formatYAML {
		// Raw JSON keeps the order of its fields.
		return &runtime.Unknown{Raw: raw}, nil
	}
	// This decoder keeps integers, which a template would otherwise print with an exponent.
	var document any
	if err := utiljson.Unmarshal(raw, &document); err != nil {
		return nil, err
	}
	content, isObject := document.(map[string]any)
	if !isObject {
		// kubectl's templates need an object, so they see an array as the items of a List.
		content = map[string]any{"apiVersion": "v1", "kind": "List", "items": document}
	}
	object := &unstructured.Unstructured{Object: content}
	if object.IsList() {
		return object.ToList()
	}
	return object, nil
}

func printNames(out io.Writer, names []string) error {
	var text Text
	printedNames := sets.New[string]()
	for _, name := range names {
		if !printedNames.Has(name) {
			printedNames.Insert(name)
			text.AddLinef("%s", name)
		}
	}
	return text.Print(out)
}
