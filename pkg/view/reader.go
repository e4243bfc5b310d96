// Package view reads a cluster into typed reports. It rebuilds the allocation state from the API objects and evaluates
// it with the scheduler's own code, so that a report agrees with what the scheduler would decide.
//
// The package never writes to the cluster and never prints. Strings in a report can contain text that users wrote, so
// each front end must escape them for its medium.
package view

import (
	"fmt"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned"

	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	"github.com/berth-sh/berth/pkg/kube/streaming"
	"github.com/berth-sh/berth/pkg/view/watchcache"
)

// Clients are the API clients that reports are read with.
type Clients struct {
	Kubernetes kubernetes.Interface
	Berth      versioned.Interface
	// Kueue is used only if discovery shows that Kueue is installed.
	Kueue kueueclient.Interface
	// Metadata is used where names and labels are enough.
	Metadata metadata.Interface
	// Dynamic is used for the kinds of a node autoscaler, if discovery shows that they are served.
	Dynamic dynamic.Interface
}

// NewClients returns clients that share one HTTP connection pool. It sends no request.
func NewClients(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("creating the HTTP client: %w", err)
	}
	kubernetesClient, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	berthClient, err := versioned.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the Berth client: %w", err)
	}
	kueueClient, err := kueueclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the Kueue client: %w", err)
	}
	metadataClient, err := metadata.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the metadata client: %w", err)
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating the dynamic client: %w", err)
	}
	return &Clients{
		Kubernetes: kubernetesClient,
		Berth:      streaming.WrapClientset(berthClient),
		Kueue:      kueueClient,
		Metadata:   metadataClient,
		Dynamic:    dynamicClient,
	}, nil
}

// Reader builds reports.
type Reader struct {
	clients *Clients
	// cache, discovery and nodeReports are nil unless NewWatchingReader created the Reader.
	cache       *watchcache.Cache
	discovery   *discoveryCache
	nodeReports *nodeReportCache
}

// NewReader returns a Reader that caches nothing: every method reads the current objects from the API server.
func NewReader(clients *Clients) *Reader {
	return &Reader{clients: clients}
}
