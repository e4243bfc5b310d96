package view

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// ListNodePools returns the cluster's GPUNodePools.
func (r *Reader) ListNodePools(ctx context.Context) ([]v1alpha1.GPUNodePool, error) {
	return listAll[v1alpha1.GPUNodePool](ctx, "gpunodepools", r.clients.Berth.BerthV1alpha1().GPUNodePools().List)
}

// isScaledToZero reports whether the cluster has a GPUNodePool, and no pool selects one of nodes. It returns false if
// the pools cannot be listed, which the check of the autoscalers reports.
func (r *Reader) isScaledToZero(ctx context.Context, nodes []corev1.Node) bool {
	pools, err := r.ListNodePools(ctx)
	if err != nil || len(pools) == 0 {
		return false
	}
	for poolIndex := range pools {
		for nodeIndex := range nodes {
			if nodeplan.IsMember(&pools[poolIndex], &nodes[nodeIndex]) {
				return false
			}
		}
	}
	return true
}

// ListDaemonSets returns the DaemonSets of all namespaces, whose pods use a part of each new node.
func (r *Reader) ListDaemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	return listAll[appsv1.DaemonSet](ctx, "daemonsets", r.clients.Kubernetes.AppsV1().DaemonSets(metav1.NamespaceAll).List)
}

// ReadHardware returns all nodes and all cards.
func (r *Reader) ReadHardware(ctx context.Context) ([]corev1.Node, []v1alpha1.GPUCard, error) {
	nodes, err := listAll[corev1.Node](ctx, "nodes", r.clients.Kubernetes.CoreV1().Nodes().List)
	if err != nil {
		return nil, nil, err
	}
	cards, err := r.listCards(ctx, nil)
	return nodes, cards, err
}
