// Package manifesttree parses the files of a GitOps repository. It tells manifests from patches, Helm values and
// unrelated files, finds the documents inside strings, and writes edits back with the least change to the text.
package manifesttree

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// Role is how a Unit contributes to what is applied to the cluster.
type Role int

const (
	// RoleManifest is a complete object, or Helm values.
	RoleManifest Role = iota
	// RolePatch is a strategic merge patch of another unit.
	RolePatch
	// RoleJSONPatch is a list of operations on another unit. Its Object has only a Node.
	RoleJSONPatch
	// RolePodSpecPatch is a patch of the containers of an Argo workflow.
	RolePodSpecPatch
)

// Unit is an object or a patch, together with its file.
type Unit struct {
	kinds.Object
	File *File
	Role Role
	// Target is what a kustomization says that a patch applies to.
	Target kinds.Target
	// Base is the manifest that a patch applies to, or nil if the tree does not have it.
	Base *Unit
}

// Tree is a set of files.
type Tree struct {
	Files []*File
	// Units are in the order of the files.
	Units []*Unit
}

// Load parses inputs. The error wraps a *Diagnostic for each problem.
func Load(inputs []Input) (*Tree, error) {
	tree := &Tree{}
	var errs []error
	for _, input := range inputs {
		file, err := parseFile(input)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		tree.Files = append(tree.Files, file)
		for _, document := range file.Documents {
			tree.addUnits(document)
		}
	}
	tree.markPatchFiles()
	tree.findBases()
	return tree, errors.Join(errs...)
}

func (t *Tree) addUnits(document *Document) {
	for _, unit := range document.Units {
		t.Units = append(t.Units, unit)
		for _, embedded := range unit.Embedded {
			if child := document.Embedded[embedded.Node]; child != nil {
				t.addUnits(child)
			}
		}
	}
}

// markPatchFiles sets the role and the target of the units in the files that a kustomization names as patches.
func (t *Tree) markPatchFiles() {
	targetsByPath := map[string]kinds.Target{}
	for _, unit := range t.Units {
		for _, patch := range unit.PatchFiles {
			targetsByPath[filepath.Join(filepath.Dir(unit.File.Path), patch.Path)] = patch.Target
		}
	}
	for _, unit := range t.Units {
		target, isPatch := targetsByPath[filepath.Clean(unit.File.Path)]
		if !isPatch {
			continue
		}
		unit.Target = target
		if unit.Role == RoleManifest {
			unit.Role = RolePatch
		}
	}
}

// findBases sets the Base of each patch. An incomplete object that has a complete namesake is also a patch.
func (t *Tree) findBases() {
	affixes := t.listNameAffixes()
	var manifests []*Unit
	manifestsByTarget := map[kinds.Target][]*Unit{}
	for _, unit := range t.Units {
		if unit.Role == RoleManifest && len(unit.Templates) > 0 && !unit.IsIncomplete() {
			target := kinds.Target{Kind: unit.Kind, Name: unit.Name}
			manifestsByTarget[target] = append(manifestsByTarget[target], unit)
			manifests = append(manifests, unit)
		}
	}
	for _, unit := range t.Units {
		if unit.Role == RolePodSpecPatch || (unit.Role == RoleManifest && !unit.IsIncomplete()) {
			continue
		}
		target := kinds.Target{Kind: cmp.Or(unit.Target.Kind, unit.Kind), Name: cmp.Or(unit.Target.Name, unit.Name)}
		candidates := manifestsByTarget[target]
		if len(candidates) == 0 {
			candidates = findRenamedManifests(manifestsByTarget, target, affixes)
		}
		if len(candidates) == 0 && selectsByPattern(unit.Target) {
			if _, isCached := manifestsByTarget[unit.Target]; !isCached {
				manifestsByTarget[unit.Target] = listSelectedManifests(manifests, unit.Target)
			}
			candidates = manifestsByTarget[unit.Target]
		}
		if len(candidates) == 0 {
			continue
		}
		unit.Base = slices.MaxFunc(candidates, func(a, b *Unit) int {
			return cmp.Compare(measureProximity(a.File.Path, unit.File.Path), measureProximity(b.File.Path, unit.File.Path))
		})
		if unit.Role == RoleManifest {
			unit.Role = RolePatch
		}
	}
}

// nameAffix is the namePrefix and the nameSuffix of a kustomization.
type nameAffix struct {
	prefix string
	suffix string
}

// listNameAffixes returns the distinct affixes of the kustomizations that rename their objects.
func (t *Tree) listNameAffixes() []nameAffix {
	var affixes []nameAffix
	for _, unit := range t.Units {
		affix := nameAffix{prefix: yamledit.FindText(unit.Node, "namePrefix"), suffix: yamledit.FindText(unit.Node, "nameSuffix")}
		if affix != (nameAffix{}) && !slices.Contains(affixes, affix) {
			affixes = append(affixes, affix)
		}
	}
	return affixes
}

// findRenamedManifests returns the manifests that one of affixes gives the name of target.
func findRenamedManifests(manifestsByTarget map[kinds.Target][]*Unit, target kinds.Target, affixes []nameAffix) []*Unit {
	var manifests []*Unit
	for _, affix := range affixes {
		name, hasPrefix := strings.CutPrefix(target.Name, affix.prefix)
		name, hasSuffix := strings.CutSuffix(name, affix.suffix)
		if hasPrefix && hasSuffix {
			manifests = append(manifests, manifestsByTarget[kinds.Target{Kind: target.Kind, Name: name}]...)
		}
	}
	return manifests
}

// selectsByPattern reports whether target selects objects in another way than by a kind and a literal name.
func selectsByPattern(target kinds.Target) bool {
	isLiteral := target.Kind != "" && target.Name != "" && regexp.QuoteMeta(target.Name) == target.Name
	return target != kinds.Target{} && !isLiteral
}

// listSelectedManifests returns the manifests that target selects. The result is nil if those are different objects,
// since one patch cannot be converted for several bases, or if target is invalid.
func listSelectedManifests(manifests []*Unit, target kinds.Target) []*Unit {
	namePattern, patternErr := regexp.Compile("^(?:" + cmp.Or(target.Name, ".*") + ")$")
	selector, selectorErr := labels.Parse(target.LabelSelector)
	if patternErr != nil || selectorErr != nil {
		return nil
	}
	var selected []*Unit
	for _, manifest := range manifests {
		if (target.Kind != "" && target.Kind != manifest.Kind) || !namePattern.MatchString(manifest.Name) {
			continue
		}
		objectLabels := labels.Set{}
		for key, value := range yamledit.Entries(yamledit.Find(manifest.Node, "metadata", "labels")) {
			objectLabels[key.Value] = value.Value
		}
		if !selector.Matches(objectLabels) {
			continue
		}
		if len(selected) > 0 && selected[0].String() != manifest.String() {
			return nil
		}
		selected = append(selected, manifest)
	}
	return selected
}

// IsIncomplete reports whether the unit is a built-in workload without the selector that the API server requires.
func (u *Unit) IsIncomplete() bool {
	needsSelector := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"}, u.Kind)
	return needsSelector && yamledit.Find(u.Node, "spec", "selector") == nil
}

// measureProximity returns the number of leading directories that two paths share.
func measureProximity(a, b string) int {
	aParts := strings.Split(filepath.ToSlash(filepath.Dir(a)), "/")
	bParts := strings.Split(filepath.ToSlash(filepath.Dir(b)), "/")
	count := 0
	for count < min(len(aParts), len(bParts)) && aParts[count] == bParts[count] {
		count++
	}
	return count
}
