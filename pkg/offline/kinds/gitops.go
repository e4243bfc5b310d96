package kinds

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// Format is the kind of document that a string contains.
type Format int

const (
	// FormatManifest is a complete object.
	FormatManifest Format = iota
	// FormatHelmValues is the values of a chart.
	FormatHelmValues
	// FormatPatch is a strategic merge patch or a JSON patch.
	FormatPatch
	// FormatPodSpecPatch is a strategic merge patch of a pod spec.
	FormatPodSpecPatch
)

// Embedded is a string that contains a YAML or JSON document.
type Embedded struct {
	Node   *yaml.Node
	Format Format
	// Target is what a FormatPatch applies to.
	Target Target
	// Template describes the pods that a FormatPodSpecPatch applies to.
	Template PodTemplate
}

// Target selects the objects of a patch. An empty field is taken from the patch itself.
type Target struct {
	Kind string
	// Name is a regular expression.
	Name          string
	LabelSelector string
}

// PatchFile is a patch in a file of its own.
type PatchFile struct {
	Path   string
	Target Target
}

// addEmbedded ignores a field that is absent or is not a string.
func (r *reader) addEmbedded(embedded Embedded) {
	if embedded.Node != nil && embedded.Node.ShortTag() == "!!str" {
		r.object.Embedded = append(r.object.Embedded, embedded)
	}
}

// readKustomization reads a kustomization file, or the same fields in Flux's and Argo CD's objects.
func (r *reader) readKustomization(kustomization *yaml.Node) {
	for _, field := range []string{"patches", "patchesJson6902"} {
		for _, patch := range yamledit.Items(yamledit.Find(kustomization, field)) {
			target := Target{
				Kind:          yamledit.FindText(patch, "target", "kind"),
				Name:          yamledit.FindText(patch, "target", "name"),
				LabelSelector: yamledit.FindText(patch, "target", "labelSelector"),
			}
			r.addEmbedded(Embedded{Node: yamledit.Find(patch, "patch"), Format: FormatPatch, Target: target})
			if patchPath := yamledit.FindText(patch, "path"); patchPath != "" {
				r.object.PatchFiles = append(r.object.PatchFiles, PatchFile{Path: patchPath, Target: target})
			}
		}
	}
	// Each item is either a path or a patch.
	for _, patch := range yamledit.Items(yamledit.Find(kustomization, "patchesStrategicMerge")) {
		if strings.Contains(patch.Value, "\n") {
			r.addEmbedded(Embedded{Node: patch, Format: FormatPatch})
		} else {
			r.object.PatchFiles = append(r.object.PatchFiles, PatchFile{Path: patch.Value})
		}
	}
	for _, chart := range yamledit.Items(yamledit.Find(kustomization, "helmCharts")) {
		r.readValues(yamledit.Find(chart, "valuesInline"), yamledit.FindText(chart, "releaseName"))
	}
}

func (r *reader) readHelmRelease(spec *yaml.Node) {
	r.readValues(yamledit.Find(spec, "values"), yamledit.FindText(spec, "releaseName"))
	for _, renderer := range yamledit.Items(yamledit.Find(spec, "postRenderers")) {
		r.readKustomization(yamledit.Find(renderer, "kustomize"))
	}
}

func (r *reader) readK3sHelmChart(spec *yaml.Node) {
	r.addEmbedded(Embedded{Node: yamledit.Find(spec, "valuesContent"), Format: FormatHelmValues})
}

func (r *reader) readApplication(spec *yaml.Node) {
	sources := append([]*yaml.Node{yamledit.Find(spec, "source")}, yamledit.Items(yamledit.Find(spec, "sources"))...)
	for _, source := range sources {
		r.readValues(yamledit.Find(source, "helm", "valuesObject"), yamledit.FindText(source, "helm", "releaseName"))
		r.addEmbedded(Embedded{Node: yamledit.Find(source, "helm", "values"), Format: FormatHelmValues})
		r.readKustomization(yamledit.Find(source, "kustomize"))
	}
}

// readConfigMap finds the values that a HelmRelease's valuesFrom refers to, by the name of their key.
func (r *reader) readConfigMap(configMap *yaml.Node) {
	for key, value := range yamledit.Entries(yamledit.Find(configMap, "data")) {
		isYAML := slices.Contains([]string{".yaml", ".yml"}, path.Ext(key.Value))
		if isYAML && strings.Contains(key.Value, "values") {
			r.addEmbedded(Embedded{Node: value, Format: FormatHelmValues})
		}
	}
}
