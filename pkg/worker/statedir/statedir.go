// Package statedir stores what must survive a restart of the worker and is not in a container's labels: whether the
// worker is paused, why it is stopping a container, and the content of emptyDir volumes.
package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/workerjob"
)

const (
	pauseFileName   = "paused"
	attemptsDirName = "attempts"
	stopFileName    = "stop.json"
	emptyDirsName   = "volumes"
)

// Dir is the path of the state directory.
type Dir string

// Stop is the worker's decision to stop a container. The JSON keys must not change.
type Stop struct {
	// Reason is empty unless the Job's own state is the cause.
	Reason workerjob.StopReason `json:"reason,omitempty"`
	// Message states the cause.
	Message string `json:"message"`
	// RequestedAt is the time of the decision.
	RequestedAt time.Time `json:"requestedAt"`
	// KillAt is the end of the grace period.
	KillAt time.Time `json:"killAt"`
}

// Lock creates and locks the directory, so that two processes cannot manage the same containers. Closing the result
// releases the lock.
func (d Dir) Lock() (io.Closer, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	file, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another berth-worker is using %s: %w", d, err), file.Close())
	}
	return file, nil
}

func (d Dir) create() error {
	return os.MkdirAll(filepath.Join(string(d), attemptsDirName), 0o700)
}

// SetPaused records whether the worker is paused.
func (d Dir) SetPaused(isPaused bool) error {
	if err := d.create(); err != nil {
		return err
	}
	path := filepath.Join(string(d), pauseFileName)
	if isPaused {
		return renameio.WriteFile(path, nil, 0o600)
	}
	return os.RemoveAll(path)
}

// IsPaused reports whether the worker is paused.
func (d Dir) IsPaused() bool {
	_, err := os.Stat(filepath.Join(string(d), pauseFileName))
	return err == nil
}

func (d Dir) getAttemptPath(podUID types.UID) string {
	return filepath.Join(string(d), attemptsDirName, filepath.Base(string(podUID)))
}

// CreateEmptyDirs creates a directory that every user may write for each of names, and returns their parent.
func (d Dir) CreateEmptyDirs(podUID types.UID, names []string) (string, error) {
	root := filepath.Join(d.getAttemptPath(podUID), emptyDirsName)
	for _, name := range names {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(path, 0o700), os.Chmod(path, 0o777)); err != nil {
			return "", fmt.Errorf("creating the emptyDir volume %q: %w", name, err)
		}
	}
	return root, nil
}

// SaveStop stores the decision to stop the container of an attempt.
func (d Dir) SaveStop(podUID types.UID, stop Stop) error {
	content, err := json.Marshal(stop)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.getAttemptPath(podUID), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(d.getAttemptPath(podUID), stopFileName), content, 0o600)
}

// LoadStop returns the stored decision to stop the container of an attempt, or nil if there is none.
func (d Dir) LoadStop(podUID types.UID) (*Stop, error) {
	content, err := os.ReadFile(filepath.Join(d.getAttemptPath(podUID), stopFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stop := &Stop{}
	if err := json.Unmarshal(content, stop); err != nil {
		return nil, err
	}
	return stop, nil
}

// RemoveAttempt removes the files of an attempt.
func (d Dir) RemoveAttempt(podUID types.UID) error {
	return os.RemoveAll(d.getAttemptPath(podUID))
}

// ListAttempts returns the pod UIDs of the attempts that have files.
func (d Dir) ListAttempts() ([]types.UID, error) {
	entries, err := os.ReadDir(filepath.Join(string(d), attemptsDirName))
	var podUIDs []types.UID
	for _, entry := range entries {
		podUIDs = append(podUIDs, types.UID(entry.Name()))
	}
	return podUIDs, err
}
