package convert

import (
	"slices"
	"testing"
)

// FuzzJSONPointer checks that any tokens survive being escaped into a pointer.
func FuzzJSONPointer(f *testing.F) {
	f.Add("nvidia.com/gpu", "~01")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, first, second string) {
		pointer := appendToPointer(appendToPointer("", first), second)
		if actual, expected := splitPointer(pointer), []string{first, second}; !slices.Equal(actual, expected) {
			t.Fatalf("The tokens of %q are %q, expected %q", pointer, actual, expected)
		}
	})
}
