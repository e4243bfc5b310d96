package kube

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// CardWriter writes one component's fields of GPUCards with server-side apply.
//
// The writer takes API types instead of apply configurations, because its callers compare the value that they write
// with the stored one. This is correct only while every optional field of a GPUCard is omitted when it is unset.
type CardWriter struct {
	Client       client.Client
	FieldManager client.FieldOwner
}

// Apply creates or updates a GPUCard with the metadata and spec fields that are set in card.
func (w CardWriter) Apply(ctx context.Context, card v1alpha1.GPUCard) error {
	patch, err := newApplyPatch(card)
	if err != nil {
		return err
	}
	if err := w.Client.Patch(ctx, newCardMetadata(card.Name), patch, w.FieldManager, client.ForceOwnership); err != nil {
		return fmt.Errorf("applying GPUCard %s: %w", card.Name, err)
	}
	return nil
}

// ApplyStatus replaces the status fields that FieldManager owns in the named GPUCard with those set in status.
func (w CardWriter) ApplyStatus(ctx context.Context, name string, status v1alpha1.GPUCardStatus) error {
	patch, err := newApplyPatch(v1alpha1.GPUCard{Name: name, Status: status})
	if err != nil {
		return err
	}
	if err := w.Client.Status().Patch(ctx, newCardMetadata(name), patch, w.FieldManager, client.ForceOwnership); err != nil {
		return fmt.Errorf("applying the status of GPUCard %s: %w", name, err)
	}
	return nil
}

// newCardMetadata returns the target of a patch. No caller reads the response, so only its metadata is requested.
func newCardMetadata(name string) client.Object {
	metadata := &metav1.PartialObjectMetadata{Name: name}
	metadata.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("GPUCard"))
	return metadata
}

func newApplyPatch(card v1alpha1.GPUCard) (client.Patch, error) {
	card.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("GPUCard"))
	body, err := json.Marshal(card)
	if err != nil {
		return nil, fmt.Errorf("encoding GPUCard %s: %w", card.Name, err)
	}
	return client.RawPatch(types.ApplyPatchType, body), nil
}
