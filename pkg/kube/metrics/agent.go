package metrics

// Agent contains the metrics of berth-agent.
type Agent struct {
	*Set
	Healthy            Metric
	Enforced           Metric
	UncappedContainers Metric
	FaultTimestamp     Metric
	SampleTimestamp    Metric
	Ungranted          Metric
	WatchdogStops      Metric
	ClockStable        Metric
	Power              Metric
	Clock              Metric
	ClockCeiling       Metric
	VRAM               Metric
	Spill              Metric
	Peak               Metric
	Budget             Metric
	EngineSeconds      Metric
	Actions            Metric
}

// NewAgent returns the metrics of berth-agent.
func NewAgent() Agent {
	set := &Set{}
	containerLabels := []string{"card", "namespace", "pod", "uid", "container"}
	return Agent{
		Set: set,
		Healthy: set.addGauge("berth_agent_card_healthy",
			"1 if the card responds and can be injected into containers.", "card"),
		Enforced: set.addGauge("berth_agent_card_enforced",
			"1 if every container on the card is limited to its budget.", "card"),
		UncappedContainers: set.addGauge("berth_agent_uncapped_containers",
			"Number of containers on the card whose cap could not be applied.", "card"),
		FaultTimestamp: set.addGauge("berth_agent_card_fault_timestamp_seconds",
			"Time at which the card's latest fault was detected.", "card"),
		SampleTimestamp: set.addGauge("berth_agent_card_sample_timestamp_seconds",
			"Time at which the card was last measured.", "card"),
		Ungranted: set.addGauge("berth_agent_card_ungranted_bytes",
			"VRAM in use by processes that have no grant.", "card"),
		WatchdogStops: set.addCounter("berth_agent_watchdog_stops_total",
			"Number of containers stopped because their excess usage overcommitted the card or passed their memory limit.", "card"),
		ClockStable: set.addGauge("berth_agent_card_clock_stable",
			"1 unless the card's clock is throttled under load.", "card"),
		Power: set.addGauge("berth_agent_card_power_watts",
			"Power usage of the card, or of the whole board on a Jetson.", "card"),
		Clock: set.addGauge("berth_agent_card_clock_hertz",
			"Frequency of the card's gpu or memory clock.", "card", "unit"),
		ClockCeiling: set.addGauge("berth_agent_card_clock_ceiling_hertz",
			"Maximum frequency of the gpu or memory clock in the current power mode.", "card", "unit"),
		VRAM: set.addGauge("berth_agent_container_vram_bytes",
			"Resident memory of the container on the card.", containerLabels...),
		Spill: set.addGauge("berth_agent_container_spill_bytes",
			"Memory that the driver has moved to system RAM because of the container's cap.", containerLabels...),
		Peak: set.addGauge("berth_agent_container_peak_bytes",
			"Maximum of the container's resident plus spilled memory in the last 24 hours.", containerLabels...),
		Budget: set.addGauge("berth_agent_container_budget_bytes",
			"Budget of the container on the card, the current cap of a burstable container, or 0 without a grant.", containerLabels...),
		EngineSeconds: set.addCounter("berth_agent_container_engine_seconds_total",
			"Time that an engine class has run the container's work.", append(containerLabels, "engine")...),
		Actions: set.addCounter("berth_agent_actions_total",
			"Number of changes that the agent attempted on the node, such as set_memory_limit or reset_card, by result (success or error).",
			"action", "result"),
	}
}
