package sandbox

import (
	"context"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/config"
)

const (
	pollPeriod = 50 * time.Millisecond
	// stepTimeout limits each wait during startup.
	stepTimeout   = 2 * time.Minute
	tokenLifetime = 365 * 24 * time.Hour

	// sharedAgentServiceAccount has the roles of the agent. One process acts for all simulated nodes, but an admission
	// policy restricts a token of the agent's own service account to one node.
	sharedAgentServiceAccount = "berth-sandbox-agents"
	// nodeNamePolicy is the admission policy that rejects a Berth pod with a nodeName.
	nodeNamePolicy = "berth-node-name"
)

// HasMutatingAdmissionPolicies reports whether the API server serves MutatingAdmissionPolicy v1.
func (s *Sandbox) HasMutatingAdmissionPolicies() bool {
	kind := schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicy"}
	_, err := s.adminClient.RESTMapper().RESTMapping(kind, "v1")
	return err == nil
}

// installManifests applies Berth's CRDs, RBAC rules and admission policies, and waits until the CRDs are served.
func (s *Sandbox) installManifests(ctx context.Context) error {
	objects, err := config.Objects(s.HasMutatingAdmissionPolicies())
	if err != nil {
		return err
	}
	for _, object := range objects {
		applyConfiguration := client.ApplyConfigurationFromUnstructured(object)
		if err := s.adminClient.Apply(ctx, applyConfiguration, client.FieldOwner("berth-sandbox")); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	if err := s.createSharedAgentServiceAccount(ctx); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, pollPeriod, stepTimeout, true, s.areCRDsServed); err != nil {
		return fmt.Errorf("waiting for the CRDs: %w", err)
	}
	return nil
}

func (s *Sandbox) createSharedAgentServiceAccount(ctx context.Context) error {
	const namespace = v1alpha1.DefaultNamespace
	const name = sharedAgentServiceAccount
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	objects := []client.Object{
		&corev1.ServiceAccount{Namespace: namespace, Name: name},
		&rbacv1.RoleBinding{Namespace: namespace, Name: name, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: Agent}},
		&rbacv1.ClusterRoleBinding{Name: name, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: Agent}},
	}
	for _, object := range objects {
		if err := s.adminClient.Create(ctx, object); err != nil {
			return fmt.Errorf("creating the service account %s and its bindings: %w", name, err)
		}
	}
	return nil
}

func (s *Sandbox) areCRDsServed(ctx context.Context) (bool, error) {
	lists := []client.ObjectList{
		&v1alpha1.GPUCardList{},
		&v1alpha1.GPUPolicyList{},
		&v1alpha1.WorkingSetList{},
		&v1alpha1.GPURepackList{},
	}
	for _, list := range lists {
		if err := s.adminClient.List(ctx, list); err != nil {
			return false, nil //nolint:nilerr // The request fails until the CRD is established.
		}
	}
	return true, nil
}

// waitForAdmissionPolicies waits until the API server, which reloads policies periodically, enforces those that were
// installed last.
func (s *Sandbox) waitForAdmissionPolicies(ctx context.Context) error {
	hasMutatingPolicies := s.HasMutatingAdmissionPolicies()
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, stepTimeout, true, func(ctx context.Context) (bool, error) {
		// A Berth pod with a nodeName is rejected once nodeNamePolicy is enforced.
		boundPodErr := s.dryRunGPUPod(ctx, "probe", v1alpha1.SchedulerName)
		if boundPodErr == nil || !strings.Contains(boundPodErr.Error(), nodeNamePolicy) {
			return false, nil
		}
		// A GPU pod without a schedulerName is accepted only if a mutating policy sets that field.
		isAccepted := s.dryRunGPUPod(ctx, "", "") == nil
		return isAccepted == hasMutatingPolicies, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the admission policies: %w", err)
	}
	return nil
}

// dryRunGPUPod submits a pod that requests one GPU as a dry run, and returns the API server's rejection, if any.
func (s *Sandbox) dryRunGPUPod(ctx context.Context, nodeName, schedulerName string) error {
	limits := corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}
	pod := &corev1.Pod{
		Namespace: v1alpha1.DefaultNamespace,
		Name:      "probe",
		Spec: corev1.PodSpec{
			NodeName:      nodeName,
			SchedulerName: schedulerName,
			Containers:    []corev1.Container{{Name: "probe", Image: "probe", Resources: corev1.ResourceRequirements{Limits: limits}}},
		},
	}
	return s.adminClient.Create(ctx, pod, client.DryRunAll)
}

// NewServiceAccountConfig returns a client configuration with a new token for one of Berth's service accounts.
func (s *Sandbox) NewServiceAccountConfig(ctx context.Context, name string) (*rest.Config, error) {
	if name == Agent {
		name = sharedAgentServiceAccount
	}
	account := &corev1.ServiceAccount{Namespace: v1alpha1.DefaultNamespace, Name: name}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	if err := s.adminClient.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, fmt.Errorf("requesting a token for the service account %s: %w", name, err)
	}
	accountConfig := rest.AnonymousClientConfig(s.AdminConfig)
	accountConfig.BearerToken = request.Status.Token
	return accountConfig, nil
}
