package cli_test

import (
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cards"
	"github.com/berth-sh/berth/pkg/cli/doctor"
	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/top"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newWorker returns a worker whose Ready condition has reason. It runs the Job default/<name>-job on a card of 24Gi.
func newWorker(name, reason string) *v1alpha1.GPUWorker {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: "detail"}
	if reason == v1alpha1.ReasonAccepting {
		ready.Status = metav1.ConditionTrue
	}
	return &v1alpha1.GPUWorker{Name: name, Status: v1alpha1.GPUWorkerStatus{
		Namespaces: []string{metav1.NamespaceDefault},
		Conditions: []metav1.Condition{ready},
		Cards: []v1alpha1.WorkerCard{{
			Name:        name + "-0",
			Hardware:    v1alpha1.Hardware{Model: "rtx-4090", VRAM: new(resource.MustParse("24Gi"))},
			Labels:      map[string]string{v1alpha1.LabelVendor: "nvidia"},
			Healthy:     true,
			Budgeted:    resource.MustParse("8Gi"),
			Free:        resource.MustParse("13Gi"),
			DesktopUsed: new(resource.MustParse("2Gi")),
		}},
		Jobs: []v1alpha1.WorkerJob{{
			Namespace:   metav1.NamespaceDefault,
			Name:        name + "-job",
			Attempt:     2,
			Cards:       []string{name + "-0"},
			Budget:      resource.MustParse("8Gi"),
			Used:        new(resource.MustParse("5Gi")),
			Preemptible: true,
		}},
	}}
}

func newFailedWorkerJob(t *testing.T, logs string) *batchv1.Job {
	t.Helper()
	job := fixture.NewWorkerJob(fixture.NewPod("failed", "vram=1Gi"))
	job.Spec.BackoffLimit = new(int32(0))
	job.CreationTimestamp = metav1.Unix(60, 0)
	job.OwnerReferences = []metav1.OwnerReference{{Kind: "CronJob", Name: "nightly", Controller: new(true)}}
	job, attempt, err := workerjob.Claim(job, "desk", time.Time{})
	fixture.RequireNoError(t, err)
	job, err = workerjob.Finish(job, attempt, workerjob.Result{Outcome: workerjob.OutcomeFailed, Message: "exit code 3", Logs: []byte(logs)}, time.Time{})
	fixture.RequireNoError(t, err)
	return job
}

func listWorkerObjects(t *testing.T) []runtime.Object {
	t.Helper()
	skippedJob := fixture.NewWorkerJob(fixture.NewPod("skipped", "vram=1Gi"))
	skippedJob.UID = "skipped"
	skippedJob.OwnerReferences = []metav1.OwnerReference{{Kind: "CronJob", Name: "nightly", Controller: new(true)}}
	desk := newWorker("desk", v1alpha1.ReasonAccepting)
	desk.Status.SkippedJobs = []v1alpha1.SkippedJob{{UID: skippedJob.UID, Message: "volume data is not mapped"}}
	gamer := newWorker("gamer", v1alpha1.ReasonPaused)
	gamer.Annotations = map[string]string{v1alpha1.AnnotationCredentialExpiry: "2027-01-05T00:00:00Z"}
	driverless := newWorker("driverless", v1alpha1.ReasonAccepting)
	driverless.Status.Cards = nil
	driverless.Status.Jobs = nil
	return []runtime.Object{
		driverless,
		desk, gamer, newWorker("asleep", v1alpha1.ReasonLeaseExpired), &v1alpha1.GPUWorker{Name: "new"},
		skippedJob,
		fixture.NewWorkerJob(fixture.NewPod("large", "vram=16Gi")),
		fixture.NewWorkerJob(fixture.NewPod("oversized", "vram=30Gi")),
		fixture.NewWorkerJob(fixture.NewPod("whole", "gpu=1")),
		fixture.NewWorkerJob(fixture.NewPod("pinned", "vram=1Gi", fixture.WithHostname("gamer"))),
		newFailedWorkerJob(t, "step 1\n\x1b[2Jout of memory\n"),
	}
}

