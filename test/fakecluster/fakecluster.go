// Package fakecluster is a cluster of fake clientsets, for the unit tests of package view and the CLI.
// Unlike plain fake clientsets, it applies field selectors, serves discovery, and can deny access to a resource.
package fakecluster

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	discoveryfake "k8s.io/client-go/discovery/fake"
	kubernetesfake "k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
	kueuefake "sigs.k8s.io/kueue/client-go/clientset/versioned/fake"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube"
	berthfake "github.com/berth-sh/berth/pkg/kube/clientset/versioned/fake"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

// Cluster has Berth's CRDs, and does not have Kueue's unless a test adds them to Kubernetes.Resources.
type Cluster struct {
	Kubernetes *kubernetesfake.Clientset
	Berth      *berthfake.Clientset
	Kueue      *kueuefake.Clientset

	t        *testing.T
	scheme   *runtime.Scheme
	metadata *metadatafake.FakeMetadataClient
}

// New returns a cluster with the Nodes and the Ready GPUCards of a fleet file.
func New(t *testing.T, fleetYAML string) *Cluster {
	t.Helper()
	metadataScheme := metadatafake.NewTestScheme()
	fixture.RequireNoError(t, metav1.AddMetaToScheme(metadataScheme))
	c := &Cluster{
		Kubernetes: kubernetesfake.NewClientset(),
		Berth:      berthfake.NewSimpleClientset(),
		Kueue:      kueuefake.NewSimpleClientset(),
		t:          t,
		scheme:     kube.NewScheme(),
		metadata:   metadatafake.NewSimpleMetadataClient(metadataScheme),
	}
	c.Kubernetes.PrependReactor("list", "*", newListReaction(c.Kubernetes.Tracker()))
	c.Berth.PrependReactor("list", "*", newListReaction(c.Berth.Tracker()))
	c.Kubernetes.Resources = []*metav1.APIResourceList{{
		GroupVersion: v1alpha1.SchemeGroupVersion.String(),
		APIResources: []metav1.APIResource{
			{Kind: "GPUCard"}, {Kind: "GPUNodePool"}, {Kind: "GPUPolicy"}, {Kind: "GPURepack"},
			{Kind: "GPUUsageRecord"}, {Kind: "GPUWorker"}, {Kind: "NamespaceUsage"}, {Kind: "WorkingSet"},
		},
	}}
	c.SetServerVersion("v1.37.0")

	objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, fleetYAML))
	for index := range objects.Nodes {
		c.Add(&objects.Nodes[index])
	}
	for index := range objects.Cards {
		c.Add(&objects.Cards[index])
	}
	return c
}

// Clients returns the clients of the cluster.
func (c *Cluster) Clients() *view.Clients {
	return &view.Clients{Kubernetes: c.Kubernetes, Berth: c.Berth, Kueue: c.Kueue, Metadata: c.metadata}
}

// SetServerVersion sets the version that discovery reports.
func (c *Cluster) SetServerVersion(gitVersion string) {
	c.Kubernetes.Discovery().(*discoveryfake.FakeDiscovery).FakedServerVersion = &version.Info{GitVersion: gitVersion}
}

// Add stores objects of Kubernetes' and Berth's kinds.
func (c *Cluster) Add(objects ...runtime.Object) {
	c.t.Helper()
	for _, object := range objects {
		kinds, _, err := c.scheme.ObjectKinds(object)
		fixture.RequireNoError(c.t, err)
		tracker := c.Kubernetes.Tracker()
		if kinds[0].GroupVersion() == v1alpha1.SchemeGroupVersion {
			tracker = c.Berth.Tracker()
		}
		accessor, err := meta.Accessor(object)
		fixture.RequireNoError(c.t, err)
		partial := meta.AsPartialObjectMetadata(accessor)
		partial.SetGroupVersionKind(kinds[0])
		fixture.RequireNoError(c.t, tracker.Add(object), c.metadata.Tracker().Add(partial))
	}
}

// AddTenant stores pod as bound, with a grant of vram on the named card for its container "main".
func (c *Cluster) AddTenant(pod *corev1.Pod, cardName string, vram size.Bytes) {
	c.t.Helper()
	record := grant.Record{
		PodUID:      pod.UID,
		Preemptible: pod.Annotations[v1alpha1.AnnotationPreemptible] == "true",
		Grants:      []grant.Grant{{Container: "main", Card: cardName, VRAM: vram}},
	}
	c.Add(fixture.BindPod(c.t, pod, c.GetCard(cardName).Spec.NodeName, record))
}

// GetCard returns a copy of the named GPUCard.
func (c *Cluster) GetCard(name string) *v1alpha1.GPUCard {
	c.t.Helper()
	card, err := c.Berth.BerthV1alpha1().GPUCards().Get(c.t.Context(), name, metav1.GetOptions{})
	fixture.RequireNoError(c.t, err)
	return card
}

// EditCard changes the spec or the status of the named GPUCard.
func (c *Cluster) EditCard(name string, edit func(*v1alpha1.GPUCard)) {
	c.t.Helper()
	card := c.GetCard(name)
	edit(card)
	_, err := c.Berth.BerthV1alpha1().GPUCards().Update(c.t.Context(), card, metav1.UpdateOptions{})
	fixture.RequireNoError(c.t, err)
}

// Forbid makes every later request for a resource, such as "gpucards", fail with Forbidden.
func (c *Cluster) Forbid(resource string) {
	reaction := func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("denied by the test"))
	}
	c.Kubernetes.PrependReactor("*", resource, reaction)
	c.Berth.PrependReactor("*", resource, reaction)
}

// newListReaction returns a reaction that lists the tracker's objects that match the request's field selector.
func newListReaction(tracker clienttesting.ObjectTracker) clienttesting.ReactionFunc {
	listAll := clienttesting.ObjectReaction(tracker)
	return func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, list, err := listAll(action)
		if err != nil {
			return true, nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return true, nil, err
		}
		selector := action.(clienttesting.ListAction).GetListRestrictions().Fields
		items = slices.DeleteFunc(items, func(item runtime.Object) bool { return !selector.Matches(getSelectableFields(item)) })
		return true, list, meta.SetList(list, items)
	}
}

func getSelectableFields(object runtime.Object) fields.Set {
	selectable := fields.Set{metav1.ObjectNameField: object.(metav1.Object).GetName()}
	switch object := object.(type) {
	case *corev1.Pod:
		selectable[v1alpha1.FieldNodeName] = object.Spec.NodeName
		selectable["status.phase"] = string(object.Status.Phase)
	case *corev1.Event:
		selectable["involvedObject.kind"] = object.InvolvedObject.Kind
		selectable["type"] = object.Type
		selectable["reason"] = object.Reason
	case *v1alpha1.GPUCard:
		selectable[v1alpha1.FieldNodeName] = object.Spec.NodeName
	}
	return selectable
}
