package chaos

import (
	"fmt"

	etcd "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/berth-sh/berth/test/harness"
)

// podKeyPrefix is the prefix of the keys of all pods in etcd.
const podKeyPrefix = "/registry/pods/"

// watchStoredPods passes every write to a pod to auditor until the test ends. It watches etcd, because a watch of the
// API server has gaps after a crash.
func watchStoredPods(c *harness.Cluster, auditor *podAuditor) {
	t := c.T()
	responses := c.ConnectToEtcd().Watch(t.Context(), podKeyPrefix, etcd.WithPrefix(), etcd.WithPrevKV(),
		etcd.WithRev(1))
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for response := range responses {
			for _, event := range response.Events {
				if err := dispatchPodEvent(event, auditor); err != nil {
					t.Error(err)
					return
				}
			}
		}
		if t.Context().Err() == nil {
			t.Error("the watch of etcd ended before the test")
		}
	}()
}

func dispatchPodEvent(event *etcd.Event, auditor *podAuditor) error {
	isDeletion := event.Type == etcd.EventTypeDelete
	stored := event.Kv
	if isDeletion {
		stored = event.PrevKv
	}
	pod, err := decodePod(stored.Key, stored.Value)
	if err != nil {
		return err
	}
	if isDeletion {
		auditor.observeDeletion(pod)
	} else {
		auditor.observeUpdate(pod)
	}
	return nil
}

func decodePod(key, value []byte) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, pod); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", key, err)
	}
	return pod, nil
}

// newStoredPodLister returns a function that lists the pods in etcd, which is available while the API server is not.
func newStoredPodLister(c *harness.Cluster) func() []*corev1.Pod {
	t := c.T()
	etcdClient := c.ConnectToEtcd()
	return func() []*corev1.Pod {
		response, err := etcdClient.Get(t.Context(), podKeyPrefix, etcd.WithPrefix())
		if err != nil {
			t.Errorf("listing the pods in etcd: %v", err)
			return nil
		}
		var pods []*corev1.Pod
		for _, stored := range response.Kvs {
			pod, err := decodePod(stored.Key, stored.Value)
			if err != nil {
				t.Error(err)
				continue
			}
			pods = append(pods, pod)
		}
		return pods
	}
}
