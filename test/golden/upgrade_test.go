package golden

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// testdata/cluster/running.json is the stored cluster: the objects that an earlier version of Berth wrote on the nodes
// of fleet.yaml. Every card has at least one running tenant:
//   - multi-0 has three A100s. The pod "whole" has one exclusively, and the pod "two-cards" has a budget on the others.
//   - dgx-0 has an H100 in MIG mode with three tenants, which leave no placement for a 3g.40gb instance.
//   - arc-0 has two Arc cards. One runs the only replica of the Deployment "llm", which has a WorkingSet.
//   - agx-0 has a Jetson that runs the deadline-bound pod "detector".
const (
	// cordonedCard is the second Arc card. An administrator has cordoned it, set its spec.vram and labeled it, and a
	// GPUPolicy puts it in Observe mode.
	cordonedCard = "arc-0-0000-04-00-0"
	// throttledCard is the Jetson. Its status.shed lists one workload that was evicted because of clock throttling.
	throttledCard = "agx-0-17000000-gpu"
	// exclusivePod is the stored pod that has an A100 to itself.
	exclusivePod = "whole"
	// rightSizedBudget is the budget that the stored usage history gives a replica of "llm", whose limit is 10Gi. The
	// spaces make it match a whole field of the summary in WaitForReadyReplica.
	rightSizedBudget = " 7616Mi "
	// storedManagerCount counts the server-side apply managers of cordonedCard: berth-agent on the object, berth-agent
	// on its status, and berth-controller on its status.
	storedManagerCount = 3
)

// readAsRecent returns the objects of a file with every date advanced by the same number of days, so that they appear
// to have been stored within the last 24 hours and no history has expired.
func readAsRecent(t *testing.T, name string) []unstructured.Unstructured {
	recordedAt := time.Date(2027, time.January, 8, 1, 0, 0, 0, time.UTC)
	dayCount := max(0, int(time.Since(recordedAt).Hours()/24))
	shifted := regexp.MustCompile(`2027-01-\d\d`).ReplaceAllFunc(ReadFile(t, name), func(text []byte) []byte {
		date, err := time.Parse(time.DateOnly, string(text))
		RequireNoError(t, err)
		return []byte(date.AddDate(0, 0, dayCount).Format(time.DateOnly))
	})
	var list unstructured.UnstructuredList
	RequireNoError(t, list.UnmarshalJSON(shifted))
	return list.Items
}

// writeToEtcd stores objects with their UIDs, status and managedFields, which a create request cannot do.
func writeToEtcd(c *harness.Cluster, objects []unstructured.Unstructured) {
	etcdClient := c.ConnectToEtcd()
	for _, object := range objects {
		kind := object.GroupVersionKind()
		mapping, err := c.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		c.RequireNoError(err)
		prefix := "/registry"
		if kind.Group == v1alpha1.Group {
			prefix = path.Join(prefix, kind.Group)
		}
		if kind.Kind == "GPUCard" {
			// The owner is a Node, which has another UID in this cluster.
			live := c.GetCard(object.GetName())
			object.SetUID(live.UID)
			object.SetOwnerReferences(live.OwnerReferences)
			object.SetGeneration(live.Generation + 1)
		}
		object.SetResourceVersion("")
		value, err := object.MarshalJSON()
		c.RequireNoError(err)
		key := path.Join(prefix, mapping.Resource.Resource, object.GetNamespace(), object.GetName())
		_, err = etcdClient.Put(c.Context(), key, string(value))
		c.RequireNoError(err)
	}
}

// convertKind returns the objects of one kind as typed values.
func convertKind[T any](t *testing.T, objects []unstructured.Unstructured, kind string) []T {
	var converted []T
	for _, object := range objects {
		if object.GetKind() != kind {
			continue
		}
		var typed T
		RequireNoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		converted = append(converted, typed)
	}
	return converted
}

// listFieldManagers returns the managers that wrote a card with server-side apply, as "manager/subresource".
func listFieldManagers(card *v1alpha1.GPUCard) []string {
	var managers []string
	for _, entry := range card.ManagedFields {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			managers = append(managers, entry.Manager+"/"+entry.Subresource)
		}
	}
	return managers
}

// TestCurrentComponentsTakeOverStoredCluster simulates an upgrade: it stops the components, writes the stored cluster to
// etcd, and starts the components again. The subtests run in order, and each sees the changes of the earlier ones.
func TestCurrentComponentsTakeOverStoredCluster(t *testing.T) {
	c := harness.StartCluster(t, string(ReadFile(t, "cluster/fleet.yaml")), harness.WithoutDefaultScheduler)
	objects := readAsRecent(t, "cluster/running.json")
	storedCards := convertKind[v1alpha1.GPUCard](t, objects, "GPUCard")
	storedWorkingSets := convertKind[v1alpha1.WorkingSet](t, objects, "WorkingSet")
	currentManagers := listFieldManagers(c.GetCard(cordonedCard))

	components := []string{sandbox.ControllerManager, sandbox.Controller, sandbox.Scheduler}
	for _, name := range components {
		c.RequireNoError(c.StopComponent(name))
	}
	writeToEtcd(c, objects)
	for _, name := range components {
		c.RequireNoError(c.StartComponent(name))
	}

	t.Run("field managers", func(t *testing.T) {
		testFieldManagersKeepTheirNames(t, storedCards, currentManagers)
	})
	t.Run("grants", func(t *testing.T) {
		testStoredGrantsOccupyTheirCards(c.ForSubtest(t), storedCards)
	})
	t.Run("card settings", func(t *testing.T) {
		testCardKeepsItsSettings(c.ForSubtest(t))
	})
	t.Run("usage history", func(t *testing.T) {
		testHistoryIsNotReset(c.ForSubtest(t), storedWorkingSets)
	})
	t.Run("status fields that a stored manager owns", func(t *testing.T) {
		testStoredStatusFieldIsRemoved(c.ForSubtest(t))
	})
}

