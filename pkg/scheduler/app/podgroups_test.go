package app

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	discoveryfake "k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestEnablePodGroups(t *testing.T) {
	cases := map[string]struct {
		// servedResource is empty if the API server does not serve the group version.
		servedResource string
		featureGates   string
		expected       string
	}{
		"PodGroups are served":        {servedResource: "podgroups", expected: "GenericWorkload=true"},
		"group version is not served": {},
		"PodGroups are not served":    {servedResource: "workloads"},
		"command line names the component": {
			servedResource: "podgroups",
			featureGates:   "kube:OtherGate=true",
			// The test's flag replaces its value, whereas the real one adds to it.
			expected: "kube:GenericWorkload=true",
		},
		"command line sets the gate": {
			servedResource: "podgroups",
			featureGates:   "GenericWorkload=false",
			expected:       "GenericWorkload=false",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			client := &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{}}
			if tc.servedResource != "" {
				client.Resources = []*metav1.APIResourceList{{
					GroupVersion: "scheduling.k8s.io/v1beta1",
					APIResources: []metav1.APIResource{{Name: tc.servedResource}},
				}}
			}
			flags := flag.NewFlagSet("test", flag.ContinueOnError)
			featureGates := flags.String("feature-gates", tc.featureGates, "")

			fixture.RequireNoError(t, enablePodGroups(client, flags.Lookup("feature-gates").Value))

			fixture.RequireNoError(t, fixture.CheckValue("--feature-gates", *featureGates, tc.expected))
		})
	}
}

func TestWaitForPodGroups(t *testing.T) {
	// The first request fails, the second finds no PodGroups, and the third finds them.
	client := &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{}}
	requestCount := 0
	client.PrependReactor("get", "resource", func(clienttesting.Action) (bool, runtime.Object, error) {
		requestCount++
		switch requestCount {
		case 1:
			return true, nil, errors.New("connection refused")
		case 3:
			client.Resources = []*metav1.APIResourceList{{
				GroupVersion: "scheduling.k8s.io/v1beta1",
				APIResources: []metav1.APIResource{{Name: "podgroups"}},
			}}
		}
		return true, nil, nil
	})
	isServed := waitForPodGroups(t.Context(), client, time.Millisecond)

	canceledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	fixture.RequireNoError(t,
		fixture.CheckValue("result", isServed, true),
		fixture.CheckValue("count of requests", requestCount, 3),
		fixture.CheckValue("result after cancellation", waitForPodGroups(canceledCtx, client, time.Hour), false),
	)
}
