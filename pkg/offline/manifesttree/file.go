package manifesttree

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

var (
	apiVersionPattern = regexp.MustCompile(`(?m)^apiVersion:|^[{\s]*"apiVersion"\s*:`)
	// templateActionPattern matches the start of an action of Go's templates or of Jinja.
	templateActionPattern = regexp.MustCompile(`\{[{%]`)
)

// Diagnostic is an error or a note about a line of a file.
type Diagnostic struct {
	File string
	// Line starts at 1.
	Line int
	Text string
}

// Error implements error. The result is one line that is safe to print, whatever the file contains.
func (d *Diagnostic) Error() string {
	return display.EscapeControls(fmt.Sprintf("%s:%d: %s", d.File, d.Line, d.Text))
}

// Input is the content of a file.
type Input struct {
	Path    string
	Content []byte
	// IsExplicit is false for a file that was found in a directory, which need not be a manifest.
	IsExplicit bool
}

// File is a parsed Input.
type File struct {
	Input
	// Text is the content in UTF-8, with LF line endings.
	Text string
	// IsUnparsable is true for a template or another file that is not YAML. Such a file has no documents.
	IsUnparsable bool
	Documents    []*Document

	parts []yamledit.Part
}

// Document is a document of a file, or one in a string of such a document.
type Document struct {
	// Root may be edited. It is nil for an empty document.
	Root *yaml.Node
	// IsEncrypted is true for a document of SOPS, whose checksum any edit would invalidate. It has no units.
	IsEncrypted bool
	Units       []*Unit
	// Embedded has the documents in the strings of Root, by the node of the string.
	Embedded map[*yaml.Node]*Document

	source *yamledit.Document
}

// HasManifest reports whether the file has a Kubernetes object or a patch that is not encrypted.
func (f *File) HasManifest() bool {
	return slices.ContainsFunc(f.Documents, func(document *Document) bool {
		return len(document.Units) > 0 && document.Units[0].Kind != kinds.KindHelmValues
	})
}

// NewDiagnostic returns a message about a line of the file.
func (f *File) NewDiagnostic(line int, format string, args ...any) *Diagnostic {
	return &Diagnostic{File: f.Path, Line: line, Text: fmt.Sprintf(format, args...)}
}

// Format returns Text with the edits of all documents.
func (f *File) Format() (string, error) {
	if f.IsUnparsable {
		return f.Text, nil
	}
	var output strings.Builder
	for index, part := range f.parts {
		text, err := f.Documents[index].format()
		if err != nil {
			return "", f.NewDiagnostic(part.FirstLine, "%s", err)
		}
		output.WriteString(part.Separator + text)
	}
	return output.String(), nil
}

func (d *Document) format() (string, error) {
	for scalar, embedded := range d.Embedded {
		text, err := embedded.format()
		if err != nil {
			return "", err
		}
		scalar.Value = text
	}
	return d.source.Format()
}

// parseFile returns an error for a syntax error, unless the file is in a directory and is evidently no manifest.
func parseFile(input Input) (*File, error) {
	file := &File{Input: input}
	text, err := yamledit.DecodeFile(input.Content)
	if err != nil {
		return nil, file.NewDiagnostic(1, "%s", err)
	}
	file.Text = text
	file.parts = yamledit.SplitDocuments(text)

	var errs []error
	isTemplate := templateActionPattern.MatchString(text)
	for _, part := range file.parts {
		source, err := yamledit.Parse(part.Text, part.FirstLine)
		if syntaxErr, isSyntaxErr := errors.AsType[*yamledit.SyntaxError](err); isSyntaxErr {
			if isTemplate {
				syntaxErr.Message += "; if this is a template, render it first"
			}
			errs = append(errs, file.NewDiagnostic(syntaxErr.Line, "%s", syntaxErr.Message))
			continue
		}
		file.Documents = append(file.Documents, file.newDocument(source))
	}
	if len(errs) == 0 {
		return file, nil
	}
	if input.IsExplicit || (apiVersionPattern.MatchString(text) && !isTemplate) {
		return nil, errors.Join(errs...)
	}
	return &File{Input: input, Text: text, IsUnparsable: true}, nil
}

