package harness

import "github.com/berth-sh/berth/pkg/sandbox"

// WithPodGroups makes the API server serve PodGroups.
func WithPodGroups(options *sandbox.Options) {
	WithArgs(sandbox.APIServer, "--feature-gates=GenericWorkload=true", "--runtime-config=scheduling.k8s.io/v1beta1=true")(options)
}
