package cluster

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// watchSet is the informers of one connection. Its fields are immutable.
type watchSet struct {
	stop            context.CancelFunc
	worker          cache.SharedInformer
	priorityClasses cache.SharedInformer
	// jobsByNamespace has an informer for each namespace, because the credential has no cluster-wide right to Jobs.
	jobsByNamespace map[string]cache.SharedInformer
}

// restartWatches replaces the informers with new ones, which run until ctx ends.
func (c *Client) restartWatches(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	startInformer := func(listWatch *cache.ListWatch, object runtime.Object) cache.SharedInformer {
		informer := cache.NewSharedInformer(listWatch, object, 0)
		// Both calls fail only for an informer that has been started.
		_ = informer.SetTransform(trimJob)
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { c.opts.OnChange() },
			UpdateFunc: func(any, any) { c.opts.OnChange() },
			DeleteFunc: func(any) { c.opts.OnChange() },
		})
		go informer.RunWithContext(ctx)
		go func() {
			if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
				c.opts.OnChange()
			}
		}()
		return informer
	}
	ownName := fields.OneTermEqualSelector(metav1.ObjectNameField, c.workerName)
	workerListWatch := cache.NewListWatchFromClient(c.berth, "gpuworkers", metav1.NamespaceAll, ownName)
	classListWatch := cache.NewListWatchFromClient(c.scheduling, "priorityclasses", metav1.NamespaceAll, fields.Everything())
	watches := &watchSet{
		stop:            stop,
		worker:          startInformer(workerListWatch, &v1alpha1.GPUWorker{}),
		priorityClasses: startInformer(classListWatch, &schedulingv1.PriorityClass{}),
		jobsByNamespace: map[string]cache.SharedInformer{},
	}
	for _, namespace := range c.opts.Namespaces {
		watches.jobsByNamespace[namespace] = startInformer(c.newJobListWatch(namespace), &batchv1.Job{})
	}
	if oldWatches := c.watches.Swap(watches); oldWatches != nil {
		oldWatches.stop()
	}
}

// newJobListWatch returns a ListWatch of the Jobs of namespace, which records its responses for IsRevoked.
func (c *Client) newJobListWatch(namespace string) *cache.ListWatch {
	jobs := cache.NewListWatchFromClient(c.batch, "jobs", namespace, fields.Everything())
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := jobs.ListWithContext(ctx, options)
			c.denials.recordResponse(namespace, err, time.Now())
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := jobs.WatchWithContext(ctx, options)
			c.denials.recordResponse(namespace, err, time.Now())
			return watcher, err
		},
	}
}

// trimJob keeps only the identity of a Job that no worker will run. Writes never use a cached Job.
func trimJob(object any) (any, error) {
	job, isJob := object.(*batchv1.Job)
	if !isJob {
		return object, nil
	}
	if !workerjob.IsManaged(job) || workerjob.IsFinished(job) {
		return &batchv1.Job{Namespace: job.Namespace, Name: job.Name, UID: job.UID, ResourceVersion: job.ResourceVersion}, nil
	}
	job.ManagedFields = nil
	return job, nil
}

// FindWorker returns the cached GPUWorker, or nil if it is unknown. The caller must not modify it.
func (c *Client) FindWorker() *v1alpha1.GPUWorker {
	watches := c.watches.Load()
	if watches == nil {
		return nil
	}
	return findObject[*v1alpha1.GPUWorker](watches.worker, c.workerName)
}

// ListPriorityClasses returns the cached PriorityClasses, and whether they have been listed.
func (c *Client) ListPriorityClasses() (classes []*schedulingv1.PriorityClass, hasSynced bool) {
	watches := c.watches.Load()
	if watches == nil || !watches.priorityClasses.HasSynced() {
		return nil, false
	}
	return listObjects[*schedulingv1.PriorityClass](watches.priorityClasses), true
}

// ListJobs returns the cached Jobs. The caller must not modify them.
func (c *Client) ListJobs() []*batchv1.Job {
	watches := c.watches.Load()
	if watches == nil {
		return nil
	}
	var jobs []*batchv1.Job
	for _, informer := range watches.jobsByNamespace {
		// Until then, the cache may lack the Job that should run first.
		if informer.HasSynced() {
			jobs = append(jobs, listObjects[*batchv1.Job](informer)...)
		}
	}
	return jobs
}

// FindJob returns a cached Job, which is nil if it does not exist, and whether its namespace has been listed.
func (c *Client) FindJob(name types.NamespacedName) (job *batchv1.Job, isKnown bool) {
	watches := c.watches.Load()
	if watches == nil {
		return nil, false
	}
	informer := watches.jobsByNamespace[name.Namespace]
	if informer == nil || !informer.HasSynced() {
		return nil, false
	}
	return findObject[*batchv1.Job](informer, name.String()), true
}

func findObject[Object runtime.Object](informer cache.SharedInformer, key string) Object {
	// An informer's store returns no errors.
	item, _, _ := informer.GetStore().GetByKey(key)
	object, _ := item.(Object)
	return object
}

func listObjects[Object runtime.Object](informer cache.SharedInformer) []Object {
	var objects []Object
	for _, item := range informer.GetStore().List() {
		objects = append(objects, item.(Object))
	}
	return objects
}
