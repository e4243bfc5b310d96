package plugin

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/test/fixture"
)

// newPodPreferringWeb returns a pod whose preferred affinity is term, restricted to the label app=web.
func newPodPreferringWeb(name string, term corev1.PodAffinityTerm) *corev1.Pod {
	term.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	pod := fixture.NewPod(name, "")
	pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
	}}
	return pod
}

func TestAffinityIndexMatchesPod(t *testing.T) {
	cases := map[string]struct {
		term      corev1.PodAffinityTerm
		app       string
		namespace string
		expected  bool
	}{
		"label and namespace match": {app: "web", namespace: "default", expected: true},
		"label differs":             {app: "database", namespace: "default"},
		"namespace differs":         {app: "web", namespace: "other"},
		"term lists the namespace": {
			term:      corev1.PodAffinityTerm{Namespaces: []string{"other"}},
			app:       "web",
			namespace: "other",
			expected:  true,
		},
		"term has a namespace selector": {
			term:      corev1.PodAffinityTerm{NamespaceSelector: &metav1.LabelSelector{}},
			app:       "web",
			namespace: "other",
			expected:  true,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			index := newAffinityIndex()
			index.addPod(newPodPreferringWeb("existing", tc.term))

			pod := fixture.NewPod("new", "", fixture.WithAppLabel(tc.app), fixture.WithNamespace(tc.namespace))

			fixture.RequireNoError(t, fixture.CheckValue("matchesPod", index.matchesPod(pod), tc.expected))
		})
	}
}

func TestAffinityIndexKeepsTermUntilLastPodIsRemoved(t *testing.T) {
	index := newAffinityIndex()
	// The second event of a pod must not count its terms again.
	for _, name := range []string{"first", "first", "second"} {
		index.addPod(newPodPreferringWeb(name, corev1.PodAffinityTerm{}))
	}
	pod := fixture.NewPod("new", "", fixture.WithAppLabel("web"))

	index.removePod("first")
	fixture.RequireNoError(t, fixture.CheckValue("match with one pod left", index.matchesPod(pod), true))
	index.removePod("second")
	fixture.RequireNoError(t, fixture.CheckValue("match with no pod left", index.matchesPod(pod), false))
}
