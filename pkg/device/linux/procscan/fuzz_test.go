package procscan

import (
	"regexp"
	"strings"
	"testing"
)

// FuzzFindContainerID compares findContainerID with the regular expression that it implements.
func FuzzFindContainerID(f *testing.F) {
	f.Add("0::/kubepods.slice/cri-containerd-" + strings.Repeat("0f", 32) + ".scope\n")
	f.Add(strings.Repeat("a", 63) + "/" + strings.Repeat("b", 65))
	pattern := regexp.MustCompile(`[0-9a-f]{64}`)
	f.Fuzz(func(t *testing.T, cgroups string) {
		if actual, expected := findContainerID(cgroups), pattern.FindString(cgroups); actual != expected {
			t.Fatalf("the container ID is %q, expected %q", actual, expected)
		}
	})
}
