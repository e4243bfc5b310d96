package watchcache

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// PollInterval is the delay before a request is repeated that failed for a missing permission or a missing CRD.
const PollInterval = 30 * time.Second

// maxReconnectDelay bounds the backoff after any other failure.
const maxReconnectDelay = 4 * time.Second

// listState is the result of the latest requests for a list.
type listState struct {
	// hasObjects is false until a list request has succeeded, and again after one has been denied.
	hasObjects bool
	// listErr is the reason that hasObjects is false.
	listErr        error
	connectionErr  error
	disconnectedAt time.Time
	isPolled       bool
}

// watchedList is both the source and the store of a reflector, so that it sees the result of every request.
type watchedList struct {
	key          Key
	source       Source
	notifyChange func()
	stop         context.CancelFunc
	// initialized is closed when the first list request has succeeded or failed.
	initialized     chan struct{}
	markInitialized func()

	mutex   sync.Mutex
	state   listState
	objects map[cache.ObjectName]metav1.Object
	// sortedNames caches the sorted keys of objects. It is nil after one has been added or removed.
	sortedNames []cache.ObjectName
}

func startWatchedList(key Key, source Source, notifyChange func()) *watchedList {
	// Failures are reported through Status, so the reflector's log is discarded.
	logger := logr.Discard()
	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), logger))
	list := &watchedList{key: key, source: source, notifyChange: notifyChange, stop: stop, initialized: make(chan struct{})}
	list.markInitialized = sync.OnceFunc(func() { close(list.initialized) })

	listWatch := &cache.ListWatch{ListWithContextFunc: list.requestList, WatchFuncWithContext: list.requestWatch}
	reflector := cache.NewReflectorWithOptions(listThenWatch{listWatch}, nil, list, cache.ReflectorOptions{
		Name:   key.Resource,
		Logger: &logger,
		Backoff: &wait.Backoff{
			Duration: 500 * time.Millisecond,
			Factor:   2,
			Jitter:   0.25,
			Cap:      maxReconnectDelay,
			Steps:    math.MaxInt,
		},
	})
	go reflector.RunWithContext(ctx)
	return list
}

// listThenWatch turns off the reflector's streaming list, with which a denied watch and a denied list look the same.
type listThenWatch struct {
	*cache.ListWatch
}

func (listThenWatch) IsWatchListSemanticsUnSupported() bool {
	return true
}

func (l *watchedList) requestList(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	options.FieldSelector = l.key.FieldSelector
	list, err := l.source.List(ctx, options)
	switch {
	case err == nil || isResourceVersionError(err):
	case isDenied(err):
		l.updateState(func(state *listState) { *state = listState{listErr: err} })
		l.markInitialized()
		sleep(ctx, PollInterval)
	default:
		l.recordConnectionError(err)
		l.markInitialized()
	}
	return list, err
}

func (l *watchedList) requestWatch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = l.key.FieldSelector
	watcher, err := l.source.Watch(ctx, options)
	switch {
	case isResourceVersionError(err):
	case err == nil || isDenied(err):
		l.updateState(func(state *listState) {
			state.connectionErr = nil
			state.isPolled = err != nil
		})
	default:
		l.recordConnectionError(err)
	}
	if isDenied(err) {
		sleep(ctx, PollInterval)
	}
	return watcher, err
}

func isDenied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// isResourceVersionError reports whether the reflector recovers from err by listing at another resource version.
func isResourceVersionError(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (l *watchedList) recordConnectionError(err error) {
	l.updateState(func(state *listState) {
		if !state.hasObjects && isDenied(state.listErr) {
			// The list stays denied. No reader depends on its objects, so they are not out of date.
			return
		}
		if state.connectionErr == nil {
			state.disconnectedAt = time.Now()
		}
		state.connectionErr = err
		if !state.hasObjects {
			state.listErr = err
		}
	})
}

func (l *watchedList) updateState(update func(*listState)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	update(&l.state)
	l.notifyChange()
}

func (l *watchedList) getState() listState {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.state
}

// listObjects returns the objects in namespace, or all objects if namespace is empty.
func (l *watchedList) listObjects(namespace string) ([]metav1.Object, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.state.hasObjects {
		return nil, l.state.listErr
	}
	if l.sortedNames == nil {
		for name := range l.objects {
			l.sortedNames = append(l.sortedNames, name)
		}
		slices.SortFunc(l.sortedNames, func(a, b cache.ObjectName) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	var objects []metav1.Object
	for _, name := range l.sortedNames {
		if namespace == metav1.NamespaceAll || name.Namespace == namespace {
			objects = append(objects, l.objects[name])
		}
	}
	return objects, nil
}

func (l *watchedList) getObject(namespace, name string) (metav1.Object, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.state.hasObjects {
		return nil, l.state.listErr
	}
	return l.objects[cache.NewObjectName(namespace, name)], nil
}
