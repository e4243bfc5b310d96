package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/pkg/agent/model"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/golden"
)

func TestReleasedStateKeepsEveryField(t *testing.T) {
	for _, nodeName := range []string{"discrete", "jetson"} {
		t.Run(nodeName, func(t *testing.T) {
			stored := golden.ReadFile(t, "agent/"+nodeName+"/state/"+StateFileName)
			var decoded struct {
				Version int         `json:"version"`
				State   storedState `json:"state"`
			}
			RequireNoError(t, json.Unmarshal(stored, &decoded))
			RequireNoError(t, golden.CheckPreserved(stored, decoded))
		})
	}
}

// TestManagersRoundTripReleasedState passes a released state file through all managers, and compares the bytes.
func TestManagersRoundTripReleasedState(t *testing.T) {
	// The Jetson's saved clock limits are kept only during the boot in which they were written.
	const jetsonBootID = "UMOULZANIFWM4L2LKO2BUGDAK3"
	for _, nodeName := range []string{"discrete", "jetson"} {
		t.Run(nodeName, func(t *testing.T) {
			expected := golden.ReadFile(t, "agent/"+nodeName+"/state/"+StateFileName)
			stateDir := t.TempDir()
			path := filepath.Join(stateDir, StateFileName)
			RequireNoError(t, os.WriteFile(path, expected, 0o600))
			nodeAgent := New(t.Context(), Options{Node: "n-0", StateDir: stateDir, BootID: jetsonBootID})

			RequireNoError(t, os.Remove(path), nodeAgent.saveState())

			actual, err := os.ReadFile(path)
			RequireNoError(t, err, CheckValue("the state file", string(actual), string(expected)))
		})
	}
}

func TestStateWriterSkipsUnchangedState(t *testing.T) {
	stateDir := t.TempDir()
	path := filepath.Join(stateDir, StateFileName)
	writer := newStateWriter(stateDir)
	collectState := func() storedState {
		return storedState{Settings: map[string]model.Settings{"card": {Observe: true}}}
	}
	RequireNoError(t, writer.writeIfChanged(collectState), os.Remove(path))

	RequireNoError(t, writer.writeIfChanged(collectState))

	_, err := os.Stat(path)
	RequireNoError(t, CheckValue("whether the file is still absent", os.IsNotExist(err), true))
}
