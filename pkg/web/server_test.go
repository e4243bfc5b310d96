package web_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	. "github.com/berth-sh/berth/test/fixture"
)

func markPending(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodPending
}

func addMeasuredTenant(cluster *fakecluster.Cluster, pod *corev1.Pod, cardName string, budget size.Bytes, usedVRAM string) {
	cluster.AddTenant(pod, cardName, budget)
	cluster.EditCard(cardName, func(card *v1alpha1.GPUCard) { *card = *ReportUsage(card, pod, "main", usedVRAM) })
}

// listShownCards returns the names of the cards that have a cell, in order.
func listShownCards(response testResponse) []string {
	var names []string
	for _, match := range regexp.MustCompile(`class="cell \w+" data-key="([^"]+)"`).FindAllStringSubmatch(response.body, -1) {
		names = append(names, match[1])
	}
	return names
}

// countActions returns the number of requests with a verb that the cluster has received for pods and for cards.
func countActions(cluster *fakecluster.Cluster, verb string) int {
	count := 0
	for _, action := range slices.Concat(cluster.Kubernetes.Actions(), cluster.Berth.Actions()) {
		if action.Matches(verb, "pods") || action.Matches(verb, "gpucards") {
			count++
		}
	}
	return count
}

func TestFleetFilters(t *testing.T) {
	const thirdCard, fourthCard = "big-0-0000-03-00-0", "big-1-0000-03-00-0"
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 2, cards: [arc-b580]}, {name: big, count: 2, cards: [arc-pro-b60]}]")
	cluster.AddTenant(NewPod("unmeasured", "vram=2Gi"), firstCard, 2*size.Gi)
	addMeasuredTenant(cluster, NewPod("notebook", "vram=10Gi", WithNamespace("team")), secondCard, 10*size.Gi, "1Gi")
	cluster.EditCard(fourthCard, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
	server := startServer(t, cluster)
	server.waitForText("/", "4 cards on 4 nodes")

	for query, expectedCards := range map[string][]string{
		"":                              {firstCard, secondCard, thirdCard, fourthCard},
		"page=99":                       {firstCard, secondCard, thirdCard, fourthCard},
		"page=invalid&sort=invalid":     {firstCard, secondCard, thirdCard, fourthCard},
		"sort=unused":                   {secondCard, firstCard, thirdCard, fourthCard},
		"sort=free":                     {thirdCard, firstCard, secondCard, fourthCard},
		"q=TEAM+note":                   {secondCard},
		"q=nothing":                     nil,
		"node=arc-0":                    {firstCard},
		"model=arc-pro-b60":             {thirdCard, fourthCard},
		"state=unmeasured":              {firstCard},
		"state=underused":               {secondCard},
		"state=empty":                   {thirdCard},
		"state=unavailable":             {fourthCard},
		"granted=76-100&used=1-25":      {secondCard},
		"granted=1-25&used=unknown":     {firstCard},
		"model=arc-b580&state=empty&q=": nil,
	} {
		if actualCards := listShownCards(server.sendRequest("/?"+query, nil)); !slices.Equal(actualCards, expectedCards) {
			t.Errorf("the query %q shows %v, expected %v", query, actualCards, expectedCards)
		}
	}
}

func TestLargeFleetIsPaginatedAndCountedInFull(t *testing.T) {
	server := startServer(t, fakecluster.New(t, "nodes: [{name: arc, count: 50, cards: [arc-b580]}]"))

	firstPage := server.waitForText("/?model=arc-b580", "1 to 48 of 50")
	secondPage := server.waitForText("/?model=arc-b580&page=2", "49 to 50 of 50")

	RequireNoError(t,
		CheckContains(firstPage.body, `href="/?model=arc-b580&amp;page=2"`, "50 cards: 0% granted and unknown usage"),
		CheckValue("number of cards on the second page", len(listShownCards(secondPage)), 2))
}

func TestUnmeasuredUsageIsNotShownAsZero(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.AddTenant(NewPod("llm", "vram=8Gi"), firstCard, 8*size.Gi)
	server := startServer(t, cluster)

	for _, path := range []string{"/", "/cards/" + firstCard, "/usage", "/workloads/default/pod/llm"} {
		if response := server.waitForText(path, "Used unknown"); strings.Contains(response.body, `class="unused" width="67`) {
			t.Errorf("%s draws the budget as unused", path)
		}
	}
}

