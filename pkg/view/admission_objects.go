package view

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/offline/manifest"
)

// ReadAdmissionObjects returns the objects that change a new pod. It omits a kind that the user may not list.
func (r *Reader) ReadAdmissionObjects(ctx context.Context) (manifest.AdmissionObjects, error) {
	client := r.clients.Kubernetes
	classes, classErr := listAll[nodev1.RuntimeClass](ctx, "runtimeclasses", client.NodeV1().RuntimeClasses().List)
	ranges, rangeErr := listAll[corev1.LimitRange](ctx, "limitranges", client.CoreV1().LimitRanges(metav1.NamespaceAll).List)
	cluster, rewritingErr := r.readRewriting(ctx)
	errs := []error{rewritingErr}
	for _, err := range []error{classErr, rangeErr} {
		if !apierrors.IsForbidden(err) {
			errs = append(errs, err)
		}
	}
	return manifest.AdmissionObjects{
		RuntimeClasses: classes,
		LimitRanges:    ranges,
		Namespaces:     cluster.namespaces,
		RewritePolicy:  cluster.policy,
	}, errors.Join(errs...)
}
