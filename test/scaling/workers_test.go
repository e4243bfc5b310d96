package scaling

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/workers"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
)

// BenchmarkWorkerJobs reconciles every worker Job once. Of each ten Jobs, one runs on a worker of its own and nine wait.
// The fake client copies objects through JSON, which is slower than the controller's cache. The Jobs already have the
// status that the controller gives them, so it writes nothing.
func BenchmarkWorkerJobs(b *testing.B) {
	runAtTwoSizes(b, "jobs", 200, func(b *testing.B, jobCount int) func() {
		var objects []client.Object
		var requests []reconcile.Request
		for index := range jobCount {
			job := NewWorkerJob(NewPod(fmt.Sprint("job-", index), "vram=1Gi"))
			if index%10 == 0 {
				workerName := fmt.Sprint("worker-", index)
				claimed, _, err := workerjob.Claim(job, workerName, time.Now())
				RequireNoError(b, err)
				job = claimed
				objects = append(objects, newWorkerObjects(workerName)...)
			} else {
				job = cmp.Or(workerjob.SyncUnclaimed(job, time.Now()), job)
			}
			objects = append(objects, job)
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
		}
		apiClient := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(objects...).Build()
		reconciler := workers.NewReconciler(apiClient, apiClient, &events.FakeRecorder{}, clock.RealClock{}, v1alpha1.DefaultNamespace)
		return func() {
			for _, request := range requests {
				_, err := reconciler.ReconcileJob(b.Context(), request)
				RequireNoError(b, err)
			}
		}
	})
}

// newWorkerObjects returns a GPUWorker for the default namespace, and its Lease, which lasts an hour.
func newWorkerObjects(workerName string) []client.Object {
	return []client.Object{
		&v1alpha1.GPUWorker{Name: workerName, Status: v1alpha1.GPUWorkerStatus{Namespaces: []string{metav1.NamespaceDefault}}},
		&coordinationv1.Lease{
			Namespace: v1alpha1.DefaultNamespace,
			Name:      objectname.ForWorkerLease(workerName),
			Spec:      coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(3600))},
		},
	}
}