func TestUsageIsUnknownWhileTheAgentIsUnavailable(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	addMeasuredTenant(cluster, NewPod("llm", "vram=8Gi"), firstCard, 8*size.Gi, "1Gi")
	cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) {
		card.Status.Usage.Watts = 150
		card.Status.Usage.ClockMHz = 2000
		card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonAgentSilent}}
	})

	startServer(t, cluster).waitForText("/cards/"+firstCard, "Used unknown", "Power unknown", "Clock unknown", "8Gi unknown")
}

func TestLongPollReturnsChangeWithoutListingAgain(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	server := startServer(t, cluster)
	initial := server.waitForText("/cards/"+firstCard, "No pod has a grant")
	// A fake clientset loses the changes between a list and its watch.
	WaitUntil(t, func() error { return CheckValue("number of watches", countActions(cluster, "watch"), 2) })

	go cluster.AddTenant(NewPod("llm", "vram=8Gi"), firstCard, 8*size.Gi)
	changed := server.sendRequest("/cards/"+firstCard, setHeader("If-None-Match", initial.header.Get("ETag")))

	RequireNoError(t, CheckContains(changed.getText(), "llm default 8Gi"))
	for _, path := range []string{"/", "/usage", "/workloads/default/pod/llm", "/pods/default/llm", "/search?q=default"} {
		server.waitForText(path, "8Gi")
	}
	RequireNoError(t, CheckValue("number of list requests", countActions(cluster, "list"), 2))
}

func TestTextFromTheClusterIsEscaped(t *testing.T) {
	const text = "<script>alert(1)</script>\u202e"
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) { card.Status.Hardware.Model = text })
	cluster.Add(&corev1.Event{
		Namespace:      "default",
		Name:           "fault",
		InvolvedObject: corev1.ObjectReference{Kind: "GPUCard", Name: firstCard},
		Message:        "fault " + text,
	})
	server := startServer(t, cluster)

	for path, prefix := range map[string]string{"/": "", "/cards/" + firstCard: "fault ", "/search?q=script": ""} {
		response := server.waitForText(path, prefix+`<script>alert(1)</script>\u202e`)
		if strings.Contains(response.body, "<script>") || strings.Contains(response.body, "\u202e") {
			t.Errorf("%s contains unescaped text:\n%s", path, response.body)
		}
	}
}

func TestCardShowsOnlyItsOwnEvents(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.AddTenant(NewPod("tenant", "vram=1Gi"), firstCard, size.Gi)
	for index, subject := range []corev1.ObjectReference{
		{Kind: "GPUCard", Name: firstCard},
		{Kind: "Pod", Namespace: "default", Name: "tenant"},
		{Kind: "GPUCard", Name: secondCard},
		{Kind: "Pod", Namespace: "other", Name: "tenant"},
	} {
		name := fmt.Sprintf("event-%d", index)
		cluster.Add(&corev1.Event{
			Namespace:      "default",
			Name:           name,
			InvolvedObject: subject,
			Type:           corev1.EventTypeWarning,
			Message:        name,
			LastTimestamp:  metav1.Unix(int64(index+1), 0),
		})
	}

	text := startServer(t, cluster).waitForText("/cards/"+firstCard, "Recent events").getText()

	RequireNoError(t, CheckEqual(strings.Join(regexp.MustCompile(`event-\d`).FindAllString(text, -1), " "), "event-1 event-0"))
}

func TestChangeToCopyNamesTheContext(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.AddTenant(NewPod("llm", "vram=8Gi"), firstCard, 8*size.Gi)
	cluster.Add(&v1alpha1.WorkingSet{
		Namespace: "default",
		Name:      "pod.llm.main",
		Spec:      v1alpha1.WorkingSetSpec{Workload: v1alpha1.WorkloadReference{APIVersion: "v1", Kind: "Pod", Name: "llm"}, Container: "main"},
		Status:    v1alpha1.WorkingSetStatus{Limit: new(resource.MustParse("8Gi")), Recommended: new(resource.MustParse("2Gi"))},
	})

	startServer(t, cluster).waitForText("/workloads/default/pod/llm", "berth.sh/vram: 2Gi", "The change is for the context lab.")
}

