package grant_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/core/grant"
)

// FuzzRequiredPlugins checks that a Binding keeps the plugins that a pod requires, and adds only Berth's.
func FuzzRequiredPlugins(f *testing.F) {
	for _, annotation := range []string{"", `["a", "berth"]`, "- a\n- 1\n", "a"} {
		f.Add(annotation)
	}
	f.Fuzz(func(t *testing.T, annotation string) {
		expected, parseErr := grant.ParseRequiredPlugins(annotation)
		annotations, err := grant.BuildBindingAnnotations(grant.Record{}, map[string]string{grant.AnnotationRequiredPlugins: annotation})
		if (err == nil) != (parseErr == nil) {
			t.Fatalf("building the Binding returned %v, but parsing returned %v", err, parseErr)
		}
		// JSON leaves some characters unescaped that YAML rejects, and that no plugin's name has.
		if err != nil || strings.ContainsFunc(strings.Join(expected, ""), func(character rune) bool { return character > '~' }) {
			return
		}
		if !slices.Contains(expected, grant.NRIPluginName) {
			expected = append(expected, grant.NRIPluginName)
		}
		actual, err := grant.ParseRequiredPlugins(annotations[grant.AnnotationRequiredPlugins])
		if err != nil || !slices.Equal(actual, expected) {
			t.Fatalf("the Binding requires %q, expected %q: %v", actual, expected, err)
		}
	})
}
