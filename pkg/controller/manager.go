// Package controller assembles berth-controller from the reconcilers in its subpackages.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/cardmetrics"
	"github.com/berth-sh/berth/pkg/controller/cardstatus"
	"github.com/berth-sh/berth/pkg/controller/clustercache"
	"github.com/berth-sh/berth/pkg/controller/conflicts"
	"github.com/berth-sh/berth/pkg/controller/dedicatednodes"
	"github.com/berth-sh/berth/pkg/controller/deviceplugins"
	"github.com/berth-sh/berth/pkg/controller/driverupgrade"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/controller/policystatus"
	"github.com/berth-sh/berth/pkg/controller/quarantine"
	"github.com/berth-sh/berth/pkg/controller/repacks"
	"github.com/berth-sh/berth/pkg/controller/scaledown"
	"github.com/berth-sh/berth/pkg/controller/scaleup"
	"github.com/berth-sh/berth/pkg/controller/throttleeviction"
	"github.com/berth-sh/berth/pkg/controller/usage"
	"github.com/berth-sh/berth/pkg/controller/workers"
	"github.com/berth-sh/berth/pkg/controller/workingsets"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/kube/metrics"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=create,namespace=berth-system
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,resourceNames=berth-controller,verbs=update,namespace=berth-system
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch,namespace=berth-system

// componentName is the name of the leader election Lease, and the reporting controller of events.
const componentName = "berth-controller"

// Options contains the values of berth-controller's flags.
type Options struct {
	// Namespace contains the Leases of agents and workers, and the leader election Lease.
	Namespace   string
	LeaderElect bool
	// HealthAddress is the address of /healthz and /readyz. An empty value disables them.
	HealthAddress string
	// MetricsAddress is the address of /metrics. The value "0" disables it.
	MetricsAddress string
	// MinHistory is how long a workload must have been measured before a smaller budget is recommended.
	MinHistory time.Duration
	// DedicatedNodes enables the taint on nodes that have cards.
	DedicatedNodes bool
	// Usage configures the chargeback history.
	Usage usage.Options
}

// Run runs the controller until ctx is canceled.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	mgr, err := manager.New(config, newManagerOptions(options))
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return fmt.Errorf("adding the health checks: %w", err)
	}
	if err := addReconcilers(ctx, mgr, options); err != nil {
		return fmt.Errorf("setting up (are Berth's CRDs installed?): %w", err)
	}
	if options.DedicatedNodes {
		if err := dedicatednodes.NewReconciler(mgr.GetClient()).SetupWithManager(mgr); err != nil {
			return fmt.Errorf("setting up --dedicated-nodes: %w", err)
		}
	}
	return mgr.Start(ctx)
}

func newManagerOptions(options Options) manager.Options {
	return manager.Options{
		Scheme: kube.NewScheme(),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: {
					Field:     fields.OneTermNotEqualSelector(v1alpha1.FieldNodeName, ""),
					Transform: podcache.Transform,
				},
				&batchv1.Job{}:          {Transform: workers.TrimJob},
				&corev1.Node{}:          {Transform: kube.TrimObject},
				&coordinationv1.Lease{}: {Namespaces: map[string]cache.Config{options.Namespace: {}}},
			},
		},
		// The pod informer stores *podcache.Pod, which the client cannot return.
		Client:                        client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Pod{}}}},
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              componentName,
		LeaderElectionNamespace:       options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        options.HealthAddress,
		Metrics:                       metrics.NewServerOptions(options.MetricsAddress),
	}
}

// addReconcilers adds the reconcilers that always run, with the indexes and the evictor that they share.
func addReconcilers(ctx context.Context, mgr manager.Manager, options Options) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.GPUCard{}, v1alpha1.FieldNodeName, kube.IndexByNodeName)
	if err != nil {
		return fmt.Errorf("indexing GPUCards by node: %w", err)
	}
	pods, err := newPodCache(ctx, mgr)
	if err != nil {
		return err
	}
	cachedClient := mgr.GetClient()
	apiReader := mgr.GetAPIReader()
	recorder := mgr.GetEventRecorder(componentName)
	realClock := clock.RealClock{}
	evictor := eviction.NewEvictor(cachedClient, recorder, realClock)
	clusterCache := clustercache.New(mgr)
	conflictReconciler := conflicts.NewReconciler(cachedClient, pods, recorder)

	return errors.Join(
		cardstatus.NewReconciler(cachedClient, pods, realClock, options.Namespace).SetupWithManager(ctx, mgr),
		policystatus.NewReconciler(cachedClient, realClock).SetupWithManager(mgr),
		workingsets.NewReconciler(cachedClient, apiReader, pods, realClock, options.MinHistory).SetupWithManager(mgr),
		quarantine.NewReconciler(cachedClient, pods, evictor).SetupWithManager(mgr),
		driverupgrade.NewReconciler(cachedClient, pods, evictor, realClock).SetupWithManager(mgr),
		repacks.NewReconciler(cachedClient, pods, evictor, recorder, realClock).SetupWithManager(mgr),
		scaleup.NewReconciler(cachedClient, apiReader, clusterCache, recorder, realClock, options.Namespace).SetupWithManager(mgr),
		scaledown.NewReconciler(cachedClient, apiReader, clusterCache, recorder, realClock).SetupWithManager(mgr),
		scaledown.NewTaintReconciler(cachedClient, recorder, realClock).SetupWithManager(mgr),
		throttleeviction.NewReconciler(cachedClient, apiReader, evictor, recorder, realClock).SetupWithManager(mgr),
		deviceplugins.NewReconciler(cachedClient, realClock, options.Namespace).SetupWithManager(mgr),
		workers.NewReconciler(cachedClient, apiReader, recorder, realClock, options.Namespace).SetupWithManager(mgr),
		conflictReconciler.SetupWithManager(mgr),
		usage.SetupWithManager(mgr, realClock, options.Usage),
		cardmetrics.NewCollector(mgr.GetCache(), pods, evictor, conflictReconciler.FailedPodCount).SetupWithManager(mgr),
	)
}

// newPodCache returns a cache over the manager's pod informer, which is synced before any reconciler starts.
func newPodCache(ctx context.Context, mgr manager.Manager) (*podcache.Cache, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return nil, fmt.Errorf("getting the pod informer: %w", err)
	}
	indexInformer, hasIndexer := informer.(toolscache.SharedIndexInformer)
	if !hasIndexer {
		return nil, fmt.Errorf("the pod informer has type %T, expected a SharedIndexInformer", informer)
	}
	return podcache.New(indexInformer.GetIndexer())
}
