// Package watchcache keeps lists of API objects current through watches.
//
// An informer factory starts a fixed set of watches, and waits indefinitely for one that the user may not open. This
// cache starts a watch when its list is first read, and returns the error of a list that fails. A caller can therefore
// fall back to one namespace, as it would with a plain client.
package watchcache

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Key identifies one list of objects.
type Key struct {
	Resource string
	// Namespace is empty for all namespaces, and for a cluster-scoped resource.
	Namespace string
	// FieldSelector is applied by the API server. It is empty for all objects.
	FieldSelector string
}

// Source is a client for the resource and the namespace of a Key.
type Source struct {
	List  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Status says whether the cached lists are current.
type Status struct {
	// ConnectionErr is set while a request fails for another reason than a missing permission or a missing CRD. The
	// cache then serves the objects that it had at DisconnectedAt.
	ConnectionErr  error
	DisconnectedAt time.Time
	// PolledResources are the resources that the user may list but not watch. They are listed every PollInterval.
	PolledResources []string
}

// Cache is a set of watched lists. It is safe for concurrent use. Its watches run until Stop is called.
type Cache struct {
	changes chan struct{}

	mutex     sync.Mutex
	lists     map[Key]*watchedList
	isStopped bool
}

// New returns a Cache without watches.
func New() *Cache {
	return &Cache{changes: make(chan struct{}, 1), lists: map[Key]*watchedList{}}
}

// Stop ends all watches.
func (c *Cache) Stop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.isStopped = true
	for _, list := range c.lists {
		list.stop()
	}
}

// Changes returns a channel for one receiver. It has a value if an object or the Status has changed since the last receive.
func (c *Cache) Changes() <-chan struct{} {
	return c.changes
}

// List returns the objects of key, sorted by namespace and name. The caller must not modify them. The first call for a
// key starts its watch on source, and blocks until the initial list request has finished.
func (c *Cache) List(ctx context.Context, key Key, source Source) ([]metav1.Object, error) {
	list, err := c.waitForList(ctx, key, source)
	if err != nil {
		return nil, err
	}
	return list.listObjects(key.Namespace)
}

// Get is List for the one object with the given name. It returns nil if that object does not exist.
func (c *Cache) Get(ctx context.Context, key Key, source Source, name string) (metav1.Object, error) {
	list, err := c.waitForList(ctx, key, source)
	if err != nil {
		return nil, err
	}
	return list.getObject(key.Namespace, name)
}

// Status returns the combined state of all watches.
func (c *Cache) Status() Status {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	compareKeys := func(a, b Key) int { return strings.Compare(a.Resource, b.Resource) }
	var status Status
	for _, key := range slices.SortedFunc(maps.Keys(c.lists), compareKeys) {
		state := c.lists[key].getState()
		if state.connectionErr != nil && (status.ConnectionErr == nil || state.disconnectedAt.Before(status.DisconnectedAt)) {
			status.ConnectionErr = state.connectionErr
			status.DisconnectedAt = state.disconnectedAt
		}
		if state.isPolled && !slices.Contains(status.PolledResources, key.Resource) {
			status.PolledResources = append(status.PolledResources, key.Resource)
		}
	}
	return status
}

func (c *Cache) waitForList(ctx context.Context, key Key, source Source) (*watchedList, error) {
	list := c.findOrStartList(key, source)
	if list == nil {
		return nil, context.Canceled
	}
	select {
	case <-list.initialized:
		return list, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// findOrStartList returns a list that contains the objects of key, or nil if the cache is stopped. A readable list of
// all namespaces serves each single namespace too.
func (c *Cache) findOrStartList(key Key, source Source) *watchedList {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.isStopped {
		return nil
	}
	clusterKey := key
	clusterKey.Namespace = metav1.NamespaceAll
	if list := c.lists[clusterKey]; list != nil && list.getState().hasObjects {
		return list
	}
	if c.lists[key] == nil {
		c.lists[key] = startWatchedList(key, source, c.notifyChange)
	}
	return c.lists[key]
}

func (c *Cache) notifyChange() {
	select {
	case c.changes <- struct{}{}:
	default:
	}
}
