package view

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// pageSize is the maximum number of objects in one list response.
const pageSize = 2000

// podPhaseField selects pods by their phase.
const podPhaseField = "status.phase"

// listFunc is the List method of a typed client.
type listFunc[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// listAll returns all objects of a resource. The resource name is used only in errors.
func listAll[Item any, List runtime.Object](ctx context.Context, resource string, list listFunc[List]) ([]Item, error) {
	return listMatching[Item](ctx, resource, list, fields.Everything())
}

// listMatching returns, for each field selector in order, the objects that match it.
func listMatching[Item any, List runtime.Object](
	ctx context.Context, resource string, list listFunc[List], selectors ...fields.Selector,
) ([]Item, error) {
	items, err := listPages[Item](ctx, resource, list, selectors...)
	return copyItems(items), err
}

// listPages is listMatching, except that the items point into the pages of the response.
func listPages[Item any, List runtime.Object](
	ctx context.Context, resource string, list listFunc[List], selectors ...fields.Selector,
) ([]*Item, error) {
	listPager := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	listPager.PageSize = pageSize

	var items []*Item
	appendItem := func(object runtime.Object) error {
		item, err := castItem[Item](object)
		items = append(items, item)
		return err
	}
	for _, selector := range selectors {
		err := listPager.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector.String()}, appendItem)
		if err != nil {
			return nil, wrapListError(resource, err)
		}
	}
	return items, nil
}

func castItem[Item any](object any) (*Item, error) {
	item, ok := object.(*Item)
	if !ok {
		return nil, fmt.Errorf("unexpected item type %T", object)
	}
	return item, nil
}

// copyItems returns a shallow copy of each item, or nil if there is none.
func copyItems[Item any](items []*Item) []Item {
	copies := slices.Grow([]Item(nil), len(items))
	for _, item := range items {
		copies = append(copies, *item)
	}
	return copies
}

// listPointers returns the address of each item.
func listPointers[Item any](items []Item) []*Item {
	pointers := make([]*Item, len(items))
	for index := range items {
		pointers[index] = &items[index]
	}
	return pointers
}

func wrapListError(resource string, err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("listing %s: the CRD is not installed in this cluster: %w", resource, err)
	}
	return fmt.Errorf("listing %s: %w", resource, err)
}

// newFieldSelectors returns one selector for each value of a field, because a field selector cannot express "or".
// Each also has the given common terms. With no values, the one selector has only the common terms.
func newFieldSelectors(field string, values []string, commonTerms ...fields.Selector) []fields.Selector {
	if len(values) == 0 {
		return []fields.Selector{fields.AndSelectors(commonTerms...)}
	}
	selectors := make([]fields.Selector, len(values))
	for index, value := range values {
		terms := append([]fields.Selector{fields.OneTermEqualSelector(field, value)}, commonTerms...)
		selectors[index] = fields.AndSelectors(terms...)
	}
	return selectors
}

// ListNodeMetadata returns all Nodes with only their metadata, which is much smaller than their status.
func (r *Reader) ListNodeMetadata(ctx context.Context) ([]corev1.Node, error) {
	client := r.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	objects, err := listAll[metav1.PartialObjectMetadata](ctx, "nodes", client.List)
	if err != nil {
		return nil, err
	}
	nodes := make([]corev1.Node, len(objects))
	for index := range objects {
		nodes[index].ObjectMeta = objects[index].ObjectMeta
	}
	return nodes, nil
}

// listCards returns the GPUCards of the named nodes, or of all nodes if nodeNames is empty.
func (r *Reader) listCards(ctx context.Context, nodeNames []string) ([]v1alpha1.GPUCard, error) {
	selectors := newFieldSelectors(v1alpha1.FieldNodeName, nodeNames)
	return r.listWatchable[v1alpha1.GPUCard](ctx, "gpucards", "", r.clients.Berth.BerthV1alpha1().GPUCards(), selectors...)
}

// listPodsInNamespace returns the pods of a namespace, or of all namespaces if namespace is empty.
func (r *Reader) listPodsInNamespace(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	return r.listWatchable[corev1.Pod](ctx, "pods", namespace, r.clients.Kubernetes.CoreV1().Pods(namespace))
}

// listPodsOnNodes returns the pods on the named nodes, or all pods if nodeNames is empty, that match the filters.
// The node name "" selects the pods that are not bound.
func (r *Reader) listPodsOnNodes(ctx context.Context, nodeNames []string, filters ...fields.Selector) ([]corev1.Pod, error) {
	selectors := newFieldSelectors(v1alpha1.FieldNodeName, nodeNames, filters...)
	return r.listWatchable[corev1.Pod](ctx, "pods", "", r.clients.Kubernetes.CoreV1().Pods(metav1.NamespaceAll), selectors...)
}

// listWorkingSets returns the WorkingSets of a namespace, or of all namespaces if namespace is empty.
func (r *Reader) listWorkingSets(ctx context.Context, namespace string) ([]v1alpha1.WorkingSet, error) {
	return r.listWatchable[v1alpha1.WorkingSet](ctx, "workingsets", namespace, r.clients.Berth.BerthV1alpha1().WorkingSets(namespace))
}

// listServedKinds returns the kinds that the API server serves in a group version. Discovery needs no RBAC permission.
func (r *Reader) listServedKinds(ctx context.Context, groupVersion schema.GroupVersion) (sets.Set[string], error) {
	if r.discovery == nil {
		return r.discoverKinds(ctx, groupVersion)
	}
	return r.discovery.getKinds(groupVersion, func() (sets.Set[string], error) { return r.discoverKinds(ctx, groupVersion) })
}

func (r *Reader) discoverKinds(ctx context.Context, groupVersion schema.GroupVersion) (sets.Set[string], error) {
	kinds := sets.New[string]()
	resources, err := r.clients.Kubernetes.Discovery().ServerResourcesForGroupVersionWithContext(ctx, groupVersion.String())
	if apierrors.IsNotFound(err) {
		return kinds, nil
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the resources of %s: %w", groupVersion, err)
	}
	for _, resource := range resources.APIResources {
		kinds.Insert(resource.Kind)
	}
	return kinds, nil
}
