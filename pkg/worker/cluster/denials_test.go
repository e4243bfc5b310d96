package cluster

import (
	"errors"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestOnlyConsecutiveDenialsRevokeNamespace(t *testing.T) {
	forbidden := apierrors.NewForbidden(batchv1.Resource("jobs"), "train", errors.New("no role"))
	client := &Client{opts: Options{LeaseDuration: 40 * time.Second}}
	start := time.Now()
	for _, step := range []struct {
		elapsed  time.Duration
		err      error
		expected bool
	}{
		{0, forbidden, false},
		{39 * time.Second, forbidden, false},
		{40 * time.Second, forbidden, true},
		{41 * time.Second, nil, false},
		{time.Hour, forbidden, false},
	} {
		client.denials.recordResponse("lab", step.err, start.Add(step.elapsed))
		RequireNoError(t,
			CheckValue("IsRevoked after "+step.elapsed.String(), client.IsRevoked("lab"), step.expected),
			CheckValue("IsRevoked of another namespace", client.IsRevoked("default"), false))
	}
}
