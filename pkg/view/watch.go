package view

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

// discoveryTTL is how long a watching Reader reuses the result of discovery, which cannot be watched.
const discoveryTTL = time.Minute

// NewWatchingReader returns a Reader for a front end that repeats its reports. It lists each resource once, and
// afterwards reads it from cache. Its reports share objects with the cache, so the caller must not modify them.
func NewWatchingReader(clients *Clients, cache *watchcache.Cache) *Reader {
	return &Reader{
		clients:     clients,
		cache:       cache,
		discovery:   &discoveryCache{entries: map[schema.GroupVersion]discoveryEntry{}},
		nodeReports: &nodeReportCache{cluster: simulate.NewIncrementalCluster()},
	}
}

// CheckConnection returns an error if the API server does not answer. A watch cannot show that in time, because it is
// silent both when nothing changes and when the network drops its packets.
func (r *Reader) CheckConnection(ctx context.Context) error {
	if _, err := r.clients.Kubernetes.Discovery().ServerVersionWithContext(ctx); err != nil {
		return fmt.Errorf("requesting the API server's version: %w", err)
	}
	return nil
}

// watchableClient is the typed client of one resource.
type watchableClient[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newSource[List runtime.Object](client watchableClient[List]) watchcache.Source {
	return watchcache.Source{
		List: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		Watch: client.Watch,
	}
}

// listWatchable is listMatching, or listAll without selectors, except that a watching Reader reads from its cache.
// namespace must be that of client. The selectors can use the fields that objectFields has.
func (r *Reader) listWatchable[Item any, List runtime.Object](
	ctx context.Context, resource, namespace string, client watchableClient[List], selectors ...fields.Selector,
) ([]Item, error) {
	if len(selectors) == 0 {
		selectors = []fields.Selector{fields.Everything()}
	}
	if r.cache == nil {
		return listMatching[Item](ctx, resource, client.List, selectors...)
	}
	items, err := r.listCached[Item](ctx, watchcache.Key{Resource: resource, Namespace: namespace}, newSource(client))
	if err != nil {
		return nil, err
	}
	var matches []*Item
	for _, selector := range selectors {
		for _, item := range items {
			if selector.Matches(objectFields[Item]{item}) {
				matches = append(matches, item)
			}
		}
	}
	return copyItems(matches), nil
}

// listCached returns the objects of key in the cache of a watching Reader. The cache replaces an object that changes, so
// equal pointers are equal versions. The caller must not modify them.
func (r *Reader) listCached[Item any](ctx context.Context, key watchcache.Key, source watchcache.Source) ([]*Item, error) {
	objects, err := r.cache.List(ctx, key, source)
	if err != nil {
		return nil, wrapListError(key.Resource, err)
	}
	items := make([]*Item, len(objects))
	for index, object := range objects {
		if items[index], err = castItem[Item](object); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// getPod returns one pod. A watching Reader reads it from its cache.
func (r *Reader) getPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	client := r.clients.Kubernetes.CoreV1().Pods(namespace)
	if r.cache == nil {
		return client.Get(ctx, name, metav1.GetOptions{})
	}
	object, err := r.cache.Get(ctx, watchcache.Key{Resource: "pods", Namespace: namespace}, newSource(client), name)
	if err != nil {
		return nil, err
	}
	pod, exists := object.(*corev1.Pod)
	if !exists {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
	}
	return pod, nil
}

// objectFields has the fields of a cached object that this package selects by.
type objectFields[Item any] struct {
	item *Item
}

func (f objectFields[Item]) Has(field string) bool {
	return f.Get(field) != ""
}

func (f objectFields[Item]) Get(field string) string {
	if field == metav1.ObjectNameField {
		return any(f.item).(metav1.Object).GetName()
	}
	switch object := any(f.item).(type) {
	case *corev1.Pod:
		if field == v1alpha1.FieldNodeName {
			return object.Spec.NodeName
		}
		if field == podPhaseField {
			return string(object.Status.Phase)
		}
	case *v1alpha1.GPUCard:
		if field == v1alpha1.FieldNodeName {
			return object.Spec.NodeName
		}
	}
	return ""
}

// discoveryCache has the kinds that the API server served in each group version when it was last asked.
type discoveryCache struct {
	mutex   sync.Mutex
	entries map[schema.GroupVersion]discoveryEntry
}

type discoveryEntry struct {
	kinds     sets.Set[string]
	expiresAt time.Time
}

// getKinds returns the cached kinds of groupVersion, and calls discover if they have expired. If that call fails, the
// expired kinds remain in use, as the cached objects do while the API server is unavailable.
func (c *discoveryCache) getKinds(groupVersion schema.GroupVersion, discover func() (sets.Set[string], error)) (sets.Set[string], error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry, isCached := c.entries[groupVersion]
	if isCached && time.Now().Before(entry.expiresAt) {
		return entry.kinds, nil
	}
	kinds, err := discover()
	if err != nil && !isCached {
		return nil, err
	}
	if err == nil {
		entry.kinds = kinds
	}
	entry.expiresAt = time.Now().Add(discoveryTTL)
	c.entries[groupVersion] = entry
	return entry.kinds, nil
}
