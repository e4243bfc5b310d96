package statedir

import (
	"testing"
	"time"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestLockExcludesSecondWorker(t *testing.T) {
	directory := Dir(t.TempDir())
	lock, err := directory.Lock()
	RequireNoError(t, err)

	_, err = directory.Lock()
	RequireNoError(t, CheckErrorContains(err, "another berth-worker"), lock.Close())

	lock, err = directory.Lock()
	RequireNoError(t, err)
	RequireNoError(t, lock.Close())
}

func TestStopIsStoredUntilAttemptIsRemoved(t *testing.T) {
	directory := Dir(t.TempDir())
	expected := Stop{Message: "paused", KillAt: time.Date(2027, time.January, 8, 9, 30, 0, 0, time.UTC)}
	RequireNoError(t, directory.SaveStop("job_a", expected))

	actual, err := directory.LoadStop("job_a")
	RequireNoError(t, err)
	RequireNoError(t, CheckEqual(*actual, expected), directory.RemoveAttempt("job_a"))

	actual, err = directory.LoadStop("job_a")
	RequireNoError(t, err, CheckValue("stop of a removed attempt", actual, nil))
}
