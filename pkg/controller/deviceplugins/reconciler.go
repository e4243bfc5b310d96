// Package deviceplugins publishes which of the vendors' GPU resources any node advertises. An admission policy cannot
// read nodes, so it reads that list to warn about a pod that no node can serve.
package deviceplugins

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=berth-device-plugins,verbs=patch,namespace=berth-system

const (
	configMapName = "berth-device-plugins"
	// resourcesKey has the names of the resources, separated by spaces.
	resourcesKey = "resources"
	// resyncPeriod bounds how long a recreated ConfigMap stays empty. The ConfigMap is not watched.
	resyncPeriod = 10 * time.Minute
	// batchPeriod delays a reconcile, which reads every node, so that many nodes that join together cause few of them.
	batchPeriod = 500 * time.Millisecond
)

// Reconciler reconciles one ConfigMap.
type Reconciler struct {
	client    client.Client
	namespace string

	// published is the value of the last successful write, and publishedAt is its time.
	published   string
	publishedAt time.Time
	clock       clock.PassiveClock
}

// NewReconciler returns a Reconciler of the ConfigMap in namespace.
func NewReconciler(cachedClient client.Client, passiveClock clock.PassiveClock, namespace string) *Reconciler {
	return &Reconciler{client: cachedClient, clock: passiveClock, namespace: namespace}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("deviceplugins").
		Watches(&corev1.Node{}, eventhandler.New(r.handleNodeChange)).
		Complete(r)
}

// handleNodeChange enqueues the ConfigMap after a node is added or deleted, or advertises other resources.
func (r *Reconciler) handleNodeChange(oldNode, newNode *corev1.Node, queue eventhandler.Queue) {
	isUpdate := oldNode != nil && newNode != nil
	if isUpdate && rewrite.ListAdvertisedResources(*oldNode).Equal(rewrite.ListAdvertisedResources(*newNode)) {
		return
	}
	queue.AddAfter(reconcile.Request{Namespace: r.namespace, Name: configMapName}, batchPeriod)
}

// Reconcile writes the resources to the ConfigMap, which the chart creates.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing nodes: %w", err)
	}
	resources := strings.Join(sets.List(rewrite.ListAdvertisedResources(nodes.Items...)), " ")
	if age := r.clock.Since(r.publishedAt); resources == r.published && age < resyncPeriod {
		return reconcile.Result{RequeueAfter: resyncPeriod - age}, nil
	}

	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{resourcesKey: resources}})
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("encoding ConfigMap %s: %w", configMapName, err)
	}
	configMap := &corev1.ConfigMap{Namespace: r.namespace, Name: configMapName}
	if err := r.client.Patch(ctx, configMap, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return reconcile.Result{}, fmt.Errorf("writing ConfigMap %s: %w", configMapName, err)
	}
	r.published = resources
	r.publishedAt = r.clock.Now()
	return reconcile.Result{RequeueAfter: resyncPeriod}, nil
}
