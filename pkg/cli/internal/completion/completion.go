// Package completion completes object names in the shell.
package completion

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
)

// completer completes the names of one resource.
type completer struct {
	factory      factory.Factory
	resource     schema.GroupVersionResource
	isNamespaced bool
}

// ForCards returns a function that completes the names of GPUCards.
func ForCards(f factory.Factory) cobra.CompletionFunc {
	return completer{factory: f, resource: v1alpha1.SchemeGroupVersion.WithResource("gpucards")}.completeNames
}

// ForPods returns a function that completes the names of the pods in the current namespace.
func ForPods(f factory.Factory) cobra.CompletionFunc {
	return completer{factory: f, resource: corev1.SchemeGroupVersion.WithResource("pods"), isNamespaced: true}.completeNames
}

// ForNamespaces returns a function that completes the names of namespaces.
func ForNamespaces(f factory.Factory) cobra.CompletionFunc {
	return completer{factory: f, resource: corev1.SchemeGroupVersion.WithResource("namespaces")}.completeNames
}

// completeNames returns the names that start with prefix and are not already among the arguments.
func (c completer) completeNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	objects, err := c.listObjects(cmd.Context())
	if err != nil {
		// An error message would corrupt the command line that is being edited.
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []string
	for _, object := range objects.Items {
		if strings.HasPrefix(object.Name, prefix) && !slices.Contains(args, object.Name) {
			names = append(names, object.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (c completer) listObjects(ctx context.Context) (*metav1.PartialObjectMetadataList, error) {
	clients, err := c.factory.NewClients()
	if err != nil {
		return nil, err
	}
	namespace := metav1.NamespaceNone
	if c.isNamespaced {
		namespace, _, err = c.factory.Namespace()
		if err != nil {
			return nil, fmt.Errorf("reading the current namespace: %w", err)
		}
	}
	return clients.Metadata.Resource(c.resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
}