func TestVerbsShowWorkers(t *testing.T) {
	commands := map[string]clitest.NewCommandFunc{
		"cards": cards.NewCommand, "top": top.NewCommand, "explain": explain.NewCommand, "doctor": doctor.NewCommand,
	}
	testCases := map[string]struct {
		expected   []string
		unexpected string
	}{
		"cards": {
			expected: []string{
				"arc-0",
				"desk Ready rtx-4090 24Gi 2Gi 8Gi 13Gi default/desk-job (8Gi)",
				"gamer Paused rtx-4090 24Gi 2Gi 8Gi 0 default/gamer-job (8Gi)",
				"asleep LeaseExpired rtx-4090 24Gi ? 0 0 desk",
				"new Unreported",
				"driverless NoCard",
			},
			unexpected: "asleep-job",
		},
		"cards desk":                     {expected: []string{"desk Ready"}, unexpected: "arc-0"},
		"cards arc-0":                    {expected: []string{"arc-0"}, unexpected: "desk"},
		"cards -l berth.sh/vendor=intel": {expected: []string{"arc-0"}, unexpected: "desk"},
		"cards -o json desk":             {expected: []string{`"desktopBytes": 2147483648`, `"name": "desk-job"`}, unexpected: "gamer"},
		"top":                            {expected: []string{"desk-job desk desk-0 8Gi 5Gi 2 preemptible", "gamer-job"}, unexpected: "asleep"},
		"top gamer":                      {expected: []string{"gamer-job"}, unexpected: "desk"},
		"cards --no-headers --sort-by=free": {
			expected:   []string{"8Gi/24Gi ? 13Gi worker; Ready arc-0", "gamer-0 gamer rtx-4090", "8Gi/24Gi ? 0 worker; Paused"},
			unexpected: "WORKER",
		},
		"cards --no-headers desk": {expected: []string{"desk-0 desk rtx-4090"}, unexpected: "arc-0"},
		"top --no-headers --sort-by=budget": {
			expected:   []string{"job/desk-job <none> desk-0 8Gi 5Gi ? ? ? ? worker; preemptible", "worker; preemptible tenant"},
			unexpected: "WORKER",
		},
		"explain job/large": {
			expected: []string{"is Queued", "desk has 13Gi free, which is 3Gi less than the budget of 16Gi", "gamer is not Ready (Paused)"},
		},
		"explain job/oversized":   {expected: []string{"desk has 0 healthy cards of the requested size"}},
		"explain job/whole":       {expected: []string{"desk has 0 cards without a Job"}},
		"explain job/pinned":      {expected: []string{"desk does not match the nodeSelector kubernetes.io/hostname=gamer"}},
		"explain job/skipped":     {expected: []string{"desk does not start it: volume data is not mapped"}},
		"explain job/failed":      {expected: []string{"is Failed", "worker=desk attempt=1: exit code 3", "out of memory"}, unexpected: "\x1b"},
		"explain cronjob/nightly": {expected: []string{"Job default/failed is Failed"}},
		"explain":                 {expected: []string{"Found 5 Jobs waiting for a worker"}},
		"cards desk-0":            {expected: []string{"desk Ready"}, unexpected: "gamer"},
		"doctor": {
			expected: []string{
				"Ready, with 1 card and 1 Job", "not Ready (LeaseExpired)", "its token expires on 2027-01-05",
				"not enforced: berth-worker-own-objects", "5 Jobs waiting for a worker",
			},
		},
	}
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	cluster.Add(listWorkerObjects(t)...)
	cluster.EditCard("arc-0-0000-03-00-0", func(card *v1alpha1.GPUCard) {
		container := v1alpha1.ContainerBudget{Name: "main", VRAM: resource.MustParse("1Gi")}
		card.Status.Tenants = []v1alpha1.Tenant{{Namespace: metav1.NamespaceDefault, Name: "tenant", Containers: []v1alpha1.ContainerBudget{container}}}
	})
	for commandLine, testCase := range testCases {
		t.Run(commandLine, func(t *testing.T) {
			args := strings.Fields(commandLine)
			result := clitest.NewFactory(cluster.Clients()).Execute(t, commands[args[0]], args[1:]...)

			output := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
			fixture.RequireNoError(t, fixture.CheckContains(output, testCase.expected...))
			if testCase.unexpected != "" {
				fixture.RequireNoError(t, fixture.CheckNotContains(output, testCase.unexpected))
			}
		})
	}
}

func TestExplainShowsWhyKueueHasNotAdmittedWorkerJob(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	job := fixture.NewWorkerJob(fixture.NewPod("queued", "vram=1Gi"))
	job.UID = "queued"
	job.Spec.Suspend = new(true)
	cluster.Add(job)
	cluster.Kubernetes.Resources = append(cluster.Kubernetes.Resources, &metav1.APIResourceList{
		GroupVersion: kueue.SchemeGroupVersion.String(),
		APIResources: []metav1.APIResource{{Name: "workloads", Kind: "Workload"}},
	})
	fixture.RequireNoError(t, cluster.Kueue.Tracker().Add(&kueue.Workload{
		Namespace:       job.Namespace,
		Name:            "job-queued-1",
		OwnerReferences: []metav1.OwnerReference{{UID: job.UID, Controller: new(true)}},
		Status: kueue.WorkloadStatus{
			Conditions: []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Message: "untolerated taint"}},
		},
	}))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "job/queued")

	fixture.RequireNoError(t, fixture.CheckContains(result.Stdout, "Kueue has not admitted Workload job-queued-1: untolerated taint"))
}
