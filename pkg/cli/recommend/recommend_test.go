package recommend_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/recommend"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newWorkingSet returns the WorkingSet of the container "main" of a workload in the default namespace.
func newWorkingSet(workload v1alpha1.WorkloadReference, recommended size.Bytes) *v1alpha1.WorkingSet {
	set := &v1alpha1.WorkingSet{
		Namespace: metav1.NamespaceDefault,
		Name:      objectname.ForWorkingSet(workload.Kind, workload.Name, "main"),
		Spec:      v1alpha1.WorkingSetSpec{Workload: workload, Container: "main"},
	}
	if recommended > 0 {
		set.Status.Recommended = new(recommended.Quantity())
	}
	return set
}

func runRecommend(t *testing.T, objects ...runtime.Object) clitest.Result {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: n}]")
	cluster.Add(objects...)
	result := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand)
	fixture.RequireNoError(t, result.Err)
	return result
}

func newWholeCardGrants(count int) []grant.Grant {
	return slices.Repeat([]grant.Grant{{Container: "main", Card: "card", VRAM: 80 * size.Gi, Exclusive: true}}, count)
}

func TestRecommendationFollowsGrantsAndCardCount(t *testing.T) {
	testCases := map[string]struct {
		limits           string
		grants           []grant.Grant
		recommended      size.Bytes
		expectedPhrase   string
		unexpectedPhrase string
	}{
		"eight whole cards": {
			limits:           "gpu=8",
			grants:           newWholeCardGrants(8),
			recommended:      448 * size.Gi,
			expectedPhrase:   "berth.sh/vram: 448Gi with berth.sh/cards: 8,",
			unexpectedPhrase: "patch",
		},
		"nearly idle whole cards": {
			limits:           "gpu=8",
			grants:           newWholeCardGrants(8),
			recommended:      8 * size.Gi,
			expectedPhrase:   "632Gi can be reclaimed",
			unexpectedPhrase: "patch",
		},
		"whole cards without a recommendation": {
			limits:           "gpu=2",
			grants:           newWholeCardGrants(2),
			expectedPhrase:   "the replicas are granted 160Gi in whole cards",
			unexpectedPhrase: "To apply",
		},
		"full whole card": {
			limits:           "gpu=1",
			grants:           newWholeCardGrants(1),
			recommended:      84 * size.Gi,
			expectedPhrase:   "84Gi",
			unexpectedPhrase: "To apply",
		},
		"device plugin": {
			limits:           "nvidia.com/gpu=4",
			recommended:      40 * size.Gi,
			expectedPhrase:   "with berth.sh/cards: 4,",
			unexpectedPhrase: "reclaimed",
		},
		"granted its limit": {
			limits:           "vram=10Gi",
			grants:           []grant.Grant{{Container: "main", Card: "card", VRAM: 10 * size.Gi}},
			recommended:      4 * size.Gi,
			expectedPhrase:   "6Gi can be reclaimed",
			unexpectedPhrase: "berth.sh/cards",
		},
		"already right-sized": {
			limits:           "vram=10Gi",
			grants:           []grant.Grant{{Container: "main", Card: "card", VRAM: 4 * size.Gi}},
			recommended:      4 * size.Gi,
			expectedPhrase:   "4Gi <none>",
			unexpectedPhrase: "reclaimed",
		},
		"right-sized on MIG": {
			limits: "vram=40Gi",
			grants: []grant.Grant{
				{Container: "main", Card: "card", VRAM: 9984 * size.Mi, MIG: v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}},
			},
			recommended:      4 * size.Gi,
			expectedPhrase:   "4Gi <none>",
			unexpectedPhrase: "reclaimed",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("llm-0", testCase.limits)
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", Controller: new(true)}}
			if testCase.grants != nil {
				fixture.BindPod(t, pod, "n-0", grant.Record{PodUID: pod.UID, Grants: testCase.grants})
			}
			set := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "llm"}, testCase.recommended)
			if limit, ok := pod.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceVRAM]; ok {
				set.Status.Limit = &limit
			}

			output := clitest.CollapseWhitespace(runRecommend(t, set, pod).Stdout)

			fixture.RequireNoError(t, fixture.CheckContains(output, testCase.expectedPhrase))
			if strings.Contains(output, testCase.unexpectedPhrase) {
				t.Errorf("the output contains %q:\n%s", testCase.unexpectedPhrase, output)
			}
		})
	}
}

func TestRecommendPrintsLimitChange(t *testing.T) {
	const containers = `[{"name":"main","resources":{"limits":{"berth.sh/vram":"4Gi"},"requests":{"berth.sh/vram":null}}}]`
	testCases := map[string]struct {
		workload        v1alpha1.WorkloadReference
		isInitContainer bool
		expectedLine    string
	}{
		"Deployment": {
			workload:     v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "llm"},
			expectedLine: `kubectl -n default patch deployment/llm -p '{"spec":{"template":{"spec":{"containers":` + containers + `}}}}'`,
		},
		"init container of a CronJob": {
			workload:        v1alpha1.WorkloadReference{APIVersion: "batch/v1", Kind: "CronJob", Name: "nightly"},
			isInitContainer: true,
			expectedLine: `kubectl -n default patch cronjob/nightly -p ` +
				`'{"spec":{"jobTemplate":{"spec":{"template":{"spec":{"initContainers":` + containers + `}}}}}}'`,
		},
		"kind without a mutable pod template": {
			workload:     v1alpha1.WorkloadReference{APIVersion: "batch/v1", Kind: "Job", Name: "train"},
			expectedLine: `# In the manifest of job/train, give container "main" the limit berth.sh/vram: 4Gi`,
		},
		"name that would need quoting": {
			workload:     v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "a;b\nc"},
			expectedLine: `# In the manifest of deployment/a;b c, give container "main" the limit berth.sh/vram: 4Gi`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			set := newWorkingSet(testCase.workload, 4*size.Gi)
			set.Spec.Init = testCase.isInitContainer
			set.Status.Limit = new(resource.MustParse("10Gi"))

			lines := clitest.SplitLines(runRecommend(t, set).Stdout)

			fixture.RequireNoError(t, fixture.CheckEqual(lines[len(lines)-1], testCase.expectedLine))
		})
	}
}

