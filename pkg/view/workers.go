package view

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// Worker is a machine outside the cluster, with the cards that a query selects.
type Worker struct {
	// Name is the GPUWorker's name.
	Name string `json:"name"`
	// IsReady is true while the worker starts new Jobs.
	IsReady bool `json:"ready"`
	// Reason is the reason of the Ready condition.
	Reason string `json:"reason"`
	// Message is the message of the Ready condition.
	Message string `json:"message"`
	// Cards is empty until the worker has connected.
	Cards []WorkerCard `json:"cards"`
}

// WorkerCard is one card of a worker. It has no budgets, usage or Jobs while the worker's report is out of date.
type WorkerCard struct {
	// Name identifies the card within the worker.
	Name string `json:"name"`
	// Model is the card's model.
	Model string `json:"model"`
	// IsHealthy is the health that the worker last reported.
	IsHealthy bool `json:"healthy"`
	// TotalVRAM is the physical memory.
	TotalVRAM size.Bytes `json:"totalBytes"`
	// BudgetedVRAM is the sum of the Jobs' budgets.
	BudgetedVRAM size.Bytes `json:"budgetedBytes"`
	// FreeVRAM is what a new Job could be granted, which is 0 unless the worker is Ready and the card is healthy.
	FreeVRAM size.Bytes `json:"freeBytes"`
	// UsedVRAM is absent if the usage is not known.
	UsedVRAM *size.Bytes `json:"usedBytes,omitempty"`
	// DesktopVRAM is the usage of processes that are not Jobs. It is absent if the usage is not known.
	DesktopVRAM *size.Bytes `json:"desktopBytes,omitempty"`
	// Jobs are the Jobs that run on the card.
	Jobs []WorkerJob `json:"jobs"`
}

// WorkerJob is a Job on one card of a worker.
type WorkerJob struct {
	// Namespace is the Job's namespace.
	Namespace string `json:"namespace"`
	// Name is the Job's name.
	Name string `json:"name"`
	// Attempt is the number of the attempt, starting at 1.
	Attempt int32 `json:"attempt"`
	// Budget is the Job's budget on this card.
	Budget size.Bytes `json:"budgetBytes"`
	// UsedVRAM is absent if the usage is not measured, or if the Job has several cards.
	UsedVRAM *size.Bytes `json:"usedBytes,omitempty"`
	// IsPreemptible is true if the worker stops the Job when the desktop needs the card.
	IsPreemptible bool `json:"preemptible"`
	// IsTerminating is true while the worker stops the Job.
	IsTerminating bool `json:"terminating"`
}

// ReadWithWorkers returns the workers or the workers' cards that query names, or all of them if it has no names, sorted by
// name. With a namespace, it returns only the cards that run a Job of that namespace, and only those Jobs. A user who may
// not list GPUWorkers sees none.
//
// Unless query names only workers, it also calls readCluster with the rest of query, and returns any error of that call.
func (r *Reader) ReadWithWorkers(ctx context.Context, query CardQuery, namespace string, readCluster func(CardQuery) error) ([]Worker, error) {
	var group errgroup.Group
	if len(query.Names) == 0 {
		group.Go(func() error { return readCluster(query) })
	}
	objects, err := r.listWorkers(ctx)
	if apierrors.IsForbidden(err) {
		err = nil
	}
	if err := cmp.Or(err, group.Wait()); err != nil {
		return nil, err
	}
	workers, otherNames := selectWorkers(objects, query, namespace)
	if len(otherNames) == 0 {
		return workers, nil
	}
	return workers, readCluster(CardQuery{Names: otherNames, Selector: query.Selector})
}

// selectWorkers returns the selected workers, and the names in query that are not those of a worker or of its cards.
func selectWorkers(objects []v1alpha1.GPUWorker, query CardQuery, namespace string) (workers []Worker, otherNames []string) {
	otherNames = slices.Clone(query.Names)
	for index := range objects {
		object := &objects[index]
		ownNames := sets.New(object.Name)
		for _, card := range object.Status.Cards {
			ownNames.Insert(card.Name)
		}
		if len(query.Names) > 0 && !ownNames.HasAny(query.Names...) {
			continue
		}
		otherNames = slices.DeleteFunc(otherNames, ownNames.Has)
		worker := newWorker(object, query, namespace)
		isFiltered := query.HasSelector() || namespace != ""
		if len(worker.Cards) > 0 || !isFiltered {
			workers = append(workers, worker)
		}
	}
	return workers, otherNames
}

// listWorkers returns all GPUWorkers, sorted by name. An installation that predates the kind has none.
func (r *Reader) listWorkers(ctx context.Context) ([]v1alpha1.GPUWorker, error) {
	workers, err := r.listWatchable[v1alpha1.GPUWorker](ctx, "gpuworkers", "", r.clients.Berth.BerthV1alpha1().GPUWorkers())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	slices.SortFunc(workers, func(a, b v1alpha1.GPUWorker) int { return cmp.Compare(a.Name, b.Name) })
	return workers, err
}

func newWorker(object *v1alpha1.GPUWorker, query CardQuery, namespace string) Worker {
	worker := Worker{Name: object.Name, Cards: []WorkerCard{}}
	worker.IsReady, worker.Reason, worker.Message = workerjob.GetReadiness(object)
	isCurrent := !slices.Contains([]string{v1alpha1.ReasonLeaseExpired, v1alpha1.ReasonUnreported}, worker.Reason)
	for _, reported := range object.Status.Cards {
		card := WorkerCard{Name: reported.Name, Model: reported.Hardware.Model, IsHealthy: reported.Healthy, Jobs: []WorkerJob{}}
		if reported.Hardware.VRAM != nil {
			card.TotalVRAM = size.FromQuantity(reported.Hardware.VRAM)
		}
		if isCurrent {
			card.BudgetedVRAM = size.FromQuantity(&reported.Budgeted)
			card.UsedVRAM = toOptionalBytes(reported.Used)
			card.DesktopVRAM = toOptionalBytes(reported.DesktopUsed)
			card.Jobs = listWorkerJobs(object, reported.Name, namespace)
		}
		if worker.IsReady && reported.Healthy {
			card.FreeVRAM = size.FromQuantity(&reported.Free)
		}
		if query.matchesCard(object.Name, reported.Name, labels.Set(reported.Labels)) && (namespace == "" || len(card.Jobs) > 0) {
			worker.Cards = append(worker.Cards, card)
		}
	}
	return worker
}

// listWorkerJobs returns the Jobs on one card of worker. An empty namespace selects all of them.
func listWorkerJobs(worker *v1alpha1.GPUWorker, cardName, namespace string) []WorkerJob {
	jobs := []WorkerJob{}
	for _, reported := range worker.Status.Jobs {
		if !slices.Contains(reported.Cards, cardName) || (namespace != "" && reported.Namespace != namespace) {
			continue
		}
		job := WorkerJob{
			Namespace:     reported.Namespace,
			Name:          reported.Name,
			Attempt:       reported.Attempt,
			Budget:        size.FromQuantity(&reported.Budget),
			IsPreemptible: reported.Preemptible,
			IsTerminating: reported.Terminating,
		}
		if len(reported.Cards) == 1 {
			job.UsedVRAM = toOptionalBytes(reported.Used)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

func toOptionalBytes(quantity *resource.Quantity) *size.Bytes {
	if quantity == nil {
		return nil
	}
	return new(size.FromQuantity(quantity))
}
