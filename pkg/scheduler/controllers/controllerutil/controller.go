// Package controllerutil runs a reconcile loop over an informer. The controllers inside berth-scheduler use it because
// controller-runtime's work queue metrics conflict with those of kube-scheduler.
package controllerutil

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// The bounds of the exponential backoff after a failed reconcile.
const (
	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = 10 * time.Second
)

// ReconcileFunc reconciles the object with the given key. object is nil if it was deleted. A positive requeueAfter
// schedules another call. An error schedules one with backoff instead.
type ReconcileFunc[T runtime.Object] func(ctx context.Context, key string, object T) (requeueAfter time.Duration, err error)

// GetCachedObject returns the object with the given key, or nil if store has none.
func GetCachedObject[T runtime.Object](store cache.Store, key string) T {
	item, _, _ := store.GetByKey(key) // An informer's store returns no error.
	object, _ := item.(T)
	return object
}

// ReconcileMatching synchronously reconciles each object in store that matches. Errors are only logged, because a
// later Start reconciles every object again.
func ReconcileMatching[T runtime.Object](ctx context.Context, store cache.Store, matches func(T) bool, reconcile ReconcileFunc[T]) {
	for _, key := range store.ListKeys() {
		item, exists, _ := store.GetByKey(key) // An informer's store returns no error.
		if !exists {
			continue
		}
		object := item.(T)
		if !matches(object) {
			continue
		}
		if _, err := reconcile(ctx, key, object); err != nil {
			klog.FromContext(ctx).Error(err, "Failed to reconcile", "key", key)
		}
	}
}

// Start reconciles the objects of a synced informer in the background until ctx is canceled. There is one worker, so
// reconcile is never called concurrently.
func Start[T runtime.Object](ctx context.Context, informer cache.SharedInformer, reconcile ReconcileFunc[T]) error {
	queue := NewQueue(informer.GetStore(), reconcile)
	queue.Start(ctx, 1)
	enqueue := func(object any) {
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
			queue.Add(key)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, newObject any) { enqueue(newObject) },
		DeleteFunc: enqueue,
	})
	if err != nil {
		return fmt.Errorf("adding the event handler: %w", err)
	}
	return nil
}

// Queue reconciles the objects whose keys are added to it. It is safe for concurrent use.
type Queue[T runtime.Object] struct {
	store     cache.Store
	queue     workqueue.TypedRateLimitingInterface[string]
	reconcile ReconcileFunc[T]
}

// NewQueue returns a Queue for the objects in store. The keys that are added wait until Start is called.
func NewQueue[T runtime.Object](store cache.Store, reconcile ReconcileFunc[T]) *Queue[T] {
	rateLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](minRetryDelay, maxRetryDelay)
	return &Queue[T]{
		store:     store,
		queue:     workqueue.NewTypedRateLimitingQueue(rateLimiter),
		reconcile: reconcile,
	}
}

// Start runs workers in the background until ctx is canceled. No two workers reconcile one key at the same time.
func (q *Queue[T]) Start(ctx context.Context, workerCount int) {
	context.AfterFunc(ctx, q.queue.ShutDown)
	for range workerCount {
		go q.runWorker(ctx)
	}
}

// Add schedules a reconcile of the object with the given key. It does not block.
func (q *Queue[T]) Add(key string) {
	q.queue.Add(key)
}

func (q *Queue[T]) runWorker(ctx context.Context) {
	for {
		key, isShutDown := q.queue.Get()
		if isShutDown {
			return
		}
		q.processKey(ctx, key)
		q.queue.Done(key)
	}
}

func (q *Queue[T]) processKey(ctx context.Context, key string) {
	requeueAfter, err := q.reconcile(ctx, key, GetCachedObject[T](q.store, key))
	if err != nil {
		klog.FromContext(ctx).Error(err, "Failed to reconcile", "key", key)
		q.queue.AddRateLimited(key)
		return
	}
	q.queue.Forget(key)
	if requeueAfter > 0 {
		q.queue.AddAfter(key, requeueAfter)
	}
}
