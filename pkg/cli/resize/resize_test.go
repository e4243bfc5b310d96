package resize

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

const mainKey = "resize.berth.sh/main"

// newTenant returns the pod "llm", whose container "main" has a limit of 8Gi and the given grant.
func newTenant(t *testing.T, granted grant.Grant, options ...fixture.PodOption) *corev1.Pod {
	t.Helper()
	pod := fixture.NewPod("llm", "vram=8Gi", options...)
	granted.Container = "main"
	return fixture.BindPod(t, pod, "n-0", grant.Record{PodUID: pod.UID, Grants: []grant.Grant{granted}})
}

func withCondition(reason, message string) fixture.PodOption {
	condition := corev1.PodCondition{Type: v1alpha1.PodConditionResized, Status: corev1.ConditionFalse, Reason: reason, Message: message}
	if reason == v1alpha1.ReasonResized {
		condition.Status = corev1.ConditionTrue
	}
	return func(pod *corev1.Pod) { pod.Status.Conditions = []corev1.PodCondition{condition} }
}

func TestResize(t *testing.T) {
	granted := grant.Grant{VRAM: 8 * size.Gi}
	plain := newTenant(t, granted)
	twoContainers := newTenant(t, granted, fixture.WithSidecar("proxy", "vram=1Gi"))
	cases := map[string]struct {
		pod                *corev1.Pod
		args               []string
		expectedOutput     string
		expectedError      string
		expectedAnnotation string
	}{
		"size": {
			pod:                plain,
			args:               []string{"pod/llm", "4Gi"},
			expectedOutput:     "pod/llm resize of container \"main\" to 4Gi requested\n",
			expectedAnnotation: "4Gi",
		},
		"selected container": {
			pod:                twoContainers,
			args:               []string{"llm", "-c", "main", "4Gi"},
			expectedOutput:     "pod/llm resize of container \"main\" to 4Gi requested\n",
			expectedAnnotation: "4Gi",
		},
		"reset of an invalid annotation": {
			pod:            newTenant(t, granted, fixture.WithAnnotation(mainKey, "4GB")),
			args:           []string{"llm", "-c", "main", "--reset", "--wait"},
			expectedOutput: "pod/llm resize annotation of container \"main\" removed\npod/llm resized\n",
		},
		"reset without an annotation": {
			pod:            plain,
			args:           []string{"llm", "--reset"},
			expectedOutput: "pod/llm has no resize annotation for container \"main\"\n",
		},
		"timeout": {
			pod:                plain,
			args:               []string{"llm", "4Gi", "--wait", "--timeout=1ms"},
			expectedOutput:     "pod/llm resize of container \"main\" to 4Gi requested\n",
			expectedError:      "did not complete within 1ms, and is still requested",
			expectedAnnotation: "4Gi",
		},
		"ambiguous container":  {pod: twoContainers, args: []string{"llm", "1Gi"}, expectedError: "main and proxy"},
		"unknown container":    {pod: plain, args: []string{"llm", "-c", "x", "1Gi"}, expectedError: `no container "x"`},
		"size above the limit": {pod: plain, args: []string{"llm", "9Gi"}, expectedError: "limit of 8Gi"},
		"size without a unit":  {pod: plain, args: []string{"llm", "4"}, expectedError: "such as 4Gi"},
		"no size":              {pod: plain, args: []string{"llm"}, expectedError: "specify a size"},
		"size and reset":       {pod: plain, args: []string{"llm", "4Gi", "--reset"}, expectedError: "cannot be combined"},
		"wait and dry run":     {pod: plain, args: []string{"llm", "4Gi", "--wait", "--dry-run"}, expectedError: "cannot be combined"},
		"timeout without wait": {pod: plain, args: []string{"llm", "4Gi", "--timeout=1s"}, expectedError: "requires --wait"},
		"whole card":           {pod: fixture.NewPod("llm", "gpu=1"), args: []string{"llm", "4Gi"}, expectedError: "has a fixed size"},
		"MIG instance": {
			pod:           newTenant(t, grant.Grant{VRAM: 10 * size.Gi, MIG: v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}}),
			args:          []string{"llm", "4Gi"},
			expectedError: "MIG instance 1g.10gb, which has a fixed size",
		},
		"finished pod": {
			pod:           newTenant(t, granted, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }),
			args:          []string{"llm", "4Gi"},
			expectedError: "has finished",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset(tc.pod)

			result := clitest.NewFactory(&view.Clients{Kubernetes: client}).Execute(t, NewCommand, tc.args...)

			result.RequireError(t, tc.expectedError)
			pod, err := client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), "llm", metav1.GetOptions{})
			fixture.RequireNoError(t, err,
				fixture.CheckValue("output", result.Stdout, tc.expectedOutput),
				fixture.CheckValue("annotation", pod.Annotations[mainKey], tc.expectedAnnotation))
		})
	}
}

