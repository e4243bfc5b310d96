package harness

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

// AddPoolNode creates a Node with the labels and cards of pool, as an autoscaler would.
func (c *Cluster) AddPoolNode(pool *v1alpha1.GPUNodePool, nodeName string) {
	c.T().Helper()
	cards, err := json.Marshal(pool.Spec.Template.Cards)
	c.RequireNoError(err)
	c.CreateObject(NewSimulatedNode(nodeName, string(cards), pool.Spec.NodeSelector))
}

// WaitForNodeRequests waits until the named pool has exactly expectedCount placeholder pods, none of which is bound,
// and returns them.
func (c *Cluster) WaitForNodeRequests(poolName string, expectedCount int) []corev1.Pod {
	c.T().Helper()
	var pods corev1.PodList
	c.WaitUntil(func() error {
		if err := c.Client.List(c.Context(), &pods, client.MatchingLabels{v1alpha1.LabelNodeRequest: poolName}); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if pod.Spec.NodeName != "" {
				return fmt.Errorf("placeholder %s is bound to node %s", pod.Name, pod.Spec.NodeName)
			}
		}
		return fixture.CheckValue("placeholder count of GPUNodePool "+poolName, len(pods.Items), expectedCount)
	})
	return pods.Items
}
