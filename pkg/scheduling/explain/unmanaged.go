package explain

import (
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// ListUnmanagedUsers names the containers and processes that use a card without a grant. The usage may be nil.
func ListUnmanagedUsers(usage *v1alpha1.Usage) []string {
	if usage == nil {
		return nil
	}
	var names []string
	for index := range usage.Containers {
		container := &usage.Containers[index]
		if container.Ungranted && !container.VRAM.IsZero() {
			names = append(names, fmt.Sprintf("container %q of pod %s/%s", container.Container, container.Namespace, container.Pod))
		}
	}
	for _, process := range usage.Processes {
		names = append(names, fmt.Sprintf("process %d (%s)", process.PID, process.Command))
	}
	return names
}