func testFieldManagersKeepTheirNames(t *testing.T, storedCards []v1alpha1.GPUCard, currentManagers []string) {
	index := slices.IndexFunc(storedCards, func(card v1alpha1.GPUCard) bool {
		return card.Name == cordonedCard
	})
	storedManagers := listFieldManagers(&storedCards[index])
	RequireNoError(t, CheckValue("count of stored managers", len(storedManagers), storedManagerCount))
	for _, manager := range storedManagers {
		if !slices.Contains(currentManagers, manager) {
			t.Errorf("field manager %q is not among the current ones, %q", manager, currentManagers)
		}
	}
}

// testStoredGrantsOccupyTheirCards checks that the stored grants keep new pods off their cards, and that deleting
// exclusivePod frees its card and changes no other.
func testStoredGrantsOccupyTheirCards(c *harness.Cluster, storedCards []v1alpha1.GPUCard) {
	c.CreateAndWaitForUnschedulable(NewPod("second-whole", "gpu=1", WithCardSelector("berth.sh/model=a100-40gb")))
	c.CreateAndWaitForUnschedulable(NewPod("second-half", "mig-3g.40gb=1"))
	c.ForceDeletePod("second-half")
	c.ForceDeletePod(exclusivePod)
	c.WaitForRunning("second-whole")
	c.WaitUntil(func() error {
		for _, stored := range storedCards {
			expected := stored.Status.Tenants
			actual := c.GetCard(stored.Name).Status.Tenants
			clearAddedContainerFields(actual)
			if expected[0].Name == exclusivePod {
				if len(actual) != 1 || actual[0].Name != "second-whole" {
					return fmt.Errorf("card %s has tenants %+v, expected second-whole", stored.Name, actual)
				}
			} else if !equality.Semantic.DeepEqual(actual, expected) {
				return fmt.Errorf("card %s has tenants %+v, expected %+v", stored.Name, actual, expected)
			}
		}
		return nil
	})
}

// clearAddedContainerFields removes the fields that the stored release did not copy from a grant to the card's status.
func clearAddedContainerFields(tenants []v1alpha1.Tenant) {
	for _, tenant := range tenants {
		for index := range tenant.Containers {
			tenant.Containers[index].Watts = 0
			tenant.Containers[index].Init = false
		}
	}
}

func testCardKeepsItsSettings(c *harness.Cluster) {
	c.WaitForCardCondition(cordonedCard, v1alpha1.ConditionEnforced, "Observing")
	card := c.GetCard(cordonedCard)
	c.RequireEqual("spec.unschedulable", card.Spec.Unschedulable, true)
	c.RequireEqual("spec.vram", card.Spec.VRAM.String(), "20Gi")
	c.RequireEqual("label example.com/rack", card.Labels["example.com/rack"], "a")
}

// testHistoryIsNotReset checks that a new replica of "llm" is right-sized from the stored WorkingSet, and that the
// current controller continues that history.
func testHistoryIsNotReset(c *harness.Cluster, storedWorkingSets []v1alpha1.WorkingSet) {
	index := slices.IndexFunc(storedWorkingSets, func(workingSet v1alpha1.WorkingSet) bool {
		return strings.Contains(workingSet.Name, "llm")
	})
	stored := storedWorkingSets[index]
	oldPod := c.WaitForReadyReplica("llm", rightSizedBudget)
	c.ForceDeletePod(oldPod.Name)
	c.WaitForReadyReplica("llm", rightSizedBudget)

	// A new limit in the status shows that the current controller has written it.
	c.RunKubectl("set", "resources", "deployment/llm", "--limits=berth.sh/vram=9Gi", "--requests=berth.sh/vram=9Gi")
	c.WaitForOutput("get workingset "+stored.Name+" -o jsonpath={.status.limit}", "9Gi")
	var actual v1alpha1.WorkingSet
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKeyFromObject(&stored), &actual))
	c.RequireEqual("UID", actual.UID, stored.UID)
	c.RequireEqual("history.since", actual.Status.History.Since.Unix(), stored.Status.History.Since.Unix())
	c.RequireEqual("history.program", actual.Status.History.Program, stored.Status.History.Program)
}

// testStoredStatusFieldIsRemoved checks that the current controller can remove status.shed, which the stored field
// manager berth-controller-shed owns. Server-side apply removes a field only for a manager with the same name.
func testStoredStatusFieldIsRemoved(c *harness.Cluster) {
	c.RunKubectl("delete", "deployment/llm", "--cascade=foreground")
	c.DeleteAllPods()
	// This command ends the card's workload exclusions.
	c.RunKubectl("berth", "release", throttledCard)
	c.WaitUntil(func() error {
		return CheckValue("length of status.shed", len(c.GetCard(throttledCard).Status.Shed), 0)
	})
}
