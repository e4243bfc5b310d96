package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/test/fixture"
)

// WaitForEvent waits until the object named objectName has an event with reason whose message contains all substrings.
func (c *Cluster) WaitForEvent(objectName, reason string, substrings ...string) {
	c.t.Helper()
	selector := client.MatchingFields{
		"involvedObject.name": objectName,
		"reason":              reason,
	}
	c.WaitUntil(func() error {
		var events corev1.EventList
		c.RequireNoError(c.Client.List(c.Context(), &events, selector))
		lastErr := fmt.Errorf("%s has no %s event", objectName, reason)
		for _, event := range events.Items {
			lastErr = fixture.CheckContains(event.Message, substrings...)
			if lastErr == nil {
				return nil
			}
		}
		return lastErr
	})
}
