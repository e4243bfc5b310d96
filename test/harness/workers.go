package harness

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/kube/workercredential"
)

// WorkerClient makes a worker's API requests one at a time, with a worker's credential, so that a test of the cluster's
// side controls their order. It runs no container.
type WorkerClient struct {
	client.WithWatch
	Name string

	cluster   *Cluster
	namespace string
}

// NewWorkerClient creates a GPUWorker for the Jobs of namespace, and waits until it is Ready with 20Gi of free VRAM.
func (c *Cluster) NewWorkerClient(name, namespace string) *WorkerClient {
	c.t.Helper()
	options := workercredential.Options{WorkerName: name, BerthNamespace: v1alpha1.DefaultNamespace, JobNamespaces: []string{namespace}}
	kubeconfig, err := workercredential.Create(c.Context(), c.AdminConfig, options)
	c.RequireNoError(err)
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	c.RequireNoError(err)
	config.QPS = -1
	worker := &WorkerClient{WithWatch: c.NewClient(config), Name: name, cluster: c, namespace: namespace}
	// The API server's authorizer reads the new roles from a cache.
	c.WaitUntil(func() error { return worker.List(c.Context(), &batchv1.JobList{}, client.InNamespace(namespace)) })
	worker.RenewLease(time.Hour)
	worker.PublishStatus(v1alpha1.ReasonAccepting, "20Gi")
	return worker
}

// RenewLease renews the worker's Lease once, so that it expires after duration.
func (w *WorkerClient) RenewLease(duration time.Duration) {
	c := w.cluster
	c.t.Helper()
	c.WaitUntil(func() error {
		lease := &coordinationv1.Lease{Namespace: v1alpha1.DefaultNamespace, Name: objectname.ForWorkerLease(w.Name)}
		if err := w.Get(c.Context(), client.ObjectKeyFromObject(lease), lease); err != nil {
			return err
		}
		lease.Spec.RenewTime = new(metav1.NowMicro())
		lease.Spec.LeaseDurationSeconds = new(int32(duration.Seconds()))
		return w.Update(c.Context(), lease)
	})
}

// PublishStatus reports one card of 24Gi and the reason of the Accepting condition, and waits until the Ready condition
// has the same reason.
func (w *WorkerClient) PublishStatus(reason, freeVRAM string) {
	c := w.cluster
	c.t.Helper()
	accepting := metav1.Condition{Type: v1alpha1.ConditionAccepting, Status: metav1.ConditionFalse, Reason: reason, Message: "set by the test"}
	if reason == v1alpha1.ReasonAccepting {
		accepting.Status = metav1.ConditionTrue
	}
	c.WaitUntil(func() error {
		worker := &v1alpha1.GPUWorker{}
		if err := w.Get(c.Context(), client.ObjectKey{Name: w.Name}, worker); err != nil {
			return err
		}
		worker.Status.Namespaces = []string{w.namespace}
		worker.Status.Cards = []v1alpha1.WorkerCard{{
			Name:     "0000-01-00-0",
			Hardware: v1alpha1.Hardware{Vendor: v1alpha1.VendorNVIDIA, Model: "rtx-4090", VRAM: new(resource.MustParse("24Gi"))},
			Healthy:  true,
			Free:     resource.MustParse(freeVRAM),
		}}
		meta.SetStatusCondition(&worker.Status.Conditions, accepting)
		return w.Status().Update(c.Context(), worker)
	})
	c.WaitForOutput("get gpuworker "+w.Name, reason)
}

// GetJob returns a Job of the worker's namespace.
func (w *WorkerClient) GetJob(name string) *batchv1.Job {
	w.cluster.t.Helper()
	job := &batchv1.Job{}
	w.cluster.RequireNoError(w.Get(w.cluster.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, job))
	return job
}

// ClaimJob waits until a Job is claimable, and claims it.
func (w *WorkerClient) ClaimJob(name string) workerjob.Attempt {
	c := w.cluster
	c.t.Helper()
	var attempt workerjob.Attempt
	c.WaitUntil(func() error {
		claimed, newAttempt, err := workerjob.Claim(w.GetJob(name), w.Name, time.Now())
		if err != nil {
			return err
		}
		attempt = newAttempt
		return w.Status().Update(c.Context(), claimed)
	})
	return attempt
}

// FinishJob ends attempt of the named Job.
func (w *WorkerClient) FinishJob(name string, attempt workerjob.Attempt, result workerjob.Result) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		finished, err := workerjob.Finish(w.GetJob(name), attempt, result, time.Now())
		if err != nil {
			return err
		}
		return w.Status().Update(w.cluster.Context(), finished)
	})
}
