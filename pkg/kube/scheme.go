// Package kube contains what Berth's components share to access the API server: the scheme, the node name index, the
// cache transform and the GPUCard writer. Its subpackages contain the generated client and the metrics.
package kube

import (
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// NewScheme returns a scheme in which the built-in kinds and Berth's kinds are registered.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}
