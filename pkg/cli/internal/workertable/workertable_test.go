package workertable

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

func TestFormatStatus(t *testing.T) {
	cards := []view.WorkerCard{{Name: "card"}}
	testCases := map[string]struct {
		worker        view.Worker
		isCardHealthy bool
		expected      string
	}{
		"healthy card":          {worker: view.Worker{IsReady: true, Cards: cards}, isCardHealthy: true, expected: "Ready"},
		"unhealthy card":        {worker: view.Worker{IsReady: true, Cards: cards}, expected: "Unhealthy"},
		"no card":               {worker: view.Worker{IsReady: true}, isCardHealthy: true, expected: "NoCard"},
		"worker that is paused": {worker: view.Worker{Reason: "Paused", Cards: cards}, expected: "Paused"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckEqual(FormatStatus(testCase.worker, testCase.isCardHealthy), testCase.expected))
		})
	}
}

func TestListJobNotes(t *testing.T) {
	testCases := map[string]struct {
		job      view.WorkerJob
		expected string
	}{
		"unknown usage":               {job: view.WorkerJob{Budget: size.Gi}},
		"usage that is only rounded":  {job: view.WorkerJob{Budget: size.Gi - 1, UsedVRAM: new(size.Gi)}},
		"usage above the budget":      {job: view.WorkerJob{Budget: size.Gi, UsedVRAM: new(3 * size.Gi)}, expected: "over budget by 2Gi"},
		"preemptible and terminating": {job: view.WorkerJob{IsPreemptible: true, IsTerminating: true}, expected: "preemptible; terminating"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckEqual(strings.Join(ListJobNotes(testCase.job), "; "), testCase.expected))
		})
	}
}
