package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

// readClaims returns the state of a pod's PersistentVolumeClaims, and of the ResourceClaims that the pod names.
func (r *Reader) readClaims(ctx context.Context, pod *corev1.Pod) ([]explain.Claim, error) {
	var claims []explain.Claim
	for _, name := range listVolumeClaimNames(pod) {
		claimState, err := r.readVolumeClaimState(ctx, pod.Namespace, name)
		if err != nil {
			return nil, fmt.Errorf("reading PersistentVolumeClaim %s/%s: %w", pod.Namespace, name, err)
		}
		claims = append(claims, explain.Claim{Kind: "PersistentVolumeClaim", Name: name, State: claimState})
	}
	for _, reference := range pod.Spec.ResourceClaims {
		if reference.ResourceClaimName == nil {
			continue
		}
		name := *reference.ResourceClaimName
		claimState, err := r.readResourceClaimState(ctx, pod.Namespace, name)
		if err != nil {
			return nil, fmt.Errorf("reading ResourceClaim %s/%s: %w", pod.Namespace, name, err)
		}
		claims = append(claims, explain.Claim{Kind: "ResourceClaim", Name: name, State: claimState})
	}
	return claims, nil
}

func listVolumeClaimNames(pod *corev1.Pod) []string {
	var names []string
	for index := range pod.Spec.Volumes {
		podVolume := &pod.Spec.Volumes[index]
		if podVolume.PersistentVolumeClaim != nil {
			names = append(names, podVolume.PersistentVolumeClaim.ClaimName)
		} else if podVolume.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, podVolume))
		}
	}
	return names
}

func (r *Reader) readVolumeClaimState(ctx context.Context, namespace, name string) (explain.ClaimState, error) {
	claim, err := r.clients.Kubernetes.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return classifyClaimError(err)
	}
	// The StorageClass matters only for an unbound claim, and many users are not allowed to read it.
	claimState := explain.ClassifyVolumeClaim(claim, nil)
	className := volume.GetPersistentVolumeClaimClass(claim)
	if claimState != explain.ClaimUnbound || className == "" {
		return claimState, nil
	}
	class, err := r.clients.Kubernetes.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return claimState, nil
	}
	if err != nil {
		return classifyClaimError(err)
	}
	return explain.ClassifyVolumeClaim(claim, class), nil
}

func (r *Reader) readResourceClaimState(ctx context.Context, namespace, name string) (explain.ClaimState, error) {
	claim, err := r.clients.Kubernetes.ResourceV1().ResourceClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return classifyClaimError(err)
	}
	if claim.DeletionTimestamp != nil {
		return explain.ClaimTerminating, nil
	}
	return explain.ClaimUsable, nil
}

// classifyClaimError returns the state that a NotFound or Forbidden error implies. It returns other errors unchanged.
func classifyClaimError(err error) (explain.ClaimState, error) {
	switch {
	case apierrors.IsNotFound(err):
		return explain.ClaimMissing, nil
	case apierrors.IsForbidden(err):
		return explain.ClaimUnreadable, nil
	default:
		return explain.ClaimUnreadable, err
	}
}
