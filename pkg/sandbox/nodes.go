package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2/textlogger"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	managerconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/cardsync"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
)

const maxConcurrentRegistrations = 8

// startNodes runs the agents and kubelets of the fleet in this process, registers the nodes, and waits until their cards
// are Ready.
func (s *Sandbox) startNodes(ctx context.Context) error {
	logFile, err := os.Create(filepath.Join(s.Dir, "nodes.log"))
	if err != nil {
		return fmt.Errorf("creating the log file: %w", err)
	}
	context.AfterFunc(ctx, func() { _ = logFile.Close() })
	ctx = logr.NewContext(ctx, textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(logFile))))

	kubeletOptions := kubelet.Options{
		Nodes:    map[string]kubelet.NodeOptions{},
		Observer: s.opts.Observer,
	}
	for _, node := range s.opts.Fleet {
		nodeOptions, err := s.startNodeAgent(ctx, node)
		if err != nil {
			return err
		}
		kubeletOptions.Nodes[node.Name] = nodeOptions
	}

	kubeletOptions.CardCache, err = s.startCardSync(ctx)
	if err != nil {
		return fmt.Errorf("starting the GPUCard reconciler: %w", err)
	}
	if err := s.startKubelets(ctx, kubeletOptions); err != nil {
		return fmt.Errorf("starting the kubelets: %w", err)
	}
	nodeUIDs, err := s.registerNodes(ctx)
	if err != nil {
		return err
	}
	return s.publishCards(ctx, kubeletOptions.CardCache, nodeUIDs)
}

// publishCards connects the agents to the API server, and waits until all cards are Ready.
func (s *Sandbox) publishCards(ctx context.Context, cardCache cache.Cache, nodeUIDs map[string]types.UID) error {
	groups, originalNodes := groupNodes(s.opts.Fleet)
	s.connectAgents(originalNodes)
	if len(groups) > 0 {
		if err := s.waitForCards(ctx, cardCache, countCards(originalNodes), isCardComplete); err != nil {
			return err
		}
		if err := s.copyCards(ctx, cardCache, groups, nodeUIDs); err != nil {
			return err
		}
	}
	if err := s.waitForCards(ctx, cardCache, countCards(s.opts.Fleet), isCardReady); err != nil {
		return err
	}
	// An agent would create a card that its cache does not have yet.
	for _, group := range groups {
		s.connectAgents(group.others)
	}
	return nil
}

func (s *Sandbox) connectAgents(nodes []fleet.Node) {
	for _, node := range nodes {
		s.cardSync.SetAgent(node.Name, s.NodeAgent(node.Name))
	}
}

func countCards(nodes []fleet.Node) int {
	count := 0
	for _, node := range nodes {
		count += len(node.Cards)
	}
	return count
}

// startNodeAgent creates the simulated cards of node, and starts an agent for them.
func (s *Sandbox) startNodeAgent(ctx context.Context, node fleet.Node) (kubelet.NodeOptions, error) {
	options := kubelet.NodeOptions{
		InitialAllocatable: node.ToNodeObject().Status.Allocatable,
		Cards:              map[string]*simulated.Card{},
	}
	var driver simulated.Driver
	for index, hardware := range node.Cards {
		card := simulated.NewCard(hardware)
		card.IdleWatts = fleet.IdleWatts(hardware.Model)
		driver = append(driver, card)
		cardName := objectname.ForCard(node.Name, hardware.Address)
		options.Cards[cardName] = card
		if observer := s.opts.Observer; observer != nil {
			card.OnLimitChange = func(containerID string, limit size.Bytes) {
				observer.OnCapChanged(cardName, containerID, int64(limit))
			}
		}
		if index == 0 {
			options.DefaultCardName = cardName
		}
	}
	runner, err := s.newAgentRunner(ctx, node.Name, driver)
	if err != nil {
		return kubelet.NodeOptions{}, err
	}
	options.Agent = s.startAgent(ctx, runner)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agentsByNode[node.Name] = runner
	return options, nil
}

// startCardSync reconciles the GPUCards of the connected agents with the agents' permissions, and returns the cache that it uses.
func (s *Sandbox) startCardSync(ctx context.Context) (cache.Cache, error) {
	agentConfig, err := s.NewServiceAccountConfig(ctx, Agent)
	if err != nil {
		return nil, err
	}
	s.agentClient, err = kubernetes.NewForConfig(agentConfig)
	if err != nil {
		return nil, err
	}
	mgr, err := newManager(ctx, agentConfig, kube.TrimObject)
	if err != nil {
		return nil, err
	}
	s.cardSync, err = cardsync.AddToManager(ctx, mgr, cardsync.Options{})
	if err != nil {
		return nil, err
	}
	return mgr.GetCache(), s.startManager(ctx, mgr)
}

