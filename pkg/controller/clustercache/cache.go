// Package clustercache watches the objects that offline scheduling needs, for the reconcilers of GPUNodePools.
//
// The manager's own cache has only summaries of bound pods and of nodes. This one is larger, so it starts on the first
// read and stops when the last pool is deleted.
package clustercache

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/kube"
)

// syncTimeout limits how long a read waits for the first list of a kind. The list continues for the next read.
const syncTimeout = time.Minute

// Cache is a client.Reader that watches each kind from its first read. The objects that it returns share memory with
// the cache, and must not be modified. It is safe for concurrent use.
type Cache struct {
	newInformers func() (cache.Cache, error)
	mapper       meta.RESTMapper
	apiReader    client.Reader

	mutex sync.Mutex
	// informers and stop are nil while the cache is stopped.
	informers cache.Cache
	stop      context.CancelFunc
	// observed has the informers that have the handler.
	observed map[cache.Informer]bool
	handler  toolscache.ResourceEventHandler
}

// New returns a Cache that is stopped, and that uses the connection of mgr.
func New(mgr manager.Manager) *Cache {
	options := cache.Options{
		HTTPClient:                   mgr.GetHTTPClient(),
		Mapper:                       mgr.GetRESTMapper(),
		Scheme:                       newScheme(),
		DefaultTransform:             trimObject,
		DefaultUnsafeDisableDeepCopy: new(true),
	}
	return &Cache{
		newInformers: func() (cache.Cache, error) { return cache.New(mgr.GetConfig(), options) },
		mapper:       mgr.GetRESTMapper(),
		apiReader:    mgr.GetAPIReader(),
	}
}

func newScheme() *runtime.Scheme {
	scheme := kube.NewScheme()
	utilruntime.Must(kueue.AddToScheme(scheme))
	return scheme
}

// SetEventHandler sets the handler that receives the events of the kinds that are passed to Observe.
func (c *Cache) SetEventHandler(handler toolscache.ResourceEventHandler) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.handler = handler
}

// Get implements client.Reader.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	informers, err := c.start(ctx)
	if err != nil {
		return err
	}
	return informers.Get(ctx, key, object, options...)
}

// List implements client.Reader.
func (c *Cache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	informers, err := c.start(ctx)
	if err != nil {
		return err
	}
	if err := informers.List(ctx, list, options...); err != nil {
		return fmt.Errorf("reading the %T: %w", list, err)
	}
	return nil
}

// Observe sends the events of the kind of object to the handler, until the cache stops. Further calls have no effect.
func (c *Cache) Observe(ctx context.Context, object client.Object) error {
	informers, err := c.start(ctx)
	if err != nil {
		return err
	}
	informer, err := informers.GetInformer(ctx, object, cache.BlockUntilSynced(false))
	if err != nil {
		return fmt.Errorf("getting the informer of %T: %w", object, err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.informers != informers || c.observed[informer] {
		return nil
	}
	if _, err := informer.AddEventHandler(c.handler); err != nil {
		return fmt.Errorf("adding the event handler for %T: %w", object, err)
	}
	c.observed[informer] = true
	return nil
}

// Stop ends all watches and frees the objects. The next read starts the cache again.
func (c *Cache) Stop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stop != nil {
		c.stop()
	}
	c.informers = nil
	c.stop = nil
	c.observed = nil
}

// start returns the running informers, and starts them if the cache is stopped.
func (c *Cache) start(ctx context.Context) (cache.Cache, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.informers != nil {
		return c.informers, nil
	}
	informers, err := c.newInformers()
	if err != nil {
		return nil, fmt.Errorf("creating the cluster cache: %w", err)
	}
	// The watches outlive the read that starts them.
	runCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		if err := informers.Start(runCtx); err != nil {
			log.FromContext(runCtx).Error(err, "Failed to run the cluster cache")
		}
	}()
	if !informers.WaitForCacheSync(ctx) {
		stop()
		return nil, fmt.Errorf("starting the cluster cache: %w", ctx.Err())
	}
	c.informers = informers
	c.stop = stop
	c.observed = map[cache.Informer]bool{}
	return informers, nil
}
