package budgetfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// NodeDir is the directory on the node that has the files of all containers. A reboot empties it.
const NodeDir = "/run/berth/budgets"

// Key identifies a container across its restarts.
type Key struct {
	PodUID    types.UID
	Container string
}

// NodePath returns the directory on the node that is mounted at the container's ContainerDir.
func (k Key) NodePath() string {
	return filepath.Join(NodeDir, string(k.PodUID), k.Container)
}

// validate rejects a key whose fields are not single path elements.
func (k Key) validate() error {
	for _, element := range []string{string(k.PodUID), k.Container} {
		if !filepath.IsLocal(element) || element == "." || strings.ContainsRune(element, filepath.Separator) {
			return fmt.Errorf("%.100q is not a valid directory name", element)
		}
	}
	return nil
}

// Store reads and writes the files. It is safe for concurrent use.
type Store struct {
	hostRoot string

	mu sync.Mutex
	// contents has the files that have been read or written.
	contents map[Key]Content
}

// NewStore returns a Store for the node whose root file system is mounted at hostRoot. If hostRoot is empty, the Store
// keeps the contents only in memory.
func NewStore(hostRoot string) *Store {
	return &Store{hostRoot: hostRoot, contents: map[Key]Content{}}
}

// PrepareMount reports whether the file of a container exists on the node. It first restores a file that has been deleted,
// because the runtime cannot create a container with a mount whose source is missing.
func (s *Store) PrepareMount(key Key) (exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content := s.findLocked(key)
	if s.hostRoot == "" || len(content.Cards) == 0 {
		return false
	}
	_, err := os.Stat(filepath.Join(s.hostRoot, key.NodePath(), FileName))
	if err != nil {
		err = s.writeFile(key, content)
	}
	return err == nil
}

// Find returns the content of a container's file, which may be from an earlier run of the agent. It returns the zero
// value if the file does not exist or cannot be read.
func (s *Store) Find(key Key) Content {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findLocked(key)
}

// SetCard updates the revision and one card in a container's file, unless the file already has those values.
func (s *Store) SetCard(key Key, revision int64, card Card) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.findLocked(key)
	if current.Revision == revision && current.FindCard(card.Name) == card {
		return nil
	}
	desired := current.withCard(revision, card)
	if err := s.writeFile(key, desired); err != nil {
		return fmt.Errorf("writing the budget file of container %q: %w", key.Container, err)
	}
	s.contents[key] = desired
	return nil
}

// RemoveOtherPods removes the files of all pods except those that listPodUIDs returns. It calls listPodUIDs after it has
// listed the files, so that the file of a pod that has just been admitted is kept.
func (s *Store) RemoveOtherPods(listPodUIDs func() sets.Set[types.UID]) error {
	podDirs, err := s.listPodDirs()
	if err != nil {
		return err
	}
	podUIDs := listPodUIDs()

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.contents, func(key Key, _ Content) bool { return !podUIDs.Has(key.PodUID) })
	var errs []error
	for _, podDir := range podDirs {
		if !podUIDs.Has(types.UID(podDir.Name())) {
			errs = append(errs, os.RemoveAll(filepath.Join(s.hostRoot, NodeDir, podDir.Name())))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) listPodDirs() ([]os.DirEntry, error) {
	if s.hostRoot == "" {
		return nil, nil
	}
	podDirs, err := os.ReadDir(filepath.Join(s.hostRoot, NodeDir))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("listing the budget files: %w", err)
	}
	return podDirs, nil
}

func (s *Store) findLocked(key Key) Content {
	content, exists := s.contents[key]
	if exists || s.hostRoot == "" || key.validate() != nil {
		return content
	}
	encoded, err := os.ReadFile(filepath.Join(s.hostRoot, key.NodePath(), FileName))
	if err != nil {
		return Content{}
	}
	if err := json.Unmarshal(encoded, &content); err != nil {
		return Content{}
	}
	s.contents[key] = content
	return content
}

// writeFile replaces a container's file atomically. The file does not outlive a reboot, so it is not synced to disk.
func (s *Store) writeFile(key Key, content Content) error {
	if s.hostRoot == "" {
		return nil
	}
	if err := key.validate(); err != nil {
		return err
	}
	encoded, err := json.MarshalIndent(content, "", "  ")
	if err != nil {
		return err
	}
	dir := filepath.Join(s.hostRoot, key.NodePath())
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The temporary file is outside the mounted directory, so that a container never sees partial content.
	temporaryPath := dir + ".tmp"
	if err := os.WriteFile(temporaryPath, append(encoded, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(temporaryPath, filepath.Join(dir, FileName))
}
