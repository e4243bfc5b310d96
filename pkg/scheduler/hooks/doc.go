// Package hooks contains every place where Berth replaces or calls a part of kube-scheduler that is not an extension
// point of the scheduling framework. Kubernetes does not keep these parts stable.
//
// Each of the files below has one hook, and states why the framework is not sufficient and what the hook assumes about
// kube-scheduler. A contract test checks each assumption against the upstream code, so run the tests of this package
// first when you upgrade Kubernetes.
//
//   - beforecycle.go wraps Scheduler.NextEntity.
//   - configdefaults.go replaces the defaulting function of KubeSchedulerConfiguration.
//   - eventfilter.go wraps Scheduler.SchedulingQueue, Scheduler.NextEntity and Scheduler.FailureHandler.
//   - evictor.go calls the eviction function of the preemption executor.
//   - keepnomination.go wraps Scheduler.FailureHandler.
//   - literalevents.go wraps Scheduler.FailureHandler.
//   - nominator.go replaces the PodNominator of each profile.
//   - podgroup.go wraps Scheduler.SchedulePod and Scheduler.FailureHandler.
//   - podtransform.go replaces the transform of the pod informer.
//   - preemption.go replaces the victim selection of DefaultPreemption, and wraps its eviction.
//   - requeuer.go activates pods in the scheduling queue.
//   - retry.go wraps Scheduler.SchedulingQueue and Scheduler.FailureHandler.
//   - scheduledevents.go wraps each of Scheduler.Profiles.
//   - shortlist.go wraps Scheduler.SchedulePod.
//
// Install the hooks after the scheduler has been created, and before its informers start. OverrideConfigDefaults is
// the exception: it must be called before the configuration is loaded.
package hooks
