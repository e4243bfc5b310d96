package usage_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/usage"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	sharedCard     = "arc-0-0000-03-00-0"
	wholeCard      = "arc-1-0000-03-00-0"
	unmeasuredCard = "arc-2-0000-03-00-0"

	usageHeader = "PODS CARDS GRANTED USED IDLE IDLE-FOR WASTED RECLAIMABLE"
)

type testCase struct {
	namespace      string
	args           []string
	expectedLines  []string
	expectedStderr string
	expectedError  string
}

func runTestCases(t *testing.T, newCluster func(*testing.T, time.Time) *fakecluster.Cluster, testCases map[string]testCase) {
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			f := clitest.NewFactory(newCluster(t, clitest.NewFactory(nil).FakeClock.Now()).Clients())
			f.ExplicitNamespace = testCase.namespace

			result := f.Execute(t, usage.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" && testCase.expectedError == "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckContains(result.Stderr, testCase.expectedStderr))
		})
	}
}

func withTeamLabel(team string) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{"team": team} }
}

// newCurrentCluster returns four cards of 12Gi. Namespace default has a busy pod and an unmeasured one, and namespace
// research has an idle pod with a whole card.
func newCurrentCluster(t *testing.T, now time.Time) *fakecluster.Cluster {
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 4, cards: [{model: arc-b580, vram: 12Gi}]}]")
	cluster.AddTenant(fixture.NewPod("llm", "vram=6Gi", withTeamLabel("007")), sharedCard, 6*size.Gi)
	cluster.AddTenant(fixture.NewPod("new", "vram=3Gi"), unmeasuredCard, 3*size.Gi)
	cluster.AddTenant(fixture.NewPod("done", "vram=1Gi", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }), sharedCard, size.Gi)
	notebook := fixture.NewPod("notebook", "gpu=1", fixture.WithNamespace("research"), withTeamLabel("someone-else"))
	wholeGrant := grant.Grant{Container: "main", Card: wholeCard, VRAM: 12 * size.Gi, Exclusive: true}
	cluster.Add(
		fixture.BindPod(t, notebook, "arc-1", grant.Record{PodUID: notebook.UID, Grants: []grant.Grant{wholeGrant}}),
		&corev1.Namespace{Name: "default"},
		&corev1.Namespace{Name: "research", Labels: map[string]string{"team": "science"}},
		&v1alpha1.WorkingSet{Namespace: "default", Name: "pod.llm.main", Status: v1alpha1.WorkingSetStatus{Recommended: new(resource.MustParse("5Gi"))}},
	)
	cluster.EditCard(sharedCard, func(card *v1alpha1.GPUCard) {
		card.Status.Usage = &v1alpha1.Usage{Containers: []v1alpha1.ContainerUsage{{PodUID: "llm", Container: "main", VRAM: resource.MustParse("4Gi")}}}
	})
	cluster.EditCard(wholeCard, func(card *v1alpha1.GPUCard) {
		card.Status.Usage = &v1alpha1.Usage{Idle: []v1alpha1.IdleContainer{
			{PodUID: "notebook", Container: "main", Since: metav1.NewTime(now.Add(-9 * time.Hour))},
		}}
	})
	return cluster
}

func TestCurrentUsage(t *testing.T) {
	runTestCases(t, newCurrentCluster, map[string]testCase{
		"all namespaces, sorted by waste": {
			expectedLines: []string{
				"NAMESPACE " + usageHeader,
				"research 1 1.00 12Gi 0 12Gi 9h 12Gi ?",
				"default 2 0.75 9Gi 4Gi 0 <none> 2Gi 1Gi",
				"TOTAL 3 1.75 21Gi 4Gi 12Gi 9h 14Gi 1Gi",
				"",
				"21Gi of 48Gi is granted. Cards with no tenant: 1 of 4.",
				"Granted but idle: 1 of 1 whole card.",
				"3Gi is granted on cards with no current measurement, and is not in USED, IDLE or WASTED.",
			},
		},
		"one namespace by workload": {
			namespace:     "default",
			args:          []string{"--no-headers"},
			expectedLines: []string{"pod/llm 1 0.50 6Gi 4Gi 0 <none> 2Gi 1Gi", "pod/new 1 0.25 3Gi ? ? ? ? ?"},
		},
		"by model": {
			args:          []string{"--by=model", "--no-headers", "-o", "wide"},
			expectedLines: []string{"arc-b580 3 1.75 21Gi 4Gi 12Gi 9h 14Gi 1Gi 3Gi 1/1 0/0"},
		},
		"by label as CSV, where the namespace's label takes precedence": {
			args: []string{"--by", "label=team", "-o", "csv"},
			expectedLines: []string{
				"team,pods,granted_cards,granted_bytes,used_bytes,idle_bytes,idle_seconds,wasted_bytes,reclaimable_bytes," +
					"unmeasured_bytes,whole_cards,idle_whole_cards,mig_instances,idle_mig_instances",
				"science,1,1,12884901888,0,12884901888,32400,12884901888,,0,1,1,0,0",
				"'007,1,0.5,6442450944,4294967296,0,0,2147483648,1073741824,0,0,0,0,0",
				",1,0.25,3221225472,,,,,,3221225472,0,0,0,0",
			},
		},
		"selector":               {args: []string{"-l", "team=science", "-o", "name"}, expectedLines: []string{"namespace/research"}},
		"sorted by used VRAM":    {args: []string{"--sort-by=used", "-o", "name"}, expectedLines: []string{"namespace/default", "namespace/research"}},
		"JSON has kind":          {args: []string{"-o", "jsonpath={.kind} {.total.wastedBytes}"}, expectedLines: []string{"UsageReport 15032385536"}},
		"namespace without pods": {namespace: "empty", expectedStderr: "No pods with grants in namespace empty."},
		"unknown grouping":       {args: []string{"--by=team"}, expectedError: `"team" is not one of namespace, workload, model and label=KEY`},
		"label without a key":    {args: []string{"--by=label="}, expectedError: `"" is not a label key`},
	})
}

