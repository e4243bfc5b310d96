// Package defaultlease lets berth-scheduler serve the default-scheduler profile while kube-scheduler is on standby.
//
// Berth's leader also holds kube-scheduler's Lease. When Berth is down, that Lease expires and kube-scheduler
// schedules again, including the pods of Berth's own components.
package defaultlease

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Configure makes leadership include kube-scheduler's Lease, if config has a profile named default-scheduler.
func Configure(config *serverconfig.CompletedConfig, passiveClock clock.PassiveClock) {
	if config.LeaderElection == nil || !slices.ContainsFunc(config.ComponentConfig.Profiles, isDefaultProfile) {
		return
	}
	election := config.ComponentConfig.LeaderElection
	if election.ResourceNamespace == metav1.NamespaceSystem && election.ResourceName == defaultLeaseName {
		// The configured Lease is already kube-scheduler's.
		return
	}
	config.LeaderElection.Lock = &lock{
		Interface: config.LeaderElection.Lock,
		leases:    config.Client.CoordinationV1().Leases(metav1.NamespaceSystem),
		clock:     passiveClock,
		checkAccess: func(ctx context.Context) error {
			return checkWatchedResources(ctx, config.Client.Discovery().RESTClient())
		},
	}
}

func isDefaultProfile(profile schedulerconfig.KubeSchedulerProfile) bool {
	return profile.SchedulerName == corev1.DefaultSchedulerName
}

// checkWatchedResources returns an error unless the resources that Berth watches in addition to kube-scheduler's
// exist and can be listed.
func checkWatchedResources(ctx context.Context, client rest.Interface) error {
	berthPath := "/apis/" + v1alpha1.SchemeGroupVersion.String()
	paths := []string{
		berthPath + "/gpucards",
		berthPath + "/gpupolicies",
		berthPath + "/gpurepacks",
		berthPath + "/workingsets",
		"/apis/scheduling.k8s.io/v1/priorityclasses",
		"/api/v1/resourcequotas",
	}
	for _, path := range paths {
		request := client.Get().AbsPath(path).Param("limit", "1").SetHeader("Accept", "application/json")
		if err := request.Do(ctx).Error(); err != nil {
			return fmt.Errorf("listing %s: %w", path, err)
		}
	}
	return nil
}
