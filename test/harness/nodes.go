package harness

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
)

// NewSimulatedNode returns a Node that the sandbox adopts once it is created. cardsYAML lists its cards as in a fleet
// file. Like a node of an autoscaler, it has a provider ID.
func NewSimulatedNode(name, cardsYAML string, labels map[string]string) *corev1.Node {
	return &corev1.Node{
		Name:        name,
		Labels:      labels,
		Annotations: map[string]string{sandbox.AnnotationCards: cardsYAML},
		Spec:        corev1.NodeSpec{ProviderID: "simulated://" + name},
	}
}

// GetNode returns the Node with the given name.
func (c *Cluster) GetNode(name string) *corev1.Node {
	c.t.Helper()
	var node corev1.Node
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKey{Name: name}, &node))
	return &node
}

// ListNodes returns the Nodes that match options, by default all.
func (c *Cluster) ListNodes(options ...client.ListOption) []corev1.Node {
	c.t.Helper()
	var nodes corev1.NodeList
	c.RequireNoError(c.Client.List(c.Context(), &nodes, options...))
	return nodes.Items
}
