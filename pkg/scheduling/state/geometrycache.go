package state

import (
	"reflect"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
)

// geometryCache lets cards with the same MIG configuration share one mig.Geometry and its precomputed tables.
// A cluster has few distinct configurations, so lookups are linear.
type geometryCache struct {
	entries []geometryCacheEntry
}

// geometryCacheEntry has the arguments and results of one call to mig.NewGeometry.
type geometryCacheEntry struct {
	profiles         []v1alpha1.MIGProfile
	catalog          []string
	foreignInstances []v1alpha1.ForeignInstance
	geometry         *mig.Geometry
	err              error
}

func (c *geometryCache) getOrCreate(
	profiles []v1alpha1.MIGProfile, catalog []string, foreignInstances []v1alpha1.ForeignInstance,
) geometryCacheEntry {
	for _, entry := range c.entries {
		if slices.Equal(entry.foreignInstances, foreignInstances) &&
			slices.Equal(entry.catalog, catalog) &&
			reflect.DeepEqual(entry.profiles, profiles) {
			return entry
		}
	}
	entry := geometryCacheEntry{profiles: profiles, catalog: catalog, foreignInstances: foreignInstances}
	entry.geometry, entry.err = mig.NewGeometry(profiles, catalog, foreignInstances...)
	c.entries = append(c.entries, entry)
	return entry
}
