package librarycap

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The paths in a container, besides model.LibraryCapPath.
const (
	// preloadPath is used instead of LD_PRELOAD, which a login shell drops and a container may set itself. Programs that
	// are linked to musl ignore the file, but would fail on the variable.
	preloadPath = "/etc/ld.so.preload"
	// overridePath has variables that HAMi-core sets in every process, including one that inherits no environment.
	overridePath = "/overrideEnv"
	// lockDir is where HAMi-core expects to create its lock.
	lockDir = "/tmp/vgpulock"
	// cachePath is the file in which a container's processes share their limit and usage. The first process stores the
	// limit, so the file must be private to the container and must not survive a restart.
	cachePath = lockDir + "/usage.cache"
)

// filesDir is the directory on the node that has the sources of preloadPath and overridePath.
const filesDir = "/run/berth/hami-core"

// PrepareInjection returns what caps a container that has grants. The result is nil unless the library is active on
// the card of every grant, because HAMi-core would also limit the container's other cards.
func (m *Manager) PrepareInjection(grants []grant.Grant) (*model.LibraryInjection, error) {
	var libraryPath string
	var limit size.Bytes
	for _, containerGrant := range grants {
		status := m.findStatus(containerGrant.Card)
		if !status.IsActive() {
			return nil, nil
		}
		libraryPath = status.Path
		// The library's limit cannot change, so the watchdog enforces a burstable container's current cap.
		limit = max(limit, containerGrant.VRAM, containerGrant.BurstLimit)
	}
	if libraryPath == "" {
		return nil, nil
	}

	env := buildEnv(limit, len(grants))
	preloadSource, err := m.writeSharedFile(model.LibraryCapPath + "\n")
	if err != nil {
		return nil, err
	}
	overrideSource, err := m.writeSharedFile(formatOverrideFile(env))
	if err != nil {
		return nil, err
	}
	return &model.LibraryInjection{
		Limit: limit,
		Env:   env,
		ReadOnlyMounts: map[string]string{
			model.LibraryCapPath: libraryPath,
			preloadPath:          preloadSource,
			overridePath:         overrideSource,
		},
		ScratchDir: lockDir,
	}, nil
}

// buildEnv returns the variables that limit each of cardCount cards to limit. It sets the variable of each index,
// because HAMi-core prefers that one to the variable without an index, which the image may have set.
func buildEnv(limit size.Bytes, cardCount int) map[string]string {
	env := map[string]string{"CUDA_DEVICE_MEMORY_SHARED_CACHE": cachePath}
	for index := range cardCount {
		// A limit of 0 would mean no limit.
		env[fmt.Sprint("CUDA_DEVICE_MEMORY_LIMIT_", index)] = fmt.Sprintf("%dm", max(1, int64(limit/size.Mi)))
	}
	return env
}

func formatOverrideFile(env map[string]string) string {
	var content strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		content.WriteString(name + "=" + env[name] + "\n")
	}
	return content.String()
}

// writeSharedFile returns the path on the node of a file that has content. Containers share the file, so it is written
// only once.
func (m *Manager) writeSharedFile(content string) (string, error) {
	hash := sha256.Sum256([]byte(content))
	path := filepath.Join(filesDir, hex.EncodeToString(hash[:8]))
	fullPath := filepath.Join(m.opts.HostRoot, path)
	if _, err := os.Stat(fullPath); err == nil {
		return path, nil
	}
	dir := filepath.Dir(fullPath)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", fmt.Errorf("creating the directory for HAMi-core's files: %w", err)
	}
	err := renameio.WriteFile(fullPath, []byte(content), 0o644, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o644))
	if err != nil {
		return "", fmt.Errorf("writing a file for HAMi-core: %w", err)
	}
	return path, nil
}
