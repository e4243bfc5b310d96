package miginstances

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/golden"
)

// TestReleasedJournalKeepsEveryField checks that decoding a journal written by a released agent loses no field.
func TestReleasedJournalKeepsEveryField(t *testing.T) {
	// This is the boot ID in the golden file. With any other ID, openJournal discards the entries.
	const storedBootID = "WDD4CDUMIJWTYTUSMRMYWZMPNB"
	stored := golden.ReadFile(t, "agent/discrete/state/mig-0000_18_00.0.json")
	stateDir := t.TempDir()
	RequireNoError(t, os.WriteFile(filepath.Join(stateDir, "mig-0000:18:00.0.json"), stored, 0o600))

	cardJournal, err := openJournal(stateDir, "0000:18:00.0", storedBootID)

	RequireNoError(t, err)
	RequireNoError(t, golden.CheckPreserved(stored, map[string]any{"version": 1, "state": cardJournal.state}))
}

// TestJournalAppliesOnlyToItsBoot checks that the agent owns a recorded instance only during the boot that recorded it.
// The journal is a literal, because later releases must be able to read this format.
func TestJournalAppliesOnlyToItsBoot(t *testing.T) {
	const journalContent = `{"version": 1, "state": {"boot": "first", "instances": [{
		"at": {"profile": "3g.40gb", "start": 4, "size": 4},
		"id": "MIG-00000000-0000-0000-0000-000000000001", "owned": true, "pod": "a"
	}]}}`
	testCases := map[string]struct {
		bootID         string
		expectedLayout string
	}{
		"same boot: the unclaimed instance is destroyed": {bootID: "first", expectedLayout: ""},
		"later boot: the instance is foreign":            {bootID: "second", expectedLayout: "3g.40gb@4"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := newTestCard(t)
			card.createInstance(newPlacement("3g.40gb", 4, 4))
			card.host.WriteFile("mig-address.json", journalContent)
			card.bootID = testCase.bootID

			card.requireReconciled(testCase.expectedLayout)
		})
	}
}
