package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// standbyLockName is the file in the state directory on which a standby holds a shared lock.
	standbyLockName  = "standby.lock"
	lockPollInterval = 50 * time.Millisecond
)

// lockStateDir creates and locks the state directory, so that two agents cannot allocate the cards of one node. Closing
// the returned file releases the lock. If another agent has the lock, the error wraps unix.EWOULDBLOCK.
func lockStateDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("creating the state directory: %w", err)
	}
	dir, err := openAndLock(path, os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("another berth-agent is using %s: %w", path, err)
	}
	return dir, err
}

// waitForStateLock is lockStateDir, except that it waits for another agent to exit.
func waitForStateLock(ctx context.Context, path string) (*os.File, error) {
	var dir *os.File
	err := wait.PollUntilContextCancel(ctx, lockPollInterval, true, func(context.Context) (bool, error) {
		var err error
		dir, err = lockStateDir(path)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	return dir, err
}

// announceStandby makes hasStandby true until the returned file is closed.
func announceStandby(stateDir string) (*os.File, error) {
	return openAndLock(filepath.Join(stateDir, standbyLockName), os.O_RDONLY|os.O_CREATE, unix.LOCK_SH)
}

// hasStandby reports whether another agent is waiting to take over, and keeps containers from starting without a card.
func hasStandby(stateDir string) bool {
	file, err := openAndLock(filepath.Join(stateDir, standbyLockName), os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

func openAndLock(path string, openFlags, lockOperation int) (*os.File, error) {
	file, err := os.OpenFile(path, openFlags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), lockOperation); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return file, nil
}
