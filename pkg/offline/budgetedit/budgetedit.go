// Package budgetedit writes recommended budgets into the manifests, patches and Helm values that declare them.
package budgetedit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// Budget is the limits of a container.
type Budget struct {
	// VRAM is 0 for a container that requests whole cards or a MIG instance.
	VRAM size.Bytes
	// Min is 0 unless the container is burstable.
	Min size.Bytes
}

// Target is a container that runs in the cluster.
type Target struct {
	Namespace string
	Kind      string
	Workload  string
	Container string
	Current   Budget
	// Desired equals Current if the container should not change.
	Desired Budget
}

// Edit is a change to one container of a file.
type Edit struct {
	File *manifesttree.File
	Line int
	// Target is the one with the largest budget, if several run from the same manifest.
	Target *Target
	Budget Budget
}

// declaration is a container of a file that has one of Berth's limits.
type declaration struct {
	unit      *manifesttree.Unit
	template  *kinds.PodTemplate
	container kinds.Container
	// limit is the entry that requests the card.
	limit  *yamledit.Entry
	budget Budget
}

// Apply edits tree. It returns the edits, and the targets that should change but that no file declares with their
// current budget. A manifest that several targets run from gets the largest of their desired budgets.
func Apply(tree *manifesttree.Tree, targets []Target) (edits []Edit, notFound []*Target) {
	declarations := listDeclarations(tree)
	indexesByName := map[string][]int{}
	for index, declared := range declarations {
		indexesByName[declared.unit.Name] = append(indexesByName[declared.unit.Name], index)
	}
	matches := make([][]*Target, len(declarations))
	for index := range targets {
		target := &targets[index]
		indexes := findDeclarations(declarations, indexesByName, target)
		if len(indexes) == 0 && target.Desired != target.Current {
			notFound = append(notFound, target)
		}
		for _, declarationIndex := range indexes {
			matches[declarationIndex] = append(matches[declarationIndex], target)
		}
	}

	for index, declared := range declarations {
		largest, budget, shouldChange := chooseBudget(matches[index])
		if shouldChange {
			edits = append(edits, Edit{File: declared.unit.File, Line: declared.limit.Key.Line, Target: largest, Budget: budget})
			declared.setBudget(budget)
		}
	}
	return edits, notFound
}

// chooseBudget returns a budget that is enough for all targets, which have the same current budget.
func chooseBudget(targets []*Target) (largest *Target, budget Budget, shouldChange bool) {
	isEveryTargetBurstable := true
	for _, target := range targets {
		if target.Desired.VRAM == 0 {
			// The target keeps its whole cards.
			return nil, Budget{}, false
		}
		if target.Desired.VRAM > budget.VRAM {
			largest = target
		}
		budget = Budget{VRAM: max(budget.VRAM, target.Desired.VRAM), Min: max(budget.Min, target.Desired.Min)}
		isEveryTargetBurstable = isEveryTargetBurstable && target.Desired.Min > 0
	}
	if !isEveryTargetBurstable {
		budget.Min = 0
	}
	return largest, budget, largest != nil && budget != largest.Current
}

func listDeclarations(tree *manifesttree.Tree) []declaration {
	var declarations []declaration
	for _, unit := range tree.Units {
		for index := range unit.Templates {
			template := &unit.Templates[index]
			for _, container := range template.Containers {
				limits := yamledit.Find(container.Resources.Find(), "limits")
				if limit := findCardLimit(limits); limit != nil {
					budget := Budget{VRAM: parseLimit(limits, v1alpha1.ResourceVRAM), Min: parseLimit(limits, v1alpha1.ResourceVRAMMin)}
					declarations = append(declarations,
						declaration{unit: unit, template: template, container: container, limit: limit, budget: budget})
				}
			}
		}
	}
	return declarations
}

