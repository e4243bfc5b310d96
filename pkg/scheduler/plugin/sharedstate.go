package plugin

import (
	"cmp"
	"os"

	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/bindgate"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/placeholder"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/resize"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduler/rightsizing"
	"github.com/berth-sh/berth/pkg/scheduling/contention"
)

// sharedState is common to the plugins of all profiles. With separate caches, two profiles could grant the same
// capacity.
type sharedState struct {
	clock   clock.Clock
	metrics *metrics.Scheduler
	pods    corelisters.PodLister
	// schedulerNames contains the names of this process's profiles.
	schedulerNames sets.Set[string]

	// cache contains the allocations of all pods and reservations.
	cache    *cache.Cache
	requeuer *hooks.Requeuer
	retrier  *hooks.Retrier
	pdbs     *preemption.PDBTracker
	evictor  *hooks.Evictor
	// groups explains the rejections of pod groups.
	groups *groupObserver
	// affinities identifies the new pods whose node scores depend on the affinity terms of existing pods.
	affinities *affinityIndex
	// otherSchedulers tracks the pods that other schedulers may be about to bind.
	otherSchedulers *contention.Tracker
	// placeholders makes the reservations in cache visible to the default scheduler.
	placeholders *placeholder.Publisher
	// bindGate delays or cancels a bind that could race with one of another scheduler.
	bindGate *bindgate.Gate
	// resizes changes the budgets of running pods.
	resizes *resize.Controller
	// sizer chooses the budgets of running, right-sized pods.
	sizer *rightsizing.Sizer
}

// GetNamespace returns the namespace of the scheduler's Lease and placeholder pods.
func GetNamespace() string {
	return cmp.Or(os.Getenv("POD_NAMESPACE"), v1alpha1.DefaultNamespace)
}

func newSharedState(
	logger klog.Logger, sched *scheduler.Scheduler, handle fwk.Handle, args config.BerthArgs,
	schedulerClock clock.WithTickerAndDelayedExecution,
) *sharedState {
	factory := handle.SharedInformerFactory()
	nodes := factory.Core().V1().Nodes().Lister()
	s := &sharedState{
		clock:           schedulerClock,
		metrics:         metrics.NewScheduler(),
		pods:            factory.Core().V1().Pods().Lister(),
		schedulerNames:  sets.KeySet(sched.Profiles),
		requeuer:        hooks.NewRequeuer(logger, sched, schedulerClock),
		evictor:         hooks.NewEvictor(handle, Name),
		affinities:      newAffinityIndex(),
		otherSchedulers: contention.NewTracker(),
	}
	s.pdbs = preemption.NewPDBTracker(factory.Policy().V1().PodDisruptionBudgets().Lister(), s.pods, s.clock, s.requeuer.Activate)
	s.placeholders = placeholder.New(placeholder.Options{
		Client:           handle.ClientSet(),
		Namespace:        GetNamespace(),
		Clock:            schedulerClock,
		ListReservations: s.listPlaceholderReservations,
	})
	s.cache = cache.New(cache.Options{
		Pods:                  s.pods,
		Requeuer:              s.requeuer,
		Clock:                 s.clock,
		Logger:                logger,
		Metrics:               s.metrics,
		NominationSlack:       args.NominationSlack,
		PodReservationTimeout: args.PodReservationTimeout,
		OnPlaceholderChange:   s.placeholders.Enqueue,
	})
	s.groups = newGroupObserver(s.cache, handle.SnapshotSharedLister())
	s.bindGate = &bindgate.Gate{
		Cache:               s.cache,
		Nodes:               nodes,
		Pods:                factory.Core().V1().Pods().Informer().GetIndexer(),
		OtherSchedulers:     s.otherSchedulers,
		Clock:               s.clock,
		PublishPlaceholders: s.placeholders.Publish,
	}
	s.resizes = resize.New(resize.Options{
		Client:          handle.ClientSet().CoreV1(),
		Pods:            factory.Core().V1().Pods().Informer().GetStore(),
		Cache:           s.cache,
		PDBs:            s.pdbs,
		Recorder:        handle.EventRecorder(),
		Metrics:         s.metrics,
		Clock:           s.clock,
		RequestTimeout:  args.BindTimeout,
		Evict:           s.evictor.Evict,
		IsRightSized:    s.cache.IsRightSized,
		RecommendBudget: s.recommendBudget,
	})
	return s
}
