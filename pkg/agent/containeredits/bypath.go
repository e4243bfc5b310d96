package containeredits

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	// ByPathDir is the directory of Edits.ByPathLinks in a container.
	ByPathDir = "/dev/dri/by-path"
	// byPathSourceRoot is the directory on the node that has one source directory for ByPathDir for each set of cards.
	byPathSourceRoot = "/run/berth/by-path"
)

// CreateByPathSource creates a directory that has exactly the symbolic links in links, which maps a name to its target,
// and returns the directory's path on the node. oneAPI finds cards only through these links, and some programs fail if
// they are device files instead.
func CreateByPathSource(hostRoot string, links map[string]string) (string, error) {
	// fmt prints a map in key order, so containers with the same links share a directory.
	hash := sha256.Sum256(fmt.Append(nil, links))
	dir := filepath.Join(byPathSourceRoot, hex.EncodeToString(hash[:8]))
	resolvedDir := hostfs.Resolve(hostRoot, dir)
	if err := os.MkdirAll(resolvedDir, 0o755); err != nil {
		return "", err
	}
	for name, target := range links {
		err := os.Symlink(target, filepath.Join(resolvedDir, name))
		if err != nil && !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
