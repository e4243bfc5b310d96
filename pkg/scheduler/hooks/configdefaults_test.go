package hooks

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"

	"github.com/berth-sh/berth/test/fixture"
)

func TestOverrideConfigDefaultsRunsBeforeUpstreamDefaults(t *testing.T) {
	OverrideConfigDefaults(func(versioned *configv1.KubeSchedulerConfiguration) {
		if versioned.LeaderElection.ResourceName == "" {
			versioned.LeaderElection.ResourceName = "overridden"
		}
	})
	t.Cleanup(func() { OverrideConfigDefaults(func(*configv1.KubeSchedulerConfiguration) {}) })
	path := filepath.Join(t.TempDir(), "config.yaml")
	content := "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}"
	fixture.RequireNoError(t, os.WriteFile(path, []byte("---\n"+content), 0o600))

	cases := map[string]func() (*config.KubeSchedulerConfiguration, error){
		"without a configuration file": latest.Default,
		"with a configuration file": func() (*config.KubeSchedulerConfiguration, error) {
			return options.LoadConfigFromFile(klog.Logger{}, path)
		},
	}
	for name, loadConfig := range cases {
		t.Run(name, func(t *testing.T) {
			actual, err := loadConfig()
			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t,
				fixture.CheckValue("overridden Lease name", actual.LeaderElection.ResourceName, "overridden"),
				fixture.CheckValue("default Lease namespace", actual.LeaderElection.ResourceNamespace, "kube-system"),
			)
		})
	}
}