func (f *File) newDocument(source *yamledit.Document) *Document {
	root := source.Root
	document := &Document{Root: root, source: source}
	baseName := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	switch {
	case yamledit.IsMapping(yamledit.Find(root, "sops")):
		document.IsEncrypted = true
	case isJSONPatch(root):
		document.Units = []*Unit{{Object: kinds.Object{Node: root}, File: f, Role: RoleJSONPatch}}
	case strings.EqualFold(baseName, "kustomization") && yamledit.Find(root, "spec") == nil && yamledit.IsMapping(root):
		f.addUnits(document, RoleManifest, kinds.ReadKustomization(root))
	case kinds.IsObject(root) && !isValuesFileName(baseName, root):
		f.addUnits(document, RoleManifest, kinds.ListObjects(root)...)
	case yamledit.IsMapping(root):
		f.addUnits(document, RoleManifest, kinds.ReadHelmValues(root, f.guessReleaseName(baseName))...)
	}
	return document
}

// isValuesFileName recognizes values that have a key named kind, with which a chart chooses the kind of its workload.
func isValuesFileName(baseName string, root *yaml.Node) bool {
	return strings.Contains(baseName, "values") && yamledit.Find(root, "metadata") == nil
}

// guessReleaseName returns the name of a file of values, or that of its directory if the file has a generic name.
func (f *File) guessReleaseName(baseName string) string {
	if !strings.HasPrefix(baseName, "values") {
		return strings.TrimRight(strings.TrimSuffix(baseName, "values"), "-_.")
	}
	// If the working directory is unknown, the name is that of the relative directory.
	directory, _ := filepath.Abs(filepath.Dir(f.Path))
	return filepath.Base(directory)
}

func isJSONPatch(root *yaml.Node) bool {
	operations := yamledit.Items(root)
	return len(operations) > 0 && yamledit.FindText(operations[0], "op") != "" && yamledit.FindText(operations[0], "path") != ""
}

// addUnits adds objects to document, and parses the documents in their strings.
func (f *File) addUnits(document *Document, role Role, objects ...kinds.Object) {
	for _, object := range objects {
		unit := &Unit{Object: object, File: f, Role: role}
		document.Units = append(document.Units, unit)
		for _, embedded := range object.Embedded {
			f.addEmbeddedDocument(document, unit, embedded)
		}
	}
}

// addEmbeddedDocument ignores a string that is not one valid document, since it may be a template.
func (f *File) addEmbeddedDocument(parent *Document, owner *Unit, embedded kinds.Embedded) {
	source, err := yamledit.ParseEmbedded(embedded.Node)
	if err != nil || source.Root == nil {
		return
	}
	root := source.Root
	document := &Document{Root: root, source: source}
	switch {
	case embedded.Format == kinds.FormatHelmValues:
		objects := kinds.ReadHelmValues(root, owner.Name)
		objects[0].Kind = owner.Kind
		objects[0].Namespace = owner.Namespace
		f.addUnits(document, owner.Role, objects...)
	case embedded.Format == kinds.FormatPodSpecPatch:
		template := embedded.Template
		template.Containers = kinds.ListContainers(root)
		object := kinds.Object{Node: root, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, IsKnownKind: true}
		object.Templates = []kinds.PodTemplate{template}
		f.addUnits(document, RolePodSpecPatch, object)
	case isJSONPatch(root):
		document.Units = []*Unit{{Object: kinds.Object{Node: root}, File: f, Role: RoleJSONPatch, Target: embedded.Target}}
	case !kinds.IsObject(root):
		return
	case embedded.Format == kinds.FormatPatch:
		f.addUnits(document, RolePatch, kinds.ListObjects(root)...)
		document.Units[0].Target = embedded.Target
	default:
		f.addUnits(document, RoleManifest, kinds.ListObjects(root)...)
	}
	if parent.Embedded == nil {
		parent.Embedded = map[*yaml.Node]*Document{}
	}
	parent.Embedded[embedded.Node] = document
}
