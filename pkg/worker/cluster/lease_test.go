package cluster

import (
	"errors"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestRejectedCredentialIsLoggedAfterNetworkError(t *testing.T) {
	networkErr := errors.New("network is unreachable")
	unauthorizedErr := apierrors.NewUnauthorized("Unauthorized")
	notFoundErr := apierrors.NewNotFound(coordinationv1.Resource("leases"), "desk")
	RequireNoError(t,
		CheckValue("isNewFailure of the first error", isNewFailure(networkErr, nil), true),
		CheckValue("isNewFailure of a second network error", isNewFailure(errors.New("timeout"), networkErr), false),
		CheckValue("isNewFailure of Unauthorized after a network error", isNewFailure(unauthorizedErr, networkErr), true),
		CheckValue("isNewFailure of a second Unauthorized", isNewFailure(unauthorizedErr, unauthorizedErr), false),
		CheckContains(describeRenewalFailure(unauthorizedErr), "expired or been revoked", "create-worker"),
		CheckContains(describeRenewalFailure(notFoundErr), "not the name of a GPUWorker", "create-worker"),
		CheckNotContains(describeRenewalFailure(networkErr), "create-worker"),
	)
}
