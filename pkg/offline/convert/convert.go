// Package convert rewrites manifests that request GPUs from other schedulers and device plugins, so that they request
// them from Berth. It reports every request that it leaves as it is.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
)

// ContainerRef identifies a container of a workload.
type ContainerRef struct {
	// Namespace is empty if the manifest has none.
	Namespace string
	// Kind is the kind of the workload object, and Workload is its name.
	Kind     string
	Workload string
	// Name is the name of the container.
	Name string
	// IsHelmValues is true if Workload names a release, whose chart determines the real names.
	IsHelmValues bool
}

// String formats the reference for messages.
func (c ContainerRef) String() string {
	return fmt.Sprintf("%s/%s, container %q", strings.ToLower(c.Kind), c.Workload, c.Name)
}

// ClusterInfo provides the information that a conversion needs and that manifests lack.
type ClusterInfo interface {
	// LookupBudget returns the VRAM for a container whose request has no size, and a description of the source of that
	// value. vram is 0 if the size is unknown.
	LookupBudget(ContainerRef) (vram size.Bytes, source string)
	// SlotMinimum returns the minimum that makes a container with a budget from LookupBudget burstable, or 0.
	SlotMinimum() size.Bytes
	// CardCapacity returns the VRAM that budgets can use on the cards that fractional requests refer to, or 0 if it is
	// unknown.
	CardCapacity() size.Bytes
	// LookupSharingOverride returns whether the user has stated that the nvidia.com/gpu of a container is a slot on a
	// shared card. isGiven is false if the user has made no statement.
	LookupSharingOverride(ContainerRef) (isShared, isGiven bool)
	// ListNodes returns the nodes of the cluster with their names and labels, or none if no cluster is configured.
	ListNodes() ([]corev1.Node, error)
}

// Result is a converted file.
type Result struct {
	File *manifesttree.File
	// Text is the new content, in UTF-8 with LF line endings.
	Text string
	// Changed is true if any request was converted.
	Changed bool
	// Notes describe the assumptions that were made, and the settings that were dropped.
	Notes []manifesttree.Diagnostic
	// Unconverted has one entry for each GPU setting of another system that is still in Text.
	Unconverted []manifesttree.Diagnostic
}

// RewriteTree converts the requests in tree, which it modifies, and returns a result for each file. The error wraps one
// *manifesttree.Diagnostic for each problem.
func RewriteTree(tree *manifesttree.Tree, cluster ClusterInfo) ([]Result, error) {
	run := &conversion{cluster: cluster, originals: map[*yaml.Node]*originalContainer{}}
	reports := map[*manifesttree.File]*fileReport{}
	for _, file := range tree.Files {
		reports[file] = &fileReport{file: file}
	}
	// A patch is converted after the manifest that it applies to.
	for _, unit := range tree.Units {
		if unit.Role == manifesttree.RoleManifest {
			run.convertUnit(unit, reports[unit.File])
		}
	}
	for _, unit := range tree.Units {
		if unit.Role != manifesttree.RoleManifest {
			run.convertUnit(unit, reports[unit.File])
		}
	}

	var results []Result
	var errs []error
	for _, file := range tree.Files {
		result, err := reports[file].buildResult()
		results = append(results, result)
		errs = append(errs, err)
	}
	return results, errors.Join(errs...)
}

// conversion is the state that the files of a tree share.
type conversion struct {
	cluster ClusterInfo
	// originals has the request that each container had before its conversion, by the container's node.
	originals map[*yaml.Node]*originalContainer
}

// originalContainer is what a patch needs to know about the container that it overrides.
type originalContainer struct {
	// resources is a copy of the limits and requests before the conversion.
	resources *yaml.Node
	// tolerationKeys are the taints that the conversion made the pod tolerate for this container.
	tolerationKeys []string
}

func (c *conversion) convertUnit(unit *manifesttree.Unit, report *fileReport) {
	if unit.Role == manifesttree.RoleJSONPatch {
		c.convertJSONPatch(unit, report)
		return
	}
	for _, template := range unit.Templates {
		pod := c.newPodConverter(unit, template, report)
		if unit.Base != nil {
			pod.setBase(unit.Base)
		}
		pod.convert()
	}
}

func (c *conversion) newPodConverter(unit *manifesttree.Unit, template kinds.PodTemplate, report *fileReport) *podConverter {
	workload := cmp.Or(unit.Base, unit)
	return &podConverter{
		conversion: c,
		fileReport: report,
		workload: ContainerRef{
			Namespace:    cmp.Or(unit.Namespace, workload.Namespace),
			Kind:         workload.Kind,
			Workload:     workload.Name,
			IsHelmValues: template.IsHelmValues,
		},
		template:     template,
		isPatch:      unit.Role == manifesttree.RolePatch,
		isIncomplete: unit.IsIncomplete(),
	}
}

// fileReport collects the diagnostics of one file.
type fileReport struct {
	file      *manifesttree.File
	isChanged bool
	notes     []manifesttree.Diagnostic
	errs      []error
}

// addNote records a note about a line of the file.
func (r *fileReport) addNote(line int, format string, args ...any) {
	r.notes = append(r.notes, *r.file.NewDiagnostic(line, format, args...))
}

// addError records an error at a line of the file.
func (r *fileReport) addError(line int, format string, args ...any) {
	r.errs = append(r.errs, r.file.NewDiagnostic(line, format, args...))
}

func (r *fileReport) buildResult() (Result, error) {
	result := Result{File: r.file, Text: r.file.Text, Changed: r.isChanged}
	if len(r.errs) > 0 {
		return result, errors.Join(r.errs...)
	}
	result.Notes = sortDiagnostics(r.notes)
	result.Unconverted = sortDiagnostics(FindForeignRequests(r.file))
	if !r.isChanged {
		return result, nil
	}
	var err error
	result.Text, err = r.file.Format()
	return result, err
}

// sortDiagnostics orders diagnostics by line, and removes the duplicates that result from aliases.
func sortDiagnostics(diagnostics []manifesttree.Diagnostic) []manifesttree.Diagnostic {
	slices.SortFunc(diagnostics, func(a, b manifesttree.Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(diagnostics)
}