func TestRecommendShowsMinimumAndLimit(t *testing.T) {
	const patch = `{"limits":{"berth.sh/vram":"10Gi","berth.sh/vram-min":"512Mi"},` +
		`"requests":{"berth.sh/vram":null,"berth.sh/vram-min":null}}`
	testCases := map[string]struct {
		// declaredMinimum is 0 for a fixed container.
		declaredMinimum size.Bytes
		expectedPhrases []string
		expectsPatch    bool
	}{
		"fixed container that is usually idle": {
			expectedPhrases: []string{" 10Gi <none> 512Mi-10Gi 9.5Gi ", "usually needs at most 512Mi"},
			expectsPatch:    true,
		},
		"minimum is too high": {
			declaredMinimum: 2 * size.Gi,
			expectedPhrases: []string{" 2Gi-10Gi <none> 512Mi-10Gi 1.5Gi "},
			expectsPatch:    true,
		},
		"both limits are right": {
			declaredMinimum: 512 * size.Mi,
			expectedPhrases: []string{" 512Mi-10Gi <none> 512Mi-10Gi <none> "},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("llm-0", "vram=10Gi")
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", Controller: new(true)}}
			set := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "llm"}, 10*size.Gi)
			set.Status.Limit = new(resource.MustParse("10Gi"))
			set.Status.RecommendedMin = new(resource.MustParse("512Mi"))
			granted := grant.Grant{Container: "main", Card: "card", VRAM: 10 * size.Gi}
			if testCase.declaredMinimum > 0 {
				set.Status.Min = new(testCase.declaredMinimum.Quantity())
				granted.VRAM = testCase.declaredMinimum
				granted.BurstLimit = 10 * size.Gi
			}
			fixture.BindPod(t, pod, "n-0", grant.Record{PodUID: pod.UID, Grants: []grant.Grant{granted}})

			output := clitest.CollapseWhitespace(runRecommend(t, set, pod).Stdout)

			fixture.RequireNoError(t,
				fixture.CheckContains(output, testCase.expectedPhrases...),
				fixture.CheckValue("presence of the patch", strings.Contains(output, patch), testCase.expectsPatch))
		})
	}
}

func TestRecommendListsManualJobUnderItsOwnName(t *testing.T) {
	scheduledSet := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "batch/v1", Kind: "CronJob", Name: "night"}, 4*size.Gi)
	scheduledSet.Status.Limit = new(resource.MustParse("10Gi"))
	manualSet := scheduledSet.DeepCopy()
	manualSet.Name = objectname.ForWorkingSet("Job", "night-1", "main")
	testCases := map[string]struct {
		args []string
		// expectedCronJobCount is the number of rows, and also of patches, for the CronJob.
		expectedCronJobCount int
	}{
		"all workloads":       {expectedCronJobCount: 1},
		"name of the CronJob": {args: []string{"cronjob/night"}, expectedCronJobCount: 1},
		"name of the Job":     {args: []string{"job/night-1"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: n}]")
			cluster.Add(scheduledSet.DeepCopy(), manualSet.DeepCopy())

			result := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand, testCase.args...)

			output := clitest.CollapseWhitespace(result.Stdout)
			fixture.RequireNoError(t, result.Err,
				fixture.CheckContains(output, " job/night-1 main "),
				fixture.CheckNotContains(output, "patch job/night-1"),
				fixture.CheckValue("row count of the CronJob", strings.Count(output, "cronjob/night main "), testCase.expectedCronJobCount),
				fixture.CheckValue("patch count of the CronJob", strings.Count(output, "patch cronjob/night "), testCase.expectedCronJobCount))
		})
	}
}

func TestRecommendWithoutWorkingSets(t *testing.T) {
	result := runRecommend(t)

	fixture.RequireNoError(t,
		fixture.CheckEqual(result.Stdout, ""),
		fixture.CheckEqual(result.Stderr, "No WorkingSets in namespace default.\n"))
}

func TestEqualNotesAreWrittenOnce(t *testing.T) {
	const message = "no usage is known"
	cluster := fakecluster.New(t, "nodes: [{name: n}]")
	for _, name := range []string{"chat", "embed"} {
		set := newWorkingSet(v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: name}, 0)
		set.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAdvised, Reason: v1alpha1.ReasonNeverUnderLoad, Message: message}}
		cluster.Add(set)
	}

	result := clitest.NewFactory(cluster.Clients()).Execute(t, recommend.NewCommand, "-A")

	fixture.RequireNoError(t, result.Err,
		fixture.CheckContains(result.Stdout, "\ndefault/deployment/chat (main) and default/deployment/embed (main): "+message+".\n"),
		fixture.CheckValue("the number of notes", strings.Count(result.Stdout, message), 1))
}
