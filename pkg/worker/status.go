package worker

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/pkg/worker/attempt"
	"github.com/berth-sh/berth/pkg/worker/capacity"
)

// getVersion returns the version that Go has stamped into the program.
func getVersion() string {
	info, exists := debug.ReadBuildInfo()
	if !exists {
		return ""
	}
	return info.Main.Version
}

// buildLabels returns the labels that the worker reports for itself.
func (w *worker) buildLabels() map[string]string {
	return labels.Merge(w.deps.Config.Labels, labels.Set{corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH})
}

// buildStatus returns the worker's part of the GPUWorker's status.
func (w *worker) buildStatus(workstation *capacity.Workstation, accepting metav1.Condition, skippedJobs []v1alpha1.SkippedJob) v1alpha1.GPUWorkerStatus {
	status := v1alpha1.GPUWorkerStatus{
		Version:     w.version,
		Namespaces:  slices.DeleteFunc(slices.Clone(w.deps.Config.Namespaces), w.deps.Cluster.IsRevoked),
		Labels:      w.buildLabels(),
		SkippedJobs: skippedJobs,
		Conditions:  []metav1.Condition{accepting},
	}
	snapshot := workstation.BuildSnapshot()
	for _, card := range workstation.Cards {
		if card.Hardware != nil {
			status.Cards = append(status.Cards, buildCardStatus(&card, snapshot.FindCard(card.Name)))
		}
	}
	for _, running := range w.attempts {
		if attemptState := running.State(); attemptState.IsOccupying && attemptState.Number > 0 {
			status.Jobs = append(status.Jobs, buildJobStatus(&attemptState, workstation.Cards))
		}
	}
	slices.SortFunc(status.Jobs, func(a, b v1alpha1.WorkerJob) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return status
}

func buildCardStatus(card *capacity.Card, snapshot *state.CardSnapshot) v1alpha1.WorkerCard {
	status := v1alpha1.WorkerCard{
		Name:     card.Name,
		Hardware: *card.Hardware,
		Labels:   card.Labels,
		Healthy:  card.Problem == "",
		Budgeted: snapshot.BudgetedVRAM.Quantity(),
	}
	if status.Healthy {
		status.Free = snapshot.ComputeGrantableVRAM().FloorMi().Quantity()
	}
	if card.Usage != nil {
		used := card.DesktopVRAM
		for _, allocation := range snapshot.Allocations {
			used += allocation.UsedVRAM
		}
		status.Used = new(used.Quantity())
		status.DesktopUsed = new(card.DesktopVRAM.Quantity())
	}
	return status
}

func buildJobStatus(attemptState *attempt.State, cards []capacity.Card) v1alpha1.WorkerJob {
	firstGrant := attemptState.Grant.Grants[0]
	status := v1alpha1.WorkerJob{
		Namespace:   attemptState.Namespace,
		Name:        attemptState.JobName,
		UID:         attemptState.JobUID,
		Attempt:     attemptState.Number,
		Budget:      firstGrant.VRAM.Quantity(),
		Used:        sumUsedVRAM(attemptState, cards),
		Exclusive:   firstGrant.Exclusive,
		Preemptible: attemptState.Grant.Preemptible,
		Terminating: attemptState.Stop != nil,
	}
	for _, cardGrant := range attemptState.Grant.Grants {
		status.Cards = append(status.Cards, cardGrant.Card)
	}
	return status
}

// sumUsedVRAM returns the attempt's usage of its cards, or nil if that of any of them is unknown.
func sumUsedVRAM(attemptState *attempt.State, cards []capacity.Card) *resource.Quantity {
	var used size.Bytes
	for _, cardGrant := range attemptState.Grant.Grants {
		index := slices.IndexFunc(cards, func(card capacity.Card) bool { return card.Name == cardGrant.Card })
		if index < 0 || cards[index].Usage == nil {
			return nil
		}
		for _, container := range cards[index].Usage.Containers {
			if container.PodUID == attemptState.Grant.PodUID {
				used += size.FromQuantity(&container.VRAM)
			}
		}
	}
	return new(used.Quantity())
}
