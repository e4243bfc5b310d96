package statefile

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

type testState struct {
	Count int `json:"count"`
}

func TestSaveWritesVersionedEnvelope(t *testing.T) {
	file := File[testState]{Dir: t.TempDir(), Name: "state.json"}

	RequireNoError(t, file.Save(testState{Count: 3}))

	content, err := os.ReadFile(filepath.Join(file.Dir, file.Name))
	RequireNoError(t, err, CheckValue("the content", string(content), `{"version":1,"state":{"count":3}}`))
	loaded, err := file.Load()
	RequireNoError(t, err, CheckValue("the loaded state", loaded, testState{Count: 3}))
}

func TestLoadReturnsZeroValueWithoutFile(t *testing.T) {
	withoutDir := File[testState]{Name: "state.json"}
	RequireNoError(t, withoutDir.Save(testState{Count: 3}))
	files := map[string]File[testState]{
		"no directory": withoutDir,
		"no file":      {Dir: t.TempDir(), Name: "state.json"},
	}
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			loaded, err := file.Load()
			RequireNoError(t, err, CheckValue("the loaded state", loaded, testState{}))
		})
	}
}

func TestLoadRenamesUnreadableFile(t *testing.T) {
	testCases := map[string]struct {
		content       string
		expectedError string
	}{
		"truncated":     {content: `{"version":1,"state":{"cou`, expectedError: "renamed to state.json.unreadable"},
		"later version": {content: `{"version":2,"state":{"count":3}}`, expectedError: "has version 2"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			file := File[testState]{Dir: t.TempDir(), Name: "state.json"}
			path := filepath.Join(file.Dir, file.Name)
			RequireNoError(t, os.WriteFile(path, []byte(testCase.content), 0o600))

			loaded, err := file.Load()

			RequireNoError(t,
				CheckErrorContains(err, testCase.expectedError),
				CheckValue("the loaded state", loaded, testState{}),
			)
			renamed, err := os.ReadFile(path + ".unreadable")
			RequireNoError(t, err, CheckValue("the renamed file", string(renamed), testCase.content))
		})
	}
}
