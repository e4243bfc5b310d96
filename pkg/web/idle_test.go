package web_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPagesShowWhatIsIdle(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	notebook := fixture.NewPod("notebook", "vram=8Gi")
	addMeasuredTenant(cluster, notebook, firstCard, 8*size.Gi, "1Gi")
	addMeasuredTenant(cluster, fixture.NewPod("llm", "vram=4Gi"), secondCard, 4*size.Gi, "3Gi")
	idleTime := metav1.NewTime(time.Now().Add(-9*time.Hour - 10*time.Minute))
	cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) {
		card.Status.Usage.Idle = []v1alpha1.IdleContainer{{PodUID: notebook.UID, Container: "main", Since: idleTime}}
	})
	server := startServer(t, cluster)

	server.waitForText("/usage", "2 pods 8Gi idle for up to 9h")
	server.waitForText("/cards/"+firstCard, "notebook default idle for 9h")
	busyCardText := server.waitForText("/cards/"+secondCard, "llm default").getText()
	fixture.RequireNoError(t, fixture.CheckValue("whether the busy tenant is shown as idle", strings.Contains(busyCardText, "idle for"), false))
}
