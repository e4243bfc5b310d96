// Package hostfs locates the files of a root file system that is mounted at a directory, as the node's is in the agent's
// container. The kernel resolves an absolute symbolic link, such as /var/run or /etc/nvpmodel.conf, from the root of the
// process, so filepath.Join would lead to a file of the agent's image instead.
//
// Paths in /proc and /sys do not need this package, because the links in sysfs are relative.
package hostfs

import (
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Resolve returns the path at which this process can open the file that has the path nodePath under root. Every
// symbolic link is followed as if root were /. The file need not exist.
func Resolve(root, nodePath string) string {
	path, err := securejoin.SecureJoin(filepath.Clean(root), nodePath)
	if err != nil {
		// The path has a link loop or an unreadable directory, which the caller's own system call reports.
		return filepath.Join(root, nodePath)
	}
	return path
}

// Canonicalize returns the absolute path under root, without symbolic links, of the file at nodePath.
func Canonicalize(root, nodePath string) string {
	return TrimRoot(root, Resolve(root, nodePath))
}

// TrimRoot converts a path of this process to an absolute path under root. A path outside root is returned unchanged.
func TrimRoot(root, path string) string {
	relativePath, err := filepath.Rel(root, path)
	if err != nil || !filepath.IsLocal(relativePath) {
		return path
	}
	return filepath.Join("/", relativePath)
}

// Exists reports whether there is a file at nodePath under root.
func Exists(root, nodePath string) bool {
	_, err := os.Stat(Resolve(root, nodePath))
	return err == nil
}

// Glob returns the result of Resolve for each existing file under root that matches pattern, in the lexical order of
// the matching names. A malformed pattern matches no file.
func Glob(root, pattern string) []string {
	nodePaths := []string{"/"}
	for component := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
		var matches []string
		for _, dir := range nodePaths {
			matches = append(matches, matchComponent(root, dir, component)...)
		}
		nodePaths = matches
	}

	var paths []string
	for _, nodePath := range nodePaths {
		if Exists(root, nodePath) {
			paths = append(paths, Resolve(root, nodePath))
		}
	}
	return paths
}

// matchComponent returns the paths under root of the entries of dir that match one component of a pattern.
func matchComponent(root, dir, component string) []string {
	if !strings.ContainsAny(component, `*?[\`) {
		// filepath.Join would apply a ".." before the links in dir have been followed.
		return []string{dir + "/" + component}
	}
	entries, _ := os.ReadDir(Resolve(root, dir))
	var matches []string
	for _, entry := range entries {
		isMatch, _ := filepath.Match(component, entry.Name())
		if isMatch {
			matches = append(matches, dir+"/"+entry.Name())
		}
	}
	return matches
}
