package placeholderpod_test

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/berth-sh/berth/pkg/core/placeholderpod"
)

func TestNewSpecPassesRestrictedPodSecurityLevel(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatalf("creating the Pod Security evaluator: %v", err)
	}
	pod := corev1.Pod{Spec: placeholderpod.NewSpec()}
	level := api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
		t.Errorf("the restricted level rejects the spec: %s", result.ForbiddenDetail())
	}
}

func TestNewSpecHasImageThatAdmissionPolicyAllows(t *testing.T) {
	const path = "../../../manifests/chart/templates/admission-controller.yaml"
	template, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	image := placeholderpod.NewSpec().Containers[0].Image
	if !strings.Contains(string(template), "container.image == '"+image+"'") {
		t.Errorf("the policy berth-node-requests in %s does not allow the image %q", path, image)
	}
}
