//go:build node

package worker

import "testing"

// oneNodeFleet gives the sandbox the node that it requires. No Job runs there.
const oneNodeFleet = `
nodes:
- name: node
  cards: [{model: arc-b580}]
`

// TestWorker runs its subtests in one cluster and one Podman. Each has its own namespace and worker.
func TestWorker(t *testing.T) {
	shared := startEnvironment(t, oneNodeFleet)
	for name, run := range map[string]func(*testing.T, *environment){
		"ContainerSeesOnlyItsCard":     testContainerSeesOnlyItsCard,
		"LimitsAndIsolation":           testLimitsAndIsolation,
		"Environment":                  testEnvironment,
		"UnsupportedFields":            testUnsupportedFields,
		"UnlistedNamespace":            testUnlistedNamespace,
		"Watchdog":                     testWatchdog,
		"Failures":                     testFailures,
		"SuspensionDeadlineDeletion":   testSuspensionDeadlineAndDeletion,
		"FitAndPriority":               testFitAndPriority,
		"CheckpointYieldsToDesktop":    testCheckpointExampleYieldsToDesktop,
		"PauseAndResume":               testPauseAndResume,
		"ExitCodeZeroAfterSIGTERM":     testExitCodeZeroAfterSIGTERM,
		"PauseDuringPull":              testPauseDuringPull,
		"Hours":                        testHours,
		"RestartAdoptsContainers":      testRestartAdoptsContainers,
		"RestartDuringGracePeriod":     testRestartDuringGracePeriod,
		"NamespaceDeletion":            testNamespaceDeletion,
		"MissingDirectory":             testMissingDirectory,
		"RevokedNamespace":             testRevokedNamespaceRequeuesJob,
		"Reboot":                       testReboot,
		"EngineUnavailable":            testEngineUnavailable,
		"SleepFencesStaleAttempt":      testSleepFencesStaleAttempt,
		"NetworkCutFencesStaleAttempt": testNetworkCutFencesStaleAttempt,
		"ExactlyOnce":                  testExactlyOnce,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, shared)
		})
	}
}
