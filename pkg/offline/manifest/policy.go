package manifest

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// validatePolicy checks the fields of a GPUPolicy that the planner reads, since no API server has validated them.
func validatePolicy(spec *v1alpha1.GPUPolicySpec) error {
	if spec.Strategy != "" && spec.Strategy != v1alpha1.StrategyPack && spec.Strategy != v1alpha1.StrategySpread {
		return errors.New("spec.strategy must be Pack or Spread")
	}
	if spec.MaxTenants != nil && *spec.MaxTenants < 1 {
		return errors.New("spec.maxTenants must be at least 1")
	}
	if spec.Reserved != nil && !spec.Reserved.IsZero() && size.FromQuantity(spec.Reserved) < size.Mi {
		return errors.New("spec.reserved must be 0, or at least 1Mi")
	}
	if _, err := metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
		return fmt.Errorf("spec.selector: %w", err)
	}
	return nil
}
