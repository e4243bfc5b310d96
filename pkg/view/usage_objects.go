package view

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// UsageObjects are the objects from which the current usage is computed.
type UsageObjects struct {
	// Namespace is the namespace of Pods, or empty for all namespaces.
	Namespace   string
	Pods        []corev1.Pod
	WorkingSets []v1alpha1.WorkingSet
	Cards       []v1alpha1.GPUCard
	// NamespaceUsages replace Cards for a user who may read only one namespace.
	NamespaceUsages []v1alpha1.NamespaceUsage
	// Namespaces are needed only to group or select by label. ReadUsageObjects does not read them.
	Namespaces []corev1.Namespace
}

// ReadUsageObjects reads the objects of one namespace, or of all if namespace is empty. For one namespace, it needs only
// the rights of the ClusterRole view in that namespace.
func (r *Reader) ReadUsageObjects(ctx context.Context, namespace string) (*UsageObjects, error) {
	objects := &UsageObjects{Namespace: namespace}
	var cardsErr, podsErr, workingSetsErr error
	var group sync.WaitGroup
	group.Go(func() {
		objects.Cards, cardsErr = r.listCards(ctx, nil)
		if apierrors.IsForbidden(cardsErr) && namespace != metav1.NamespaceAll {
			objects.NamespaceUsages, cardsErr = r.listNamespaceUsages(ctx, namespace)
		}
	})
	group.Go(func() { objects.Pods, podsErr = r.listPodsInNamespace(ctx, namespace) })
	group.Go(func() { objects.WorkingSets, workingSetsErr = r.listWorkingSets(ctx, namespace) })
	group.Wait()
	if err := cmp.Or(cardsErr, podsErr, workingSetsErr); err != nil {
		return nil, err
	}
	return objects, nil
}

// ReadNamespaces returns the named namespace, or all namespaces if name is empty.
func (r *Reader) ReadNamespaces(ctx context.Context, name string) ([]corev1.Namespace, error) {
	client := r.clients.Kubernetes.CoreV1().Namespaces()
	if name == metav1.NamespaceAll {
		return r.listWatchable[corev1.Namespace](ctx, "namespaces", "", client)
	}
	namespace, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting namespace %q: %w", name, err)
	}
	return []corev1.Namespace{*namespace}, nil
}

func (r *Reader) listNamespaceUsages(ctx context.Context, namespace string) ([]v1alpha1.NamespaceUsage, error) {
	client := r.clients.Berth.BerthV1alpha1().NamespaceUsages(namespace)
	return r.listWatchable[v1alpha1.NamespaceUsage](ctx, "namespaceusages", namespace, client)
}

type tenantKey struct {
	podUID types.UID
	card   string
}

func indexTenantUsage(namespaceUsages []v1alpha1.NamespaceUsage) map[tenantKey]v1alpha1.TenantUsage {
	usageByTenant := map[tenantKey]v1alpha1.TenantUsage{}
	for index := range namespaceUsages {
		for _, usage := range namespaceUsages[index].Tenants {
			usageByTenant[tenantKey{podUID: usage.PodUID, card: usage.Card}] = usage
		}
	}
	return usageByTenant
}
