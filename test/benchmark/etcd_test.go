package benchmark

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
)

// The prefixes under which the API server stores each resource in etcd.
const (
	cardKeyPrefix          = "/registry/berth.sh/gpucards/"
	eventKeyPrefix         = "/registry/events/"
	leaseKeyPrefix         = "/registry/leases/"
	nodeKeyPrefix          = "/registry/minions/"
	podKeyPrefix           = "/registry/pods/"
	resourceClaimKeyPrefix = "/registry/resourceclaims/"
	resourceSliceKeyPrefix = "/registry/resourceslices/"
)

// storeObjects writes objects to etcd, and waits until the API server serves the last one.
func (e *testEnv) storeObjects[T client.Object](keyPrefix string, objects []T) {
	if len(objects) == 0 {
		return
	}
	kind, err := e.Client.GroupVersionKindFor(objects[0])
	e.RequireNoError(err)
	encoder := e.newStorageEncoder(kind)
	isPod := keyPrefix == podKeyPrefix

	// The objects of one transaction share a revision, so a watch that resumes within it loses the rest. The pods
	// that a benchmark watches therefore get one transaction each.
	batchSize := 100
	if isPod && objects[0].GetNamespace() == backlogNamespace {
		batchSize = 1
	}
	for batch := range slices.Chunk(objects, batchSize) {
		var puts []etcd.Op
		for _, object := range batch {
			// A pod keeps its UID, because its grant refers to it.
			if !isPod || object.GetUID() == "" {
				object.SetUID(uuid.NewUUID())
			}
			object.SetResourceVersion("")
			object.SetCreationTimestamp(metav1.Now())
			object.GetObjectKind().SetGroupVersionKind(kind)
			value, err := runtime.Encode(encoder, object)
			e.RequireNoError(err)
			puts = append(puts, etcd.OpPut(path.Join(keyPrefix, object.GetNamespace(), object.GetName()), string(value)))
		}
		_, err := e.etcdClient.Txn(e.Context()).Then(puts...).Commit()
		e.RequireNoError(err)
	}
	e.waitUntilCached(kind, objects[len(objects)-1])
}

// newStorageEncoder returns the API server's storage format: JSON for custom resources, and protobuf for the rest.
func (e *testEnv) newStorageEncoder(kind schema.GroupVersionKind) runtime.Encoder {
	scheme := e.Client.Scheme()
	if kind.Group == v1alpha1.Group {
		return json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{})
	}
	return protobuf.NewSerializer(scheme, scheme)
}

// waitUntilCached waits until the API server's watch cache has object.
func (e *testEnv) waitUntilCached(kind schema.GroupVersionKind, object client.Object) {
	cached := &metav1.PartialObjectMetadata{}
	cached.SetGroupVersionKind(kind)
	e.WaitUntil(func() error {
		fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
		if err := e.Client.Get(e.Context(), client.ObjectKeyFromObject(object), cached, fromCache); err != nil {
			return err
		}
		return CheckValue("UID", cached.UID, object.GetUID())
	})
}

// deleteKeys deletes all keys under keyPrefixes, and waits until the API server serves pods again.
func (e *testEnv) deleteKeys(keyPrefixes ...string) {
	// The API server's watch cannot process a large deletion as one event.
	const pageSize = 2000
	for _, keyPrefix := range keyPrefixes {
		for {
			page, err := e.etcdClient.Get(e.Context(), keyPrefix, etcd.WithPrefix(), etcd.WithKeysOnly(),
				etcd.WithLimit(pageSize))
			e.RequireNoError(err)
			if len(page.Kvs) == 0 {
				break
			}
			firstKey := string(page.Kvs[0].Key)
			lastKey := string(page.Kvs[len(page.Kvs)-1].Key)
			// The end of a range is exclusive, so a zero byte is appended to include lastKey.
			_, err = e.etcdClient.Delete(e.Context(), firstKey, etcd.WithRange(lastKey+"\x00"))
			e.RequireNoError(err)
		}
	}
	e.WaitUntil(func() error {
		return e.Client.List(e.Context(), &corev1.PodList{}, client.Limit(1))
	})
}

// countWrites returns the number of writes to etcd so far, without the renewals of the components' Leases.
func (e *testEnv) countWrites() int64 {
	// Each write increments etcd's revision, and each write to a Lease increments the Version of its key. The key range
	// selects the components' Leases: it starts after the agents' Leases, which are many and never renewed, and ends
	// after kube-system ("0" is the character after "/").
	leases, err := e.etcdClient.Get(e.Context(), leaseKeyPrefix+"berth-system/berth-c",
		etcd.WithRange(leaseKeyPrefix+"kube-system0"), etcd.WithKeysOnly())
	e.RequireNoError(err)
	writeCount := leases.Header.Revision
	for _, lease := range leases.Kvs {
		if !strings.Contains(string(lease.Key), "agent") {
			writeCount -= lease.Version
		}
	}
	return writeCount
}

// waitForWritesToStop waits until etcd has had no write for quietPeriod, and returns the time of the last write.
func (e *testEnv) waitForWritesToStop(quietPeriod time.Duration) time.Time {
	writeCount := e.countWrites()
	lastWriteTime := time.Now()
	err := wait.PollUntilContextCancel(e.Context(), 100*time.Millisecond, false, func(context.Context) (bool, error) {
		if newCount := e.countWrites(); newCount != writeCount {
			writeCount = newCount
			lastWriteTime = time.Now()
		}
		return time.Since(lastWriteTime) >= quietPeriod, nil
	})
	e.RequireNoError(err)
	return lastWriteTime
}
