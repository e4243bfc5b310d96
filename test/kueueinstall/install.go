// Package kueueinstall runs the real Kueue manager and the JobSet and LeaderWorkerSet controllers in a sandbox.
// `make test` builds them.
package kueueinstall

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/test/harness"
)

// ExamplePath returns the path of a file in manifests/examples/kueue.
func ExamplePath(name string) string {
	return filepath.Join(harness.RepositoryRoot(), "manifests", "examples", "kueue", name)
}

// Start runs JobSet and Kueue on loopback until the test ends, with their own CRDs and webhooks and the example's
// configuration. Kueue manages the Jobs that name a queue, and all Jobs in namespaces with the label
// gpu-quota=enforced. extraFrameworks are integrations to enable in addition to the example's.
func Start(c *harness.Cluster, extraFrameworks ...string) {
	startKueue(c, createWebhookCertificate(c), extraFrameworks...)
}

// StartWithLeaderWorkerSets is Start with the LeaderWorkerSet controller, integrated as the manual describes.
func StartWithLeaderWorkerSets(c *harness.Cluster) {
	certificate := createWebhookCertificate(c)
	leaderWorkerSet := newManager(c, "lws", certificate)
	leaderWorkerSet.manifestDir = "config"
	leaderWorkerSet.installCRDs()
	leaderWorkerSet.installWebhooks()
	leaderWorkerSet.start(`apiVersion: config.lws.x-k8s.io/v1alpha1
kind: Configuration
internalCertManagement: {enable: false}`)

	startKueue(c, certificate, "leaderworkerset.x-k8s.io/leaderworkerset")
	c.RunKubectl("patch", "mutatingwebhookconfiguration", "kueue-mutating-webhook-configuration",
		"--patch-file", ExamplePath("leaderworkerset/webhook-patch.yaml"))
}

func startKueue(c *harness.Cluster, certificate webhookCertificate, extraFrameworks ...string) {
	jobSet := newManager(c, "jobset", certificate)
	jobSet.installCRDs()
	jobSet.installWebhooks()
	jobSet.start(`apiVersion: config.jobset.x-k8s.io/v1alpha1
kind: Configuration
internalCertManagement: {enable: false}`)

	kueueConfig := readFile(c, ExamplePath("manager-config.yaml"))
	for _, framework := range extraFrameworks {
		kueueConfig = strings.Replace(kueueConfig, "frameworks: [", "frameworks: ["+framework+", ", 1)
	}
	kueue := newManager(c, "kueue", certificate)
	kueue.installCRDs()
	// Kueue does not start until it has injected its certificate into the conversion webhooks of these CRDs.
	kueue.enableConversionWebhook(
		"localqueues.kueue.x-k8s.io",
		"clusterqueues.kueue.x-k8s.io",
		"workloads.kueue.x-k8s.io",
		"cohorts.kueue.x-k8s.io",
		"multikueueclusters.kueue.x-k8s.io",
	)
	kueue.installWebhooks()
	kueue.start(kueueConfig + "namespace: default\nfeatureGates: {VisibilityOnDemand: false}")
}

// ApplyQueues applies manifest files, retrying until Kueue's webhooks serve, and waits until every ClusterQueue is
// active. A ClusterQueue with the check berth.sh/card-fit becomes active only while berth-scheduler runs.
func ApplyQueues(c *harness.Cluster, paths ...string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("apply", "-f", strings.Join(paths, ","))
		return err
	})
	waitForCondition(c, "clusterqueues", "Active")
}

// waitForCondition waits until conditionType is True on every object of a resource.
// Unlike `kubectl wait`, it tolerates an object whose status.conditions is still null.
func waitForCondition(c *harness.Cluster, resourceName, conditionType string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		output, err := c.TryKubectl("get", resourceName, "-o=json")
		if err != nil {
			return err
		}
		var list struct {
			Items []struct {
				Metadata metav1.ObjectMeta
				Status   struct{ Conditions []metav1.Condition }
			}
		}
		if err := json.Unmarshal([]byte(output), &list); err != nil {
			return fmt.Errorf("decoding the list of %s: %w", resourceName, err)
		}
		for _, item := range list.Items {
			if !meta.IsStatusConditionTrue(item.Status.Conditions, conditionType) {
				return fmt.Errorf("%s/%s does not have condition %s=True", resourceName, item.Metadata.Name, conditionType)
			}
		}
		return nil
	})
}

func readFile(c *harness.Cluster, filePath string) string {
	content, err := os.ReadFile(filePath)
	c.RequireNoError(err)
	return string(content)
}
