package benchmark

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/process"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var profileDir = flag.String("profiles", "",
	"A directory for berth-scheduler's profiles: a CPU profile for every 5 s, and a heap profile after each. "+
		"Profiling slows the scheduler.")

// startBerthScheduler starts berth-scheduler. With -profiles, it saves profiles until the process exits.
func startBerthScheduler(env *testEnv) *process.Process {
	if *profileDir == "" {
		return env.StartScheduler(nil)
	}
	port, err := controlplane.FindFreePort()
	env.RequireNoError(err)
	scheduler := env.StartScheduler(nil,
		"--bind-address=127.0.0.1", "--secure-port="+port, "--authorization-always-allow-paths=/debug/pprof/*")
	clientset, err := kubernetes.NewForConfig(&rest.Config{Host: "https://127.0.0.1:" + port, Insecure: true})
	env.RequireNoError(err)

	ctx, cancel := context.WithCancel(env.Context())
	go func() {
		<-scheduler.Exited()
		cancel()
	}()
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		saveProfile(ctx, env.T(), clientset.RESTClient(), "profile", "5")
		saveProfile(ctx, env.T(), clientset.RESTClient(), "heap", "")
	}, 50*time.Millisecond)
	return scheduler
}

// saveProfile writes /debug/pprof/<profileName>?seconds=<seconds> to a file in the directory -profiles.
func saveProfile(ctx context.Context, t testing.TB, schedulerClient rest.Interface, profileName, seconds string) {
	body, err := schedulerClient.Get().AbsPath("/debug/pprof", profileName).Param("seconds", seconds).DoRaw(ctx)
	if err != nil {
		// The scheduler has not started yet, or has been killed.
		return
	}
	fileName := fmt.Sprintf("%s-%s.prof", time.Now().Format("150405"), profileName)
	if err := os.WriteFile(filepath.Join(*profileDir, fileName), body, 0o600); err != nil {
		t.Errorf("saving a profile: %v", err)
	}
}
