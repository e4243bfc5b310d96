package metrics

import "github.com/prometheus/client_golang/prometheus"

// Scheduler contains the metrics that berth-scheduler adds to those of kube-scheduler.
type Scheduler struct {
	*Set
	PodAllocations Metric

	Placements            *prometheus.CounterVec
	Rejections            *prometheus.CounterVec
	Preemptions           *prometheus.CounterVec
	PreemptionVictims     *prometheus.CounterVec
	Reservations          *prometheus.CounterVec
	ReservationReleases   *prometheus.CounterVec
	AdmissionCheckUpdates *prometheus.CounterVec
	RepackTransitions     *prometheus.CounterVec
	ResizeTransitions     *prometheus.CounterVec

	counters []*prometheus.CounterVec
}

// NewScheduler returns the metrics of berth-scheduler.
func NewScheduler() *Scheduler {
	s := &Scheduler{Set: &Set{}}
	s.PodAllocations = s.addGauge("berth_scheduler_holders",
		"Number of pods that have capacity allocated, by state: bound, reserved (bind in flight), "+
			"nominated, or promised (reserved for a Workload or GPURepack).", "standing")
	s.Placements = s.newCounterVec("berth_scheduler_placements_total",
		"Number of binds of GPU pods, by result: bound or failed.", "result")
	s.Rejections = s.newCounterVec("berth_scheduler_rejections_total",
		"Number of scheduling cycles that found no node for a GPU pod, by reason: invalid_request, no_fit, "+
			"blocked_by_pdb, awaiting_victims, awaiting_reservation, ungranted_usage, search_limit or resized.", "reason")
	s.Preemptions = s.newCounterVec("berth_scheduler_preemptions_total",
		"Number of preemptions that were started.")
	s.PreemptionVictims = s.newCounterVec("berth_scheduler_preemption_victims_total",
		"Number of pods that were selected as preemption victims.")
	s.Reservations = s.newCounterVec("berth_scheduler_reservations_total",
		"Number of times that capacity was reserved for unbound pods, by kind: preemption, completion, workload or repack.",
		"kind")
	s.ReservationReleases = s.newCounterVec("berth_scheduler_reservation_releases_total",
		"Number of reservations that ended unused, by reason: expired, stalled, unschedulable, displaced or owner.",
		"reason")
	s.AdmissionCheckUpdates = s.newCounterVec("berth_scheduler_admission_check_updates_total",
		"Number of updates of Berth's Kueue admission check on Workloads, by the state written.", "state")
	s.RepackTransitions = s.newCounterVec("berth_scheduler_repack_transitions_total",
		"Number of GPURepack phase transitions, by the new phase.", "phase")
	s.ResizeTransitions = s.newCounterVec("berth_scheduler_resize_transitions_total",
		"Number of changes of the berth.sh/Resized condition of pods, by the new reason: ResizePending, "+
			"ResizeInProgress, ResizeInfeasible or Resized.", "reason")
	return s
}

// CollectCounters adds the current value of every counter to a scrape.
func (s *Scheduler) CollectCounters(out chan<- prometheus.Metric) {
	for _, counter := range s.counters {
		counter.Collect(out)
	}
}

func (s *Scheduler) newCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	s.addCounter(name, help, labels...)
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	s.counters = append(s.counters, counter)
	return counter
}