// findCardLimit returns the limit that requests a card, or nil. A patch turns a request off with 0 or null.
func findCardLimit(limits *yaml.Node) *yamledit.Entry {
	for key, value := range yamledit.Entries(limits) {
		isCardLimit := key.Value == string(v1alpha1.ResourceVRAM) || key.Value == string(v1alpha1.ResourceGPU) ||
			strings.HasPrefix(key.Value, v1alpha1.ResourceMIGPrefix)
		if amount, err := size.ParseQuantity(value.Value); isCardLimit && err == nil && amount.Sign() > 0 {
			return &yamledit.Entry{Mapping: limits, Key: key, Value: value}
		}
	}
	return nil
}

// parseLimit returns 0 for a limit that is absent or invalid.
func parseLimit(limits *yaml.Node, name corev1.ResourceName) size.Bytes {
	quantity, _ := size.ParseQuantity(yamledit.FindText(limits, string(name)))
	return size.FromQuantity(&quantity)
}

// findDeclarations returns the indexes of the declarations of target, which have its current limit. An object with the
// target's own kind and name takes precedence over a chart or an operator's object with a similar name.
// indexesByName has the indexes of declarations by the name of their unit.
func findDeclarations(declarations []declaration, indexesByName map[string][]int, target *Target) []int {
	// A generated name is that of its unit, optionally followed by a dash and a suffix.
	var candidates []int
	for name, hasName := target.Workload, true; hasName; name, _, hasName = strings.CutLast(name, "-") {
		candidates = append(candidates, indexesByName[name]...)
	}
	var exact, generated, renamed []int
	for _, index := range candidates {
		declared := &declarations[index]
		unit := declared.unit
		if declared.budget.VRAM != target.Current.VRAM || (unit.Namespace != "" && unit.Namespace != target.Namespace) {
			continue
		}
		isSameContainer := declared.container.Name == target.Container
		switch {
		case unit.Kind == target.Kind && unit.Name == target.Workload && isSameContainer:
			exact = append(exact, index)
		case declared.generatesWorkloads() && isSameContainer:
			generated = append(generated, index)
		case declared.template.IsHelmValues:
			renamed = append(renamed, index)
		}
	}
	switch {
	case len(exact) > 0:
		return exact
	case len(generated) > 0:
		return generated
	case len(renamed) == 1:
		// A chart may give its container any name.
		return renamed
	default:
		return nil
	}
}

// generatesWorkloads reports whether the pods belong to another object, which a chart or an operator creates.
func (d *declaration) generatesWorkloads() bool {
	builtInKinds := []string{"Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"}
	return !slices.Contains(builtInKinds, d.unit.Kind)
}

// setBudget writes budget to the limits, and to the requests if those repeat the limits.
func (d *declaration) setBudget(budget Budget) {
	oldKey := d.limit.Key.Value
	for _, field := range []string{"limits", "requests"} {
		amounts := yamledit.Find(d.container.Resources.Find(), field)
		old := yamledit.FindEntry(amounts, oldKey)
		if old == nil {
			continue
		}
		yamledit.Set(amounts, string(v1alpha1.ResourceVRAM), yamledit.NewString(budget.VRAM.ExactString()), oldKey)
		if oldKey != string(v1alpha1.ResourceVRAM) {
			if old.Value.Value != "1" {
				yamledit.Set(amounts, string(v1alpha1.ResourceCards), old.Value, oldKey)
			}
			d.removeLimit(old)
		}

		minimum := yamledit.FindEntry(amounts, string(v1alpha1.ResourceVRAMMin))
		if budget.Min > 0 && (minimum != nil || field == "limits") {
			yamledit.Set(amounts, string(v1alpha1.ResourceVRAMMin), yamledit.NewString(budget.Min.ExactString()))
		} else if minimum != nil {
			d.removeLimit(minimum)
		}
	}
}

// removeLimit removes a limit from a manifest. In a patch it writes null, because the base may have the limit too.
func (d *declaration) removeLimit(limit *yamledit.Entry) {
	if d.unit.Role == manifesttree.RolePatch {
		yamledit.Set(limit.Mapping, limit.Key.Value, yamledit.NewNull())
	} else {
		limit.Remove()
	}
}
