package autoscalerchecks

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// checkPools finds the GPUNodePools for which the controller cannot request the nodes that pending pods need.
func (c *checker) checkPools() {
	const checkName = "pools"
	for index := range c.Pools {
		pool := &c.Pools[index]
		condition := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionAbleToScaleUp)
		if condition == nil {
			continue
		}
		finding := fmt.Sprintf("GPUNodePool %s cannot grow: %s", pool.Name, condition.Message)
		switch condition.Reason {
		case v1alpha1.ReasonInvalidSpec:
			c.report.AddFailure(checkName, finding, "correct the spec with kubectl edit gpunodepool "+pool.Name)
		case v1alpha1.ReasonRequestRejected:
			c.report.AddFailure(checkName, finding, "allow the pods with the label "+v1alpha1.LabelNodeRequest+" in Berth's namespace")
		case v1alpha1.ReasonMaxNodesReached:
			c.report.AddWarning(checkName, finding, "run kubectl berth plan --pool "+pool.Name+" for the maxNodes that the pods need")
		case v1alpha1.ReasonBackoff:
			c.report.AddWarning(checkName, finding, "compare GPUNodePool "+pool.Name+" with the autoscaler's node group and its limits")
		}
	}
}
