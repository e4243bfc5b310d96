package attempt

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/worker/engine"
	"github.com/berth-sh/berth/pkg/worker/statedir"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestComputeResult(t *testing.T) {
	requestedAt := time.Now()
	stop := &statedir.Stop{Message: "paused", RequestedAt: requestedAt}
	exitAfterStop := engine.State{HasExited: true, ExitedAt: requestedAt.Add(time.Second)}
	exitBeforeStop := engine.State{HasExited: true, ExitedAt: requestedAt.Add(-time.Second)}
	deadline := &statedir.Stop{Reason: workerjob.StopDeadlineExceeded, Message: "late"}
	testCases := map[string]struct {
		container engine.State
		stop      *statedir.Stop
		bootID    string
		expected  workerjob.Outcome
		message   string
	}{
		"success":                   {engine.State{HasExited: true}, nil, "boot", workerjob.OutcomeSucceeded, "code 0"},
		"code 0 after a stop":       {exitAfterStop, stop, "boot", workerjob.OutcomeInterrupted, "paused"},
		"code 0 before a stop":      {exitBeforeStop, stop, "boot", workerjob.OutcomeSucceeded, "code 0"},
		"code 0 after the deadline": {engine.State{HasExited: true}, deadline, "boot", workerjob.OutcomeInterrupted, "late"},
		"failure":                   {engine.State{HasExited: true, ExitCode: 143}, nil, "boot", workerjob.OutcomeFailed, "code 143"},
		"out of memory":             {engine.State{HasExited: true, ExitCode: 137, IsOOMKilled: true}, nil, "boot", workerjob.OutcomeFailed, "memory limit"},
		"failure during a stop":     {engine.State{HasExited: true, ExitCode: 143}, stop, "boot", workerjob.OutcomeInterrupted, "paused"},
		"code 0 after a reboot":     {engine.State{HasExited: true}, nil, "next boot", workerjob.OutcomeInterrupted, "restarted"},
		"container never started":   {engine.State{}, nil, "boot", workerjob.OutcomeInterrupted, "never started"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			state := State{BootID: "boot", Grant: grant.Record{Grants: []grant.Grant{{Container: "main"}}}, Stop: tc.stop}
			result := state.computeResult(tc.container, tc.bootID)
			RequireNoError(t, CheckValue("outcome", result.Outcome, tc.expected), CheckContains(result.Message, tc.message))
		})
	}
}

func TestFullDiskIsWorkstationFault(t *testing.T) {
	expectedByMessage := map[string]bool{
		"pulling image a: failed to register layer: write /usr/lib/libcuda.so: no space left on device": true,
		"starting the container: crun: write: No space left on device":                                  true,
		"pulling image a: manifest unknown":                                                             false,
	}
	for message, expected := range expectedByMessage {
		RequireNoError(t, CheckValue(message, isWorkstationFault(errors.New(message)), expected))
	}
}

// An upgraded worker must adopt the containers that have this label.
func TestRecordLabelIsStable(t *testing.T) {
	const label = `{"namespace":"lab","job":"train","jobUID":"1-2","attempt":3,` +
		`"grant":{"podUID":"1-2_abc","grants":[{"container":"main","card":"desk-0","vram":1024}],"preemptible":true},` +
		`"milliCPU":500,"memory":2048,"priority":7,"gracePeriodSeconds":60,"createdAt":"2027-01-02T03:04:05Z","bootID":"boot","deviceChecksum":"ff"}`
	record, err := ParseRecord(map[string]string{"sh.berth.attempt": label})
	RequireNoError(t, err)
	labels, err := record.buildLabels("desk")
	RequireNoError(t, err,
		CheckValue("label", labels["sh.berth.attempt"], label),
		CheckValue("worker label", labels["sh.berth.worker"], "desk"),
		CheckValue("container name", record.getContainerName(), "berth_lab_train_abc"))

	_, err = ParseRecord(map[string]string{"sh.berth.attempt": "{}"})
	RequireNoError(t, CheckErrorContains(err, "no grant"))
}