func TestDryRunIsSentToTheAPIServer(t *testing.T) {
	client := fake.NewSimpleClientset(newTenant(t, grant.Grant{VRAM: 8 * size.Gi}))

	result := clitest.NewFactory(&view.Clients{Kubernetes: client}).Execute(t, NewCommand, "llm", "4Gi", "--dry-run")

	patch := client.Actions()[1].(clienttesting.PatchActionImpl)
	fixture.RequireNoError(t, result.Err,
		fixture.CheckContains(result.Stdout, "(dry run)"),
		fixture.CheckValue("count of dry-run options", len(patch.PatchOptions.DryRun), 1))
}

func TestClientDryRunOfSelectedPods(t *testing.T) {
	first := newTenant(t, grant.Grant{VRAM: 8 * size.Gi})
	first.Labels = map[string]string{"app": "llm"}
	second := first.DeepCopy()
	second.Name = "second"
	finished := first.DeepCopy()
	finished.Name = "finished"
	finished.Status.Phase = corev1.PodSucceeded
	client := fake.NewSimpleClientset(first, second, finished, fixture.NewPod("unselected", "gpu=1"))

	result := clitest.NewFactory(&view.Clients{Kubernetes: client}).Execute(t, NewCommand, "-l", "app=llm", "4Gi", "--dry-run=client",
		"-o", `jsonpath={range .items[*]}{.metadata.name}={.metadata.annotations.resize\.berth\.sh/main};{end}`)

	fixture.RequireNoError(t, result.Err,
		fixture.CheckEqual(result.Stdout, "llm=4Gi;second=4Gi;"),
		fixture.CheckValue("count of requests", len(client.Actions()), 1))
}

func TestProgressEvaluate(t *testing.T) {
	const earlierMessage = "resizing to 7Gi: the card is too small"
	requested := fixture.WithAnnotation(mainKey, "4Gi")
	earlierCondition := withCondition(v1alpha1.ReasonResizeInfeasible, earlierMessage)
	oldGrant := grant.Grant{VRAM: 2 * size.Gi}
	newGrant := grant.Grant{VRAM: 4 * size.Gi}
	cases := map[string]struct {
		pod              *corev1.Pod
		expectedComplete bool
		expectedReason   string
		expectedError    string
	}{
		"condition of the earlier request": {pod: newTenant(t, oldGrant, requested, earlierCondition)},
		"True for the old grant":           {pod: newTenant(t, oldGrant, requested, withCondition(v1alpha1.ReasonResized, ""))},
		"pending": {
			pod:            newTenant(t, oldGrant, requested, withCondition(v1alpha1.ReasonResizePending, "1Gi short")),
			expectedReason: "1Gi short",
		},
		"granted but not applied": {
			pod:            newTenant(t, newGrant, requested, withCondition(v1alpha1.ReasonResizeInProgress, "not applied")),
			expectedReason: "not applied",
		},
		"applied": {
			pod:              newTenant(t, newGrant, requested, withCondition(v1alpha1.ReasonResized, "")),
			expectedComplete: true,
		},
		"infeasible": {
			pod:           newTenant(t, oldGrant, requested, withCondition(v1alpha1.ReasonResizeInfeasible, "fixed size")),
			expectedError: "is infeasible: fixed size",
		},
		"unscheduled pod":    {pod: fixture.NewPod("llm", "vram=8Gi", requested), expectedReason: "the pod is not scheduled yet"},
		"superseded request": {pod: newTenant(t, oldGrant), expectedError: "another request has changed"},
		"replaced pod": {
			pod:           newTenant(t, newGrant, requested, func(pod *corev1.Pod) { pod.UID = "other" }),
			expectedError: "was replaced",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			oldPod := newTenant(t, oldGrant, fixture.WithAnnotation(mainKey, "7Gi"), earlierCondition)
			resize := newProgress(oldPod, newTenant(t, oldGrant, requested, earlierCondition), "main", false)

			isComplete, reason, err := resize.evaluate(tc.pod)

			clitest.Result{Err: err}.RequireError(t, tc.expectedError)
			fixture.RequireNoError(t,
				fixture.CheckValue("completion", isComplete, tc.expectedComplete),
				fixture.CheckValue("reason", reason, tc.expectedReason))
		})
	}
}
