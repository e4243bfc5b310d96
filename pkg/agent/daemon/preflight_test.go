package daemon

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestRunPreflight(t *testing.T) {
	const validState = `{"version":1,"state":{}}`
	testCases := map[string]struct {
		state         string
		nodeName      string
		lacksCRDs     bool
		expectedError string
	}{
		"all checks pass":           {state: validState, nodeName: "node"},
		"state has a newer version": {state: `{"version":99}`, nodeName: "node", expectedError: "version 99"},
		"node is missing":           {state: validState, nodeName: "other", expectedError: "getting the Node"},
		"CRDs are missing":          {state: validState, nodeName: "node", lacksCRDs: true, expectedError: "discovering"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.WriteFile(agent.StateFileName, testCase.state)
			clientset := fake.NewClientset(&corev1.Node{Name: "node"})
			if !testCase.lacksCRDs {
				clientset.Resources = []*metav1.APIResourceList{{GroupVersion: v1alpha1.SchemeGroupVersion.String()}}
			}

			err := runPreflight(t.Context(), clientset, testCase.nodeName, host.Root)

			if testCase.expectedError != "" {
				err = CheckErrorContains(err, testCase.expectedError)
			}
			RequireNoError(t, err, CheckValue("the state file", host.ReadFile(agent.StateFileName), testCase.state))
		})
	}
}
