package hostfs_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func newHostWithLinks(t *testing.T) *fakehost.Host {
	t.Helper()
	host := fakehost.New(t)
	host.WriteFile("run/conf.d/a.toml", "")
	host.WriteFile("opt/b.toml", "")
	host.CreateSymlink("var/run", "/run")
	host.CreateSymlink("run/conf.d/b.toml", "/opt/b.toml")
	host.CreateSymlink("run/conf.d/dangling.toml", "/etc/passwd")
	host.CreateSymlink("etc/relative", "../var/run/conf.d/b.toml")
	host.CreateSymlink("etc/above-root", "../../../../opt/b.toml")
	return host
}

func TestResolve(t *testing.T) {
	testCases := map[string]struct {
		nodePath       string
		expectedPath   string
		expectedExists bool
	}{
		"regular file":                   {nodePath: "/opt/b.toml", expectedPath: "/opt/b.toml", expectedExists: true},
		"absolute link to a directory":   {nodePath: "/var/run/conf.d", expectedPath: "/run/conf.d", expectedExists: true},
		"chain of links":                 {nodePath: "etc/relative", expectedPath: "/opt/b.toml", expectedExists: true},
		"link above the root":            {nodePath: "/etc/above-root", expectedPath: "/opt/b.toml", expectedExists: true},
		"missing file behind a link":     {nodePath: "/var/run/nri/nri.sock", expectedPath: "/run/nri/nri.sock"},
		"target exists outside the root": {nodePath: "/run/conf.d/dangling.toml", expectedPath: "/etc/passwd"},
	}
	host := newHostWithLinks(t)
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t,
				fixture.CheckValue("Resolve()", hostfs.Resolve(host.Root, tc.nodePath), host.Path(tc.expectedPath)),
				fixture.CheckValue("Canonicalize()", hostfs.Canonicalize(host.Root, tc.nodePath), tc.expectedPath),
				fixture.CheckValue("Exists()", hostfs.Exists(host.Root, tc.nodePath), tc.expectedExists),
			)
		})
	}
}

func TestTrimRoot(t *testing.T) {
	testCases := map[string]struct {
		root     string
		path     string
		expected string
	}{
		"path under the root":          {root: "/host", path: "/host/dev/dri", expected: "/dev/dri"},
		"path of the root":             {root: "/host", path: "/host", expected: "/"},
		"sibling with the same prefix": {root: "/host", path: "/hostname", expected: "/hostname"},
		"relative path":                {root: "/host", path: "../card1", expected: "../card1"},
		"root of the process":          {root: "/", path: "/dev/dri", expected: "/dev/dri"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckValue("TrimRoot()", hostfs.TrimRoot(tc.root, tc.path), tc.expected))
		})
	}
}

func TestGlob(t *testing.T) {
	host := newHostWithLinks(t)
	bothFiles := []string{host.Path("run/conf.d/a.toml"), host.Path("opt/b.toml")}
	testCases := map[string]struct {
		pattern  string
		expected []string
	}{
		"link before the wildcard":   {pattern: "/var/run/conf.d/*.toml", expected: bothFiles},
		"wildcard that matches link": {pattern: "var/*/conf.d/?.toml", expected: bothFiles},
		"no wildcard":                {pattern: "/etc/relative", expected: []string{host.Path("opt/b.toml")}},
		"missing file":               {pattern: "/etc/missing"},
		"malformed pattern":          {pattern: "/etc/["},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.expected, hostfs.Glob(host.Root, tc.pattern)); diff != "" {
				t.Errorf("Unexpected paths (-expected +actual):\n%s", diff)
			}
		})
	}
}
