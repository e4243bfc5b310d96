package usage

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// expectPublished compares the number of tenants and the days of each NamespaceUsage.
func (e *environment) expectPublished(expected map[string]string) {
	e.t.Helper()
	var list v1alpha1.NamespaceUsageList
	fixture.RequireNoError(e.t, e.client.List(e.t.Context(), &list))
	actual := map[string]string{}
	for _, usage := range list.Items {
		description := fmt.Sprint(len(usage.Tenants))
		for _, day := range usage.Days {
			description += " " + day.Date
			for _, entry := range day.Entries {
				description += " " + entry.Workload
			}
		}
		actual[usage.Namespace+"/"+usage.Name] = description
	}
	controllertest.ExpectEqual(e.t, "NamespaceUsages", expected, actual)
}

func TestSyncCurrentWritesOnlyChangedPages(t *testing.T) {
	env := newEnvironment(t)
	pods := []*podcache.Pod{env.newPod("speech", "only", size.Gi, 0)}
	for index := range maxPageEntries + 1 {
		pods = append(pods, env.newPod("vision", fmt.Sprint("pod-", index), size.Mi, 0))
	}
	meter := env.startLeader(pods...).meter
	publisher := newPublisher(env.client, env.client, meter)

	fixture.RequireNoError(t, publisher.syncCurrent(t.Context()), publisher.syncCurrent(t.Context()))
	env.expectPublished(map[string]string{"speech/current-0": "1", "vision/current-0": "1000", "vision/current-1": "1"})
	controllertest.ExpectEqual(t, "writes", 3, env.writeCount)

	meter.handlePodChange(pods[0], nil)
	meter.handlePodChange(pods[1], nil)
	fixture.RequireNoError(t, publisher.syncCurrent(t.Context()))
	env.expectPublished(map[string]string{"vision/current-0": "1000"})
}

func TestSyncCurrentWaitsForTheRateLimit(t *testing.T) {
	env := newEnvironment(t)
	publisher := newPublisher(env.client, env.client, env.startLeader(env.newPod("speech", "only", size.Gi, 0)).meter)
	publisher.currentLimiter.SetLimit(0)
	publisher.currentLimiter.AllowN(time.Now(), writeBurst)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	fixture.RequireNoError(t, fixture.CheckErrorContains(publisher.syncCurrent(ctx), "waiting to write"))

	controllertest.ExpectEqual(t, "writes", 0, env.writeCount)
}

func TestSyncHistoryCopiesOwnEntries(t *testing.T) {
	env := newEnvironment(t)
	ended := env.newPod("speech", "ended", size.Gi, 0)
	leader := env.startLeader(env.newPod("vision", "llm", size.Gi, 0), ended)
	publisher := newPublisher(env.client, env.client, leader.meter)

	env.stepAndWrite(leader, time.Hour)
	fixture.RequireNoError(t, publisher.syncHistory(t.Context(), leader.through))
	env.expectPublished(map[string]string{"speech/history-today": "0 2027-03-01 pod/ended", "vision/history-today": "0 2027-03-01 pod/llm"})

	leader.meter.handlePodChange(ended, nil)
	env.stepAndWrite(leader, 12*time.Hour)
	fixture.RequireNoError(t, publisher.syncHistory(t.Context(), leader.through))
	env.expectPublished(map[string]string{
		"speech/history": "0 2027-03-01 pod/ended", "speech/history-today": "0 2027-03-02",
		"vision/history": "0 2027-03-01 pod/llm", "vision/history-today": "0 2027-03-02 pod/llm",
	})
}

func TestSyncHistoryOmitsDeletedNamespaceWithTheSameName(t *testing.T) {
	testCases := map[string]time.Duration{"created on the same day": 0, "created on an earlier day": 48 * time.Hour}
	for name, predecessorAge := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newEnvironment(t)
			leader := env.startLeader()
			publisher := newPublisher(env.client, env.client, leader.meter)
			predecessor := &metav1.PartialObjectMetadata{
				Name: "lab", UID: "predecessor", CreationTimestamp: metav1.NewTime(env.clock.Now().Add(-predecessorAge)),
			}
			secretPod := env.newPod("lab", "secret", size.Gi, 0)
			leader.meter.handleNamespaceChange(nil, predecessor)
			leader.meter.handlePodChange(nil, secretPod)
			env.clock.Step(time.Hour)
			leader.meter.handlePodChange(secretPod, nil)
			leader.meter.handleNamespaceChange(predecessor, nil)

			successor := &metav1.PartialObjectMetadata{Name: "lab", UID: "successor", CreationTimestamp: metav1.NewTime(env.clock.Now())}
			leader.meter.handleNamespaceChange(nil, successor)
			leader.meter.handlePodChange(nil, env.newPod("lab", "own", size.Gi, 0))
			env.stepAndWrite(leader, 12*time.Hour)
			fixture.RequireNoError(t, publisher.syncHistory(t.Context(), leader.through))

			env.expectPublished(map[string]string{"lab/history": "0 2027-03-01 pod/own", "lab/history-today": "0 2027-03-02 pod/own"})
			env.expectGranted(map[string]float64{
				"03-01 lab pod/secret ": 3600, "03-01 lab pod/own ": 11 * 3600, "03-02 lab pod/own ": 3600,
			})
		})
	}
}

// listCounter counts the list requests of a client.Reader.
type listCounter struct {
	client.Reader
	listCount int
}

func (c *listCounter) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	c.listCount++
	return c.Reader.List(ctx, list, options...)
}

func TestSyncHistoryRetriesOnlyTheFailedNamespace(t *testing.T) {
	env := newEnvironment(t)
	leader := env.startLeader(env.newPod("vision", "llm", size.Gi, 0), env.newPod("speech", "asr", size.Gi, 0))
	env.stepAndWrite(leader, 13*time.Hour)
	reader := &listCounter{Reader: env.client}
	publisher := newPublisher(env.client, reader, leader.meter)
	env.interceptWrite = func(object client.Object, write func() error) error {
		if object.GetNamespace() == "speech" {
			return errors.New("exceeded quota")
		}
		return write()
	}
	fixture.RequireNoError(t, fixture.CheckErrorContains(publisher.syncHistory(t.Context(), leader.through), "exceeded quota"))

	env.interceptWrite = nil
	reader.listCount = 0
	fixture.RequireNoError(t, publisher.syncHistory(t.Context(), leader.through))

	// The past days need the heads and the shard of speech. The current day needs the heads and both shards.
	controllertest.ExpectEqual(t, "list requests", 5, reader.listCount)
	env.expectPublished(map[string]string{
		"speech/history": "0 2027-03-01 pod/asr", "speech/history-today": "0 2027-03-02 pod/asr",
		"vision/history": "0 2027-03-01 pod/llm", "vision/history-today": "0 2027-03-02 pod/llm",
	})
}