func (s *Sandbox) startKubelets(ctx context.Context, opts kubelet.Options) error {
	mgr, err := newManager(ctx, s.AdminConfig, nil)
	if err != nil {
		return err
	}
	s.kubelets, err = kubelet.AddToManager(ctx, mgr, opts)
	if err != nil {
		return err
	}
	if err := s.addNodeAdopter(mgr); err != nil {
		return err
	}
	return s.startManager(ctx, mgr)
}

// newManager returns a manager that caches only bound pods. transformPod may be nil.
func newManager(ctx context.Context, config *rest.Config, transformPod toolscache.TransformFunc) (manager.Manager, error) {
	return manager.New(config, manager.Options{
		Scheme:  kube.NewScheme(),
		Logger:  logr.FromContextOrDiscard(ctx),
		Metrics: metricsserver.Options{BindAddress: "0"},
		// One process may run several sandboxes, whose controllers have the same names.
		Controller: managerconfig.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: {Field: fields.OneTermNotEqualSelector(v1alpha1.FieldNodeName, ""), Transform: transformPod},
			},
		},
	})
}

// startManager runs mgr in the background, and waits for its cache to sync. The sandbox terminates when mgr exits.
func (s *Sandbox) startManager(ctx context.Context, mgr manager.Manager) error {
	s.goroutines.Go(func() { s.cancelLifetime(mgr.Start(ctx)) })
	if !mgr.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the cache did not sync")
	}
	return nil
}

// registerNodes creates the Node objects, and starts the heartbeat of each node that has cards. It returns the UIDs of
// the Nodes by name.
func (s *Sandbox) registerNodes(ctx context.Context) (map[string]types.UID, error) {
	var registeredCount atomic.Int64
	defer s.startProgressReports(ctx, "%d of %d nodes are registered", &registeredCount, len(s.opts.Fleet))()
	objects := make([]*corev1.Node, len(s.opts.Fleet))
	var group errgroup.Group
	group.SetLimit(maxConcurrentRegistrations)
	for index, node := range s.opts.Fleet {
		group.Go(func() error {
			objects[index] = node.ToNodeObject()
			if err := s.adminClient.Create(ctx, objects[index]); err != nil {
				return fmt.Errorf("registering node %s: %w", node.Name, err)
			}
			if len(node.Cards) > 0 {
				s.StartHeartbeat(ctx, objects[index])
			}
			registeredCount.Add(1)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	uids := map[string]types.UID{}
	for _, object := range objects {
		uids[object.Name] = object.UID
	}
	return uids, nil
}

// waitForCards waits until isReady is true of totalCount cards. It fails if no card is created or becomes ready for
// stepTimeout.
func (s *Sandbox) waitForCards(ctx context.Context, cardCache client.Reader, totalCount int, isReady func(*v1alpha1.GPUCard) bool) error {
	var reportedCount atomic.Int64
	defer s.startProgressReports(ctx, "%d of %d cards are Ready", &reportedCount, totalCount)()
	maxProgress := 0
	lastProgressTime := time.Now()
	// Listing the cards of a large fleet is slow, so it is done less often.
	period := pollPeriod * time.Duration(1+totalCount/1000)
	return wait.PollUntilContextCancel(ctx, period, true, func(ctx context.Context) (bool, error) {
		var cards v1alpha1.GPUCardList
		if err := cardCache.List(ctx, &cards, client.UnsafeDisableDeepCopy); err != nil {
			return false, fmt.Errorf("listing GPUCards: %w", err)
		}
		readyCount := 0
		for index := range cards.Items {
			if isReady(&cards.Items[index]) {
				readyCount++
			}
		}
		reportedCount.Store(int64(readyCount))
		// Both the creation of a card and its becoming ready count as progress.
		if progress := len(cards.Items) + readyCount; progress > maxProgress {
			maxProgress = progress
			lastProgressTime = time.Now()
		}
		if time.Since(lastProgressTime) > stepTimeout {
			return false, fmt.Errorf("only %d of %d cards are Ready", readyCount, totalCount)
		}
		return readyCount == totalCount, nil
	})
}

func isCardReady(card *v1alpha1.GPUCard) bool {
	return meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
}

// isCardComplete reports whether card is Ready, and the controller has also seen its first usage.
func isCardComplete(card *v1alpha1.GPUCard) bool {
	return isCardReady(card) && meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionFullyBudgeted)
}

// WaitForContainerStarts blocks until the container starts that are in progress on a node have finished.
func (s *Sandbox) WaitForContainerStarts(nodeName string) {
	s.kubelets.WaitForContainerStarts(nodeName)
}
