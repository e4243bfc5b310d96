// Package scheme decodes, defaults and validates the arguments of the Berth scheduler plugin.
package scheme

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/apis/config/v1alpha1"
	"github.com/berth-sh/berth/apis/config/validation"
)

// New returns a scheme in which BerthArgs and its defaults are registered.
func New() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// NewDefaultArgs returns the arguments of a profile that has no pluginConfig entry for Berth.
func NewDefaultArgs() config.BerthArgs {
	versioned := &v1alpha1.BerthArgs{}
	v1alpha1.SetDefaults(versioned)
	return v1alpha1.ConvertToInternal(versioned)
}

// DecodeArgs returns the defaulted and validated form of the object that kube-scheduler passes to a plugin factory.
// For an out-of-tree plugin, that object is nil or a *runtime.Unknown. The apiVersion and kind may be omitted, and an
// unknown field is an error.
func DecodeArgs(object runtime.Object) (config.BerthArgs, error) {
	encoded, ok := object.(*runtime.Unknown)
	if !ok || len(encoded.Raw) == 0 {
		return NewDefaultArgs(), nil
	}

	scheme := New()
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	versioned := &v1alpha1.BerthArgs{}
	if err := runtime.DecodeInto(decoder, encoded.Raw, versioned); err != nil {
		return config.BerthArgs{}, fmt.Errorf("decoding kind BerthArgs of apiVersion %s: %w", v1alpha1.GroupVersion(), err)
	}
	scheme.Default(versioned)

	args := v1alpha1.ConvertToInternal(versioned)
	if err := validation.ValidateBerthArgs(args); err != nil {
		return config.BerthArgs{}, fmt.Errorf("validating BerthArgs: %w", err)
	}
	return args, nil
}
