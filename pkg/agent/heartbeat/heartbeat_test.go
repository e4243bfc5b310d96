package heartbeat

import (
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestRunRenewsLease(t *testing.T) {
	const namespace = "berth-system"
	node := &corev1.Node{Name: "node", UID: "node-uid"}
	leaseName := objectname.ForAgentLease(node.Name)
	testCases := map[string][]runtime.Object{
		"no Lease": nil,
		"Lease with another duration": {&coordinationv1.Lease{
			Namespace: namespace,
			Name:      leaseName,
			Spec:      coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(5))},
		}},
	}
	for name, existingObjects := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewSimpleClientset(existingObjects...)
				go Run(t.Context(), client, namespace, node, DefaultDuration)

				// Wait for longer than the duration of the Lease, so that several renewals are due.
				time.Sleep(time.Minute + 5*time.Second)

				lease, err := client.CoordinationV1().Leases(namespace).Get(t.Context(), leaseName, metav1.GetOptions{})
				RequireNoError(t, err)
				RequireNoError(t,
					CheckValue("the duration", *lease.Spec.LeaseDurationSeconds, 40),
					CheckValue("the owner", lease.OwnerReferences[0].UID, node.UID),
					CheckValue("the node label", lease.Labels[v1alpha1.LabelNode], "node"),
					CheckValue("whether it was renewed in the last 10 s", time.Since(lease.Spec.RenewTime.Time) < 10*time.Second, true),
				)
			})
		})
	}
}
