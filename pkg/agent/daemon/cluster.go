package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/cardsync"
	"github.com/berth-sh/berth/pkg/agent/heartbeat"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/kube/metrics"
)

// apiServerPollInterval is how often the agent checks at startup whether the API server has its Node and Berth's CRDs.
const apiServerPollInterval = 2 * time.Second

// nodeObserver is a driver that depends on the labels of its node.
type nodeObserver interface {
	// ObserveNode passes the current labels, and reports whether the driver's devices must be discovered again.
	ObserveNode(labels map[string]string) bool
}

// clusterConnection has the agent's clients of the API server.
type clusterConnection struct {
	config    *rest.Config
	clientset kubernetes.Interface
}

// newClusterConnection loads the cluster configuration. It sends no request.
func newClusterConnection(opts *Options) (clusterConnection, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(opts.kubeconfig, nil).ClientConfig()
	if err != nil {
		return clusterConnection{}, fmt.Errorf("loading the cluster configuration (outside a cluster, pass --kubeconfig): %w", err)
	}
	// Disable client-side rate limiting.
	config.QPS = -1
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return clusterConnection{}, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	return clusterConnection{config: config, clientset: clientset}, nil
}

// runSync reconciles the node's GPUCards and serves metrics until ctx ends, and renews the agent's Lease until leaseCtx
// ends.
func (c clusterConnection) runSync(ctx, leaseCtx context.Context, opts *Options, nodeAgent *agent.Agent, drivers []device.Driver) error {
	isReady := waitForAPIServer(ctx, c.clientset, opts.Node)
	if !isReady {
		return nil
	}

	mgr, err := manager.New(c.config, manager.Options{
		Scheme:  kube.NewScheme(),
		Metrics: metrics.NewServerOptions(opts.metricsAddress),
		Cache:   newCacheOptions(opts.Node),
	})
	if err != nil {
		return fmt.Errorf("creating the controller manager: %w", err)
	}
	if err := runtimemetrics.Registry.Register(NewCollector(nodeAgent)); err != nil {
		return fmt.Errorf("registering the agent's metrics: %w", err)
	}

	// The manager starts this function once its caches have synced.
	if err := mgr.Add(manager.RunnableFunc(releaseStartupPages)); err != nil {
		return fmt.Errorf("adding the release of startup pages: %w", err)
	}

	leaseRenewer := &heartbeatRunner{clientset: c.clientset, namespace: opts.Namespace}
	defer leaseRenewer.stop()
	_, err = cardsync.AddToManager(ctx, mgr, cardsync.Options{
		Agents: map[string]*agent.Agent{opts.Node: nodeAgent},
		OnNodeUpdate: func(node *corev1.Node) {
			notifyNodeObservers(node, drivers, nodeAgent)
		},
		// The Lease decides only whether cards are Ready, so a node that has never had one needs no Lease.
		OnCardsReported: func(node *corev1.Node) {
			leaseRenewer.ensureRunning(leaseCtx, node)
		},
	})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// waitForAPIServer blocks until the API server has the node and Berth's CRDs. It returns false if ctx ends first. It
// never gives up, because exiting would also stop the NRI plugin.
func waitForAPIServer(ctx context.Context, clientset kubernetes.Interface, nodeName string) (isReady bool) {
	logger := logr.FromContextOrDiscard(ctx)
	err := wait.PollUntilContextCancel(ctx, apiServerPollInterval, true, func(ctx context.Context) (bool, error) {
		checkErr := checkNodeAndCRDs(ctx, clientset, nodeName)
		if checkErr != nil {
			logger.Error(checkErr, "Waiting for the API server to have this node and Berth's CRDs", "node", nodeName)
		}
		return checkErr == nil, nil
	})
	return err == nil
}

func checkNodeAndCRDs(ctx context.Context, clientset kubernetes.Interface, nodeName string) error {
	if _, err := clientset.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("getting the Node: %w", err)
	}
	if _, err := clientset.Discovery().ServerResourcesForGroupVersion(v1alpha1.SchemeGroupVersion.String()); err != nil {
		return fmt.Errorf("discovering %s: %w", v1alpha1.SchemeGroupVersion, err)
	}
	return nil
}

// newCacheOptions limits the cache to the objects of one node, and to the pod fields that the agent reads.
func newCacheOptions(nodeName string) cache.Options {
	isOnNode := fields.OneTermEqualSelector(v1alpha1.FieldNodeName, nodeName)
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Node{}:      {Field: fields.OneTermEqualSelector(metav1.ObjectNameField, nodeName)},
			&corev1.Pod{}:       {Field: isOnNode, Transform: kube.TrimObject},
			&v1alpha1.GPUCard{}: {Field: isOnNode},
		},
	}
}

func notifyNodeObservers(node *corev1.Node, drivers []device.Driver, nodeAgent *agent.Agent) {
	for _, driver := range drivers {
		observer, ok := driver.(nodeObserver)
		if !ok {
			continue
		}
		needsDiscovery := observer.ObserveNode(node.Labels)
		if needsDiscovery {
			nodeAgent.RequestDiscovery()
		}
	}
}

// heartbeatRunner runs the heartbeat for the current Node object. It is not safe for concurrent use.
type heartbeatRunner struct {
	clientset kubernetes.Interface
	namespace string

	nodeUID types.UID
	// cancel stops the running heartbeat. It is nil until the first one starts.
	cancel context.CancelFunc
}

// ensureRunning starts the heartbeat, or restarts it if the UID of node has changed. A Node that is deleted and
// registered again has a new UID, which the Lease's owner reference must have too.
func (h *heartbeatRunner) ensureRunning(ctx context.Context, node *corev1.Node) {
	if node.UID == h.nodeUID {
		return
	}
	h.stop()
	ctx, cancel := context.WithCancel(ctx)
	h.nodeUID = node.UID
	h.cancel = cancel
	go heartbeat.Run(ctx, h.clientset, h.namespace, node, heartbeat.DefaultDuration)
}

func (h *heartbeatRunner) stop() {
	if h.cancel != nil {
		h.cancel()
	}
}
