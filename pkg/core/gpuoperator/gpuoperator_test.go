package gpuoperator

import "testing"

func TestParseMaintenance(t *testing.T) {
	const exporterLabel = "nvidia.com/gpu.deploy.dcgm-exporter"
	testCases := map[string]struct {
		labels   map[string]string
		expected Maintenance
	}{
		"no labels":            {expected: NoMaintenance},
		"upgrade is queued":    {labels: map[string]string{LabelUpgradeState: "upgrade-required"}, expected: NoMaintenance},
		"waiting for jobs":     {labels: map[string]string{LabelUpgradeState: "wait-for-jobs-required"}, expected: NoMaintenance},
		"new driver is loaded": {labels: map[string]string{LabelUpgradeState: "validation-required"}, expected: NoMaintenance},
		"deleting pods":        {labels: map[string]string{LabelUpgradeState: "pod-deletion-required"}, expected: Draining},
		"draining":             {labels: map[string]string{LabelUpgradeState: "drain-required"}, expected: Draining},
		"upgrade failed":       {labels: map[string]string{LabelUpgradeState: "upgrade-failed"}, expected: UpgradeFailed},
		"upgrade state takes precedence over paused clients": {
			labels:   map[string]string{LabelUpgradeState: "pod-restart-required", exporterLabel: "paused-for-driver-upgrade"},
			expected: RestartingDriverPod,
		},
		"paused custom value": {
			labels:   map[string]string{LabelUpgradeState: "upgrade-done", exporterLabel: "custom_paused-for-driver-upgrade"},
			expected: ClientsPaused,
		},
		"MIG change":      {labels: map[string]string{exporterLabel: "paused-for-mig-change"}, expected: ReconfiguringMIG},
		"unrelated label": {labels: map[string]string{"example.com/state": "paused-for-mig-change"}, expected: NoMaintenance},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := ParseMaintenance(testCase.labels); actual != testCase.expected {
				t.Errorf("ParseMaintenance() = %d, expected %d", actual, testCase.expected)
			}
			if actual := ParseMaintenance(SelectMaintenanceLabels(testCase.labels)); actual != testCase.expected {
				t.Errorf("ParseMaintenance() of the selected labels = %d, expected %d", actual, testCase.expected)
			}
		})
	}
}
