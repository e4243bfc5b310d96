// Package statefile stores a value as a versioned JSON file, so that the value survives agent restarts and reboots.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// formatVersion is the version of the envelope and of every file's content. Each release must be able to read all
// earlier versions.
const formatVersion = 1

var errDecoding = errors.New("decoding")

// File stores one value of type T.
type File[T any] struct {
	// Dir is the directory of the file. If it is empty, as in the sandbox, nothing is stored.
	Dir  string
	Name string
}

type envelope[T any] struct {
	Version int `json:"version"`
	State   T   `json:"state"`
}

// Read returns the stored value, or the zero value if the file does not exist. It never modifies the file.
func (f File[T]) Read() (T, error) {
	var zero T
	if f.Dir == "" {
		return zero, nil
	}
	path := filepath.Join(f.Dir, f.Name)
	content, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return zero, nil
	}
	if err != nil {
		return zero, fmt.Errorf("reading the state file: %w", err)
	}
	state, err := decode[T](content)
	if err != nil {
		return zero, fmt.Errorf("%w %s: %w", errDecoding, path, err)
	}
	return state, nil
}

// Load is Read, except that it renames a file that cannot be decoded with the suffix ".unreadable". It then returns the
// zero value and an error, so that the caller can continue.
func (f File[T]) Load() (T, error) {
	state, err := f.Read()
	if errors.Is(err, errDecoding) {
		path := filepath.Join(f.Dir, f.Name)
		renameErr := os.Rename(path, path+".unreadable")
		return state, errors.Join(fmt.Errorf("%w; the file is renamed to %s.unreadable", err, f.Name), renameErr)
	}
	return state, err
}

func decode[T any](content []byte) (T, error) {
	var stored envelope[T]
	if err := json.Unmarshal(content, &stored); err != nil {
		return stored.State, err
	}
	if stored.Version != formatVersion {
		return stored.State, fmt.Errorf("the file has version %d, and this agent reads version %d", stored.Version, formatVersion)
	}
	return stored.State, nil
}

// Save replaces the stored value atomically.
func (f File[T]) Save(state T) error {
	if f.Dir == "" {
		return nil
	}
	content, err := json.Marshal(envelope[T]{Version: formatVersion, State: state})
	if err != nil {
		return fmt.Errorf("encoding %s: %w", f.Name, err)
	}
	if err := renameio.WriteFile(filepath.Join(f.Dir, f.Name), content, 0o600, renameio.WithTempDir(f.Dir)); err != nil {
		return fmt.Errorf("writing %s: %w", f.Name, err)
	}
	return nil
}