func TestCurrentUsageWithoutAccessToCards(t *testing.T) {
	newCluster := func(t *testing.T, now time.Time) *fakecluster.Cluster {
		cluster := newCurrentCluster(t, now)
		tenants := []v1alpha1.TenantUsage{accounting.ExtractTenantUsage(cluster.GetCard(sharedCard), "llm")}
		cluster.Add(&v1alpha1.NamespaceUsage{Namespace: "default", Name: "current-0", Tenants: tenants})
		cluster.Forbid("gpucards")
		return cluster
	}
	runTestCases(t, newCluster, map[string]testCase{
		"current namespace": {
			args:           []string{"--no-headers"},
			expectedLines:  []string{"pod/llm 1 0.50 6Gi 4Gi 0 <none> 2Gi 1Gi", "pod/new 1 ? 3Gi ? ? ? ? ?"},
			expectedStderr: "showing only namespace default",
		},
		"all namespaces": {args: []string{"-A"}, expectedError: "you need the ClusterRole berth-viewer"},
	})
}

func newEntry(namespace, workload, model string, gibHours int64, labels map[string]string) v1alpha1.UsageEntry {
	granted := gibHours * 1024 * 3600
	return v1alpha1.UsageEntry{
		Namespace: namespace, Workload: workload, Model: model, Labels: labels,
		GrantedMiBSeconds: granted, CardMilliseconds: gibHours * 360_000,
		MeasuredMiBSeconds: granted, UsedMiBSeconds: granted / 2, WastedMiBSeconds: granted / 2,
	}
}

// newHistoryCluster has records for 2026-12-30, which has a gap of two hours, 2026-12-31 and 2027-01-01.
func newHistoryCluster(t *testing.T, now time.Time) *fakecluster.Cluster {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	today := accounting.TruncateToDay(now)
	addDay := func(start, end time.Time, labelKeys []string, entries ...v1alpha1.UsageEntry) {
		head := accounting.NewRecord(start, accounting.HeadShard)
		head.Day.LabelKeys = labelKeys
		accounting.AddObservedRange(&head.Day, start, end)
		// Both namespaces are in one shard.
		record := accounting.NewRecord(start, accounting.ComputeShard("default"))
		record.Day.LabelKeys = labelKeys
		record.Day.Entries = entries
		cluster.Add(head, record)
	}
	unmeasured := newEntry("team", "=cmd()/x", "t4", 15, nil)
	unmeasured.UsageAmounts = v1alpha1.UsageAmounts{GrantedMiBSeconds: unmeasured.GrantedMiBSeconds, CardMilliseconds: unmeasured.CardMilliseconds}
	teamLabel := map[string]string{"team": "vision"}
	addDay(today.Add(-46*time.Hour), today.Add(-24*time.Hour), nil, newEntry("default", "job/a", "l4", 10, nil))
	addDay(today.Add(-24*time.Hour), today, []string{"team"}, newEntry("default", "job/a", "l4", 20, teamLabel), unmeasured)
	addDay(today, now.Add(-time.Minute), []string{"team"}, newEntry("default", "", "l4", 40, nil))
	return cluster
}

