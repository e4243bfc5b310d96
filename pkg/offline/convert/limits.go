package convert

import (
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// limit is a Berth resource to add to the limits of a container.
type limit struct {
	name  corev1.ResourceName
	value *yaml.Node
	// count is the number of cards or instances, or 0 if value is a size.
	count int64
}

func newCountLimit(name corev1.ResourceName, count int64) limit {
	return limit{name: name, value: yamledit.NewInt(count), count: count}
}

func newSizeLimit(name corev1.ResourceName, vram size.Bytes) limit {
	return limit{name: name, value: yamledit.NewString(vram.ExactString())}
}

func newWholeCardLimits(cardCount int64) []limit {
	return []limit{newCountLimit(v1alpha1.ResourceGPU, cardCount)}
}

// newSharedVRAMLimits returns the limits for totalVRAM, divided among cardCount cards.
func newSharedVRAMLimits(totalVRAM size.Bytes, cardCount int64) []limit {
	limits := []limit{newSizeLimit(v1alpha1.ResourceVRAM, totalVRAM)}
	if cardCount > 1 {
		limits = append(limits, newCountLimit(v1alpha1.ResourceCards, cardCount))
	}
	return limits
}

// replaceEntriesWithLimits removes oldEntries, and inserts limits at the position of the first old limit of container.
func replaceEntriesWithLimits(container kinds.Container, oldEntries []*yamledit.Entry, limits []limit) {
	resources := container.Resources.Ensure()
	limitsMapping := yamledit.EnsureMapping(resources, "limits")
	insertIndex := len(limitsMapping.Content)
	for _, old := range oldEntries {
		if old.Mapping == limitsMapping {
			insertIndex = min(insertIndex, old.Index())
		}
	}
	for _, old := range oldEntries {
		old.Remove()
	}

	var newNodes []*yaml.Node
	for _, newLimit := range limits {
		newNodes = append(newNodes, yamledit.NewString(string(newLimit.name)), newLimit.value)
	}
	limitsMapping.Content = slices.Insert(limitsMapping.Content, insertIndex, newNodes...)

	for _, field := range []string{"limits", "requests"} {
		entry := yamledit.FindEntry(resources, field)
		if entry != nil && yamledit.IsMapping(entry.Value) && len(entry.Value.Content) == 0 {
			entry.Remove()
		}
	}
}
