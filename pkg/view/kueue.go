package view

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// listKueueWorkloads returns Kueue's Workloads in a namespace, or in all if namespace is empty. A cluster without Kueue
// has none.
func (r *Reader) listKueueWorkloads(ctx context.Context, namespace string) ([]kueue.Workload, error) {
	kinds, err := r.listServedKinds(ctx, kueue.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	if !kinds.Has("Workload") {
		return nil, nil
	}
	return r.listWatchable[kueue.Workload](ctx, "workloads", namespace, r.clients.Kueue.KueueV1beta2().Workloads(namespace))
}

// resolveWorkloads adds the reservations and the pending pods of objects.Workloads to objects.
func (r *Reader) resolveWorkloads(ctx context.Context, objects *simulate.Objects) error {
	if len(objects.Workloads) == 0 {
		return nil
	}
	kueueClient := r.clients.Kueue.KueueV1beta2()
	checks, err := r.listWatchable[kueue.AdmissionCheck](ctx, "admissionchecks", "", kueueClient.AdmissionChecks())
	if err != nil {
		return err
	}
	flavors, err := r.listWatchable[kueue.ResourceFlavor](ctx, "resourceflavors", "", kueueClient.ResourceFlavors())
	if err != nil {
		return err
	}
	cluster, err := r.readRewriting(ctx)
	if err != nil {
		return err
	}
	return objects.ResolveWorkloads(simulate.KueueInputs{
		Flavors:      flavors,
		Checks:       checks,
		FindRewriter: cluster.findRewriter,
		ListPods:     func(namespace string) ([]corev1.Pod, error) { return r.listPodsInNamespace(ctx, namespace) },
	})
}