func TestFleetShowsWorkers(t *testing.T) {
	worker := &v1alpha1.GPUWorker{Name: "desktop"}
	worker.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonPaused, Message: "its owner paused it"},
	}
	worker.Status.Cards = []v1alpha1.WorkerCard{{Name: "card", Hardware: v1alpha1.Hardware{Model: "rtx-4090"}, Budgeted: resource.MustParse("8Gi")}}
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.Add(worker)

	startServer(t, cluster).waitForText("/", "desktop Paused its owner paused it rtx-4090 unhealthy 8Gi granted, unknown used")
}

func TestStates(t *testing.T) {
	failCardLists := func(err error) func(*fakecluster.Cluster) {
		return func(cluster *fakecluster.Cluster) {
			cluster.Berth.PrependReactor("list", "gpucards", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, err })
		}
	}
	forbid := func(resource string) func(*fakecluster.Cluster) {
		return func(cluster *fakecluster.Cluster) { cluster.Forbid(resource) }
	}
	addPod := func(pod *corev1.Pod) func(*fakecluster.Cluster) {
		return func(cluster *fakecluster.Cluster) { cluster.Add(pod) }
	}
	testCases := map[string]struct {
		fleet              string
		prepare            func(*fakecluster.Cluster)
		path               string
		expectedStatusCode int
		expectedText       string
	}{
		"no cards":         {fleet: "nodes: [{name: plain}]", path: "/", expectedText: "No cards yet"},
		"no tenants":       {path: "/usage", expectedText: "No pod has a grant"},
		"no pending pods":  {path: "/pods", expectedText: "No pod is waiting for a GPU"},
		"no search text":   {path: "/search", expectedText: "Search for a namespace"},
		"unknown path":     {path: "/missing", expectedStatusCode: http.StatusNotFound, expectedText: "The page /missing does not exist."},
		"unknown pod":      {path: "/pods/a/b", expectedStatusCode: http.StatusNotFound, expectedText: "The pod a/b does not exist."},
		"unknown workload": {path: "/workloads/a/job/b", expectedStatusCode: http.StatusNotFound, expectedText: "job/b in namespace a does not exist."},
		"forbidden events": {prepare: forbid("events"), path: "/cards/" + firstCard, expectedText: "You may not list events."},
		"forbidden nodes": {
			prepare: forbid("nodes"), path: "/cards/" + firstCard,
			expectedStatusCode: http.StatusForbidden, expectedText: "nodes is forbidden",
		},
		"missing CRD": {
			prepare: failCardLists(apierrors.NewNotFound(v1alpha1.SchemeGroupVersion.WithResource("gpucards").GroupResource(), "")), path: "/",
			expectedStatusCode: http.StatusBadGateway, expectedText: "Berth is not installed in this cluster",
		},
		"no connection": {
			prepare: failCardLists(errors.New("no route to host")), path: "/",
			expectedStatusCode: http.StatusBadGateway, expectedText: "no route to host No connection to the cluster",
		},
		"cause in the list of pods": {prepare: addPod(NewPod("p", "vram=20Gi", markPending)), path: "/pods", expectedText: "It fits no card."},
		"invalid request":           {prepare: addPod(NewPod("p", "vram=4096", markPending)), path: "/pods/default/p", expectedText: "berth.sh/vram"},
		"pod without a GPU request": {prepare: addPod(NewPod("p", "cpu=1", markPending)), path: "/pods/default/p", expectedText: "requests no GPU"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, cmp.Or(testCase.fleet, twoNodeFleet))
			if testCase.prepare != nil {
				testCase.prepare(cluster)
			}

			response := startServer(t, cluster).waitForText(testCase.path, testCase.expectedText)

			RequireNoError(t, CheckValue("status code", response.statusCode, cmp.Or(testCase.expectedStatusCode, http.StatusOK)))
		})
	}
}

func TestNavigationGetsLoadingPageUntilClusterIsRead(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	released := make(chan struct{})
	cluster.Berth.PrependReactor("list", "gpucards", func(clienttesting.Action) (bool, runtime.Object, error) {
		<-released
		return false, nil, nil
	})
	server := startServer(t, cluster)

	response := server.sendRequest("/", setHeader("Sec-Fetch-Mode", "navigate"))
	close(released)

	RequireNoError(t, CheckContains(response.getText(), "Reading the cluster"), CheckContains(response.body, "/static/main.js"))
	server.waitForText("/", "2 cards on 2 nodes")
}