func TestChargeback(t *testing.T) {
	const header = "MODEL GIB-HOURS CARD-HOURS USED IDLE WASTED"
	runTestCases(t, newHistoryCluster, map[string]testCase{
		"period with a gap": {
			args: []string{"--since=2d"},
			expectedLines: []string{
				"NAMESPACE " + header,
				"default l4 70.00 7.00 35.00 0.00 35.00",
				"team t4 15.00 1.50 ? ? ?",
				"TOTAL 85.00 8.50 35.00 0.00 35.00",
				"",
				"The period is 2026-12-30 00:00:00 to 2027-01-01 11:59:00 UTC. USED, IDLE and WASTED are in GiB-hours.",
				"They do not cover 15.00 GiB-hours on cards that were not measured.",
				"Usage is unknown for 120m of the period, so the figures are lower bounds:",
				"2026-12-30 00:00:00 to 2026-12-30 02:00:00 UTC",
			},
		},
		"month without records is unknown": {
			args: []string{"--month=2026-11", "--by=model"},
			expectedLines: []string{
				header,
				"TOTAL ? ? ? ? ?",
				"",
				"The period is 2026-11-01 00:00:00 to 2026-12-01 00:00:00 UTC. USED, IDLE and WASTED are in GiB-hours.",
				"Usage is unknown for 30d of the period, so the figures are lower bounds:",
				"2026-11-01 00:00:00 to 2026-12-01 00:00:00 UTC",
			},
		},
		"one namespace by workload": {
			namespace:     "default",
			args:          []string{"--since=2026-12-31", "--no-headers"},
			expectedLines: []string{"<unknown> l4 40.00 4.00 20.00 0.00 20.00", "job/a l4 20.00 2.00 10.00 0.00 10.00"},
		},
		"label that one day lacks": {
			args:           []string{"--month=2026-12", "--by=label=team", "--no-headers"},
			expectedLines:  []string{"vision l4 20.00 2.00 10.00 0.00 10.00", "<unknown> l4 10.00 1.00 5.00 0.00 5.00", "<none> t4 15.00 1.50 ? ? ?"},
			expectedStderr: "usage is unknown for 29d of the period",
		},
		"CSV of one day": {
			args: []string{"--since=2026-12-31", "--until=2026-12-31", "--by=workload", "-o", "csv"},
			expectedLines: []string{
				"namespace,workload,model,gib_hours,card_hours,used_gib_hours,idle_gib_hours,wasted_gib_hours,unmeasured_gib_hours," +
					"period_start,period_end,unknown_seconds",
				"default,job/a,l4,20,2,10,0,10,0,2026-12-31T00:00:00Z,2027-01-01T00:00:00Z,0",
				"team,'=cmd()/x,t4,15,1.5,,,,15,2026-12-31T00:00:00Z,2027-01-01T00:00:00Z,0",
			},
		},
		"sorted by card-hours": {
			args:          []string{"--month=2026-12", "--by=label=team", "--sort-by=cards", "-o", "jsonpath={.items[*].gibHours}"},
			expectedLines: []string{"20 15 10"},
		},
		"selector reports the usage whose labels are lost": {
			args:           []string{"--since=1d", "-l", "team=vision", "-o", "jsonpath={.total.gibHours} {.unlabeledGiBHours}"},
			expectedLines:  []string{"20 40"},
			expectedStderr: "omits 40.00 GiB-hours that may match --selector",
		},
		"negated selector does not match the usage whose labels are lost": {
			args:          []string{"--since=1d", "-l", "team!=vision", "-o", "jsonpath={.total.gibHours} {.unlabeledGiBHours}"},
			expectedLines: []string{"15 40"},
		},
		"selector that one day lacks": {args: []string{"--since=2d", "-l", "team=vision"}, expectedError: `2026-12-30 does not record the label "team"`},
		"label that is not recorded":  {args: []string{"--since=1d", "--by=label=tier"}, expectedError: `does not record the label "tier", only [team]`},
		"malformed start":             {args: []string{"--since=yesterday"}, expectedError: `--since is "yesterday", but must be a date`},
		"negative duration":           {args: []string{"--since=-1h"}, expectedError: `--since is "-1h"`},
		"end without start":           {args: []string{"--until=2027-01-01"}, expectedError: "--until needs --since"},
		"end before start":            {args: []string{"--since=1d", "--until=3d"}, expectedError: "--until is 2026-12-29, which is before"},
		"future month":                {args: []string{"--month=2027-02"}, expectedError: "in the future"},
	})
}

func TestChargebackListsRecordsInSmallPages(t *testing.T) {
	cluster := newHistoryCluster(t, clitest.NewFactory(nil).FakeClock.Now())

	result := clitest.NewFactory(cluster.Clients()).Execute(t, usage.NewCommand, "--since=90d")

	listAction := cluster.Berth.Actions()[0].(clienttesting.ListActionImpl)
	fixture.RequireNoError(t, result.Err, fixture.CheckValue("page size", listAction.ListOptions.Limit, 32))
}
