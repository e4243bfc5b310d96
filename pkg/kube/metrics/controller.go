package metrics

// Controller contains the metrics of berth-controller. Only the leader exports them.
type Controller struct {
	*Set
	Ready             Metric
	Quarantined       Metric
	VRAM              Metric
	Budgeted          Metric
	Borrowed          Metric
	Free              Metric
	Stranded          Metric
	Tenants           Metric
	Reclaimable       Metric
	Evictions         Metric
	DeferredEvictions Metric
	GrantConflicts    Metric
}

// Usage contains the metrics of berth-controller that `kubectl berth usage` also shows. Only the leader exports them.
type Usage struct {
	*Set
	GrantedVRAM      Metric
	GrantedCards     Metric
	UsedVRAM         Metric
	IdleVRAM         Metric
	WastedVRAM       Metric
	IdleTime         Metric
	IdleWholeCards   Metric
	IdleMIGInstances Metric
	GrantedVRAMTotal Metric
	CardTimeTotal    Metric
	RecordedThrough  Metric
}

// NewUsage returns the usage metrics of berth-controller.
func NewUsage() Usage {
	set := &Set{}
	labels := []string{"namespace", "model"}
	return Usage{
		Set: set,
		GrantedVRAM: set.addGauge("berth_usage_granted_bytes",
			"VRAM that is guaranteed to the namespace's pods.", labels...),
		GrantedCards: set.addGauge("berth_usage_granted_cards",
			"Sum of the fractions of cards that are granted to the namespace's pods.", labels...),
		UsedVRAM: set.addGauge("berth_usage_used_bytes",
			"VRAM that the namespace's pods use. It is absent if none of their cards is measured, as are the idle and wasted figures.", labels...),
		IdleVRAM: set.addGauge("berth_usage_idle_bytes",
			"VRAM that is granted to idle containers.", labels...),
		WastedVRAM: set.addGauge("berth_usage_wasted_bytes",
			"VRAM that is granted to idle containers, or is granted to other containers and not used.", labels...),
		IdleTime: set.addGauge("berth_usage_idle_seconds",
			"Longest time for which one of the namespace's pods has been idle.", labels...),
		IdleWholeCards: set.addGauge("berth_usage_idle_whole_cards",
			"Number of whole cards that are granted to idle pods.", labels...),
		IdleMIGInstances: set.addGauge("berth_usage_idle_mig_instances",
			"Number of MIG instances that are granted to idle containers.", labels...),
		GrantedVRAMTotal: set.addCounter("berth_usage_granted_byte_seconds_total",
			"Granted VRAM multiplied by time, as added to the chargeback history.", labels...),
		CardTimeTotal: set.addCounter("berth_usage_card_seconds_total",
			"Granted fractions of cards multiplied by time, as added to the chargeback history.", labels...),
		RecordedThrough: set.addGauge("berth_usage_recorded_timestamp_seconds",
			"Time up to which the chargeback history has been written, or 0 if this leader has not written it yet."),
	}
}

// NewController returns the metrics of berth-controller.
func NewController() Controller {
	set := &Set{}
	cardLabels := []string{"card", "node", "model"}
	return Controller{
		Set: set,
		Ready: set.addGauge("berth_card_ready",
			"1 if the card is Ready.", cardLabels...),
		Quarantined: set.addGauge("berth_card_quarantined",
			"1 if the card is quarantined because its recovery failed.", cardLabels...),
		VRAM: set.addGauge("berth_card_vram_bytes",
			"Memory size of the card.", cardLabels...),
		Budgeted: set.addGauge("berth_card_budgeted_bytes",
			"Sum of the budgets of the card's tenants.", cardLabels...),
		Borrowed: set.addGauge("berth_card_borrowed_bytes",
			"VRAM that burstable containers use above their guaranteed budgets.", cardLabels...),
		Free: set.addGauge("berth_card_free_bytes",
			"VRAM that is available to new pods.", cardLabels...),
		Stranded: set.addGauge("berth_card_stranded_bytes",
			"In MIG mode, memory that no instance occupies and no new instance can use.", cardLabels...),
		Tenants: set.addGauge("berth_card_tenants",
			"Number of pods that have a grant on the card.", cardLabels...),
		Reclaimable: set.addGauge("berth_reclaimable_bytes",
			"Granted minus recommended VRAM, summed over the running pods of a namespace.", "namespace"),
		Evictions: set.addCounter("berth_evictions_total",
			"Number of pods that the controller has evicted.", "reason"),
		DeferredEvictions: set.addCounter("berth_evictions_deferred_total",
			"Number of eviction attempts that were deferred, by cause: RateLimit, PodDisruptionBudget or APIThrottling.", "cause"),
		GrantConflicts: set.addCounter("berth_grant_conflicts_total",
			"Number of pods that the controller has failed because their grant could not be satisfied."),
	}
}
