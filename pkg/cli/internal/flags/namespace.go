// Package flags has the kubectl flags that several verbs share.
package flags

import (
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
)

// NamespaceScope is the result of --namespace and --all-namespaces.
type NamespaceScope struct {
	AllNamespaces bool
	// Name is the current namespace, or metav1.NamespaceAll if AllNamespaces is set.
	Name string
	// IsExplicit is set if Name comes from --namespace and not from the kubeconfig.
	IsExplicit bool
}

// AddFlags registers --all-namespaces.
func (s *NamespaceScope) AddFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.AllNamespaces, "all-namespaces", "A", false, "Include all namespaces.")
}

// Complete sets Name and IsExplicit.
func (s *NamespaceScope) Complete(f factory.Factory) error {
	if s.AllNamespaces {
		s.Name = metav1.NamespaceAll
		return nil
	}
	var err error
	s.Name, s.IsExplicit, err = f.Namespace()
	if err != nil {
		return fmt.Errorf("reading the current namespace: %w", err)
	}
	return nil
}
