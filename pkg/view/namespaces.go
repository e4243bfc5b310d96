package view

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/pkg/core/workload"
)

// listRightSizedNamespaces returns the namespaces whose label turns right-sizing on. For a user who may not list
// namespaces it returns none, so that pods are evaluated with their limits.
func (r *Reader) listRightSizedNamespaces(ctx context.Context) ([]corev1.Namespace, error) {
	namespaces, err := r.listWatchable[corev1.Namespace](ctx, "namespaces", "", r.clients.Kubernetes.CoreV1().Namespaces())
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(namespaces, func(namespace corev1.Namespace) bool { return !workload.HasRightSizeLabel(&namespace) }), nil
}
