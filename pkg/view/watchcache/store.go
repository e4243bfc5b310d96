package watchcache

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

var _ cache.ReflectorStore = (*watchedList)(nil)

// Add implements cache.ReflectorStore.
func (l *watchedList) Add(item any) error {
	return l.Update(item)
}

// Update implements cache.ReflectorStore.
func (l *watchedList) Update(item any) error {
	object, err := trimObject(item)
	if err != nil {
		return err
	}
	name := cache.MetaObjectToName(object)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.objects[name] == nil {
		l.sortedNames = nil
	}
	l.objects[name] = object
	l.notifyChange()
	return nil
}

// Delete implements cache.ReflectorStore.
func (l *watchedList) Delete(item any) error {
	name, err := cache.ObjectToName(item)
	if err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.objects, name)
	l.sortedNames = nil
	l.notifyChange()
	return nil
}

// Replace implements cache.ReflectorStore.
func (l *watchedList) Replace(items []any, _ string) error {
	objects := make(map[cache.ObjectName]metav1.Object, len(items))
	for _, item := range items {
		object, err := trimObject(item)
		if err != nil {
			return err
		}
		objects[cache.MetaObjectToName(object)] = object
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.objects = objects
	l.sortedNames = nil
	l.state = listState{hasObjects: true, isPolled: l.state.isPolled}
	l.markInitialized()
	l.notifyChange()
	return nil
}

// Resync implements cache.ReflectorStore. The reflector has no resync period, so it is never called.
func (l *watchedList) Resync() error {
	return nil
}

// trimObject removes the managed fields of item, which are about half of its size and which no report reads.
func trimObject(item any) (metav1.Object, error) {
	object, err := meta.Accessor(item)
	if err != nil {
		return nil, err
	}
	object.SetManagedFields(nil)
	return object, nil
}
