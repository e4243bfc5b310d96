package workercredential

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
)

// objectWriter writes the objects that a GPUWorker owns.
type objectWriter struct {
	client  kubernetes.Interface
	options Options
	worker  *v1alpha1.GPUWorker
}

func (w objectWriter) applyObjects(ctx context.Context) error {
	if err := w.applyAccount(ctx); err != nil {
		return fmt.Errorf("applying ServiceAccount %s: %w", w.accountName(), err)
	}
	if err := w.applyLease(ctx); err != nil {
		return fmt.Errorf("applying the worker's Lease: %w", err)
	}
	if err := w.applyClusterRole(ctx); err != nil {
		return fmt.Errorf("applying ClusterRole %s and its binding: %w", w.accountName(), err)
	}
	rulesByNamespace := map[string][]*rbacapply.PolicyRuleApplyConfiguration{
		w.options.BerthNamespace: {
			newRule("coordination.k8s.io", "leases", "get", "update").WithResourceNames(objectname.ForWorkerLease(w.worker.Name)),
		},
	}
	for _, namespace := range w.options.JobNamespaces {
		rulesByNamespace[namespace] = w.listJobRules(namespace)
	}
	for namespace, rules := range rulesByNamespace {
		if err := w.applyRole(ctx, namespace, rules); err != nil {
			return fmt.Errorf("applying Role %s/%s and its binding: %w", namespace, w.accountName(), err)
		}
	}
	if err := w.deleteUnlistedRoles(ctx); err != nil {
		return fmt.Errorf("removing the worker's rights in other namespaces: %w", err)
	}
	return nil
}

// applyAccount replaces a ServiceAccount that the garbage collector has not yet removed after the deletion of an
// earlier GPUWorker of the same name. Adopting that account would keep its revoked tokens valid.
func (w objectWriter) applyAccount(ctx context.Context) error {
	accounts := w.client.CoreV1().ServiceAccounts(w.options.BerthNamespace)
	existing, err := accounts.Get(ctx, w.accountName(), metav1.GetOptions{})
	if ignoreNotFound(err) != nil {
		return err
	}
	if err == nil && !metav1.IsControlledBy(existing, w.worker) {
		if existing.Labels[v1alpha1.LabelWorkerName] != w.worker.Name {
			return errors.New("it exists and does not belong to a GPUWorker; delete it, or choose another worker name")
		}
		if err := accounts.Delete(ctx, existing.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	account := coreapply.ServiceAccount(w.accountName(), w.options.BerthNamespace).
		WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).WithAutomountServiceAccountToken(false)
	_, err = accounts.Apply(ctx, account, newApplyOptions())
	return err
}

// applyLease creates the Lease for the worker, because RBAC cannot restrict the verb create to one name.
func (w objectWriter) applyLease(ctx context.Context) error {
	lease := coordinationapply.Lease(objectname.ForWorkerLease(w.worker.Name), w.options.BerthNamespace).
		WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).
		WithSpec(coordinationapply.LeaseSpec().WithHolderIdentity(w.worker.Name))
	_, err := w.client.CoordinationV1().Leases(w.options.BerthNamespace).Apply(ctx, lease, newApplyOptions())
	return err
}

func (w objectWriter) applyClusterRole(ctx context.Context) error {
	role := rbacapply.ClusterRole(w.accountName()).WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).WithRules(
		newRule(v1alpha1.Group, "gpuworkers", "get", "list", "watch").WithResourceNames(w.worker.Name),
		newRule(v1alpha1.Group, "gpuworkers/status", "update", "patch").WithResourceNames(w.worker.Name),
		newRule("scheduling.k8s.io", "priorityclasses", "get", "list", "watch"),
	)
	if _, err := w.client.RbacV1().ClusterRoles().Apply(ctx, role, newApplyOptions()); err != nil {
		return err
	}
	binding := rbacapply.ClusterRoleBinding(w.accountName()).WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).
		WithRoleRef(w.newRoleRef("ClusterRole")).WithSubjects(w.newSubject())
	_, err := w.client.RbacV1().ClusterRoleBindings().Apply(ctx, binding, newApplyOptions())
	return err
}

// listJobRules returns the worker's rights in one of its Job namespaces.
func (w objectWriter) listJobRules(namespace string) []*rbacapply.PolicyRuleApplyConfiguration {
	rules := []*rbacapply.PolicyRuleApplyConfiguration{
		newRule("batch", "jobs", "get", "list", "watch"),
		newRule("batch", "jobs/status", "update"),
		newRule("", "configmaps", "get"),
		newRule("", "events", "create"),
	}
	for _, secret := range w.options.Secrets {
		if secret.Namespace == namespace {
			rules = append(rules, newRule("", "secrets", "get").WithResourceNames(secret.Name))
		}
	}
	return rules
}

func (w objectWriter) applyRole(ctx context.Context, namespace string, rules []*rbacapply.PolicyRuleApplyConfiguration) error {
	role := rbacapply.Role(w.accountName(), namespace).WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).
		WithRules(rules...)
	if _, err := w.client.RbacV1().Roles(namespace).Apply(ctx, role, newApplyOptions()); err != nil {
		return err
	}
	binding := rbacapply.RoleBinding(w.accountName(), namespace).WithLabels(w.newLabels()).WithOwnerReferences(w.newOwnerReference()).
		WithRoleRef(w.newRoleRef("Role")).WithSubjects(w.newSubject())
	_, err := w.client.RbacV1().RoleBindings(namespace).Apply(ctx, binding, newApplyOptions())
	return err
}

// deleteUnlistedRoles deletes the worker's Role and RoleBinding in each namespace that the options do not list.
func (w objectWriter) deleteUnlistedRoles(ctx context.Context) error {
	rbacClient := w.client.RbacV1()
	roles, err := rbacClient.Roles(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: w.newLabels().String()})
	if err != nil {
		return err
	}
	for _, role := range roles.Items {
		isListed := role.Namespace == w.options.BerthNamespace || slices.Contains(w.options.JobNamespaces, role.Namespace)
		if isListed || role.Name != w.accountName() {
			continue
		}
		if err := rbacClient.RoleBindings(role.Namespace).Delete(ctx, role.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
		if err := rbacClient.Roles(role.Namespace).Delete(ctx, role.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (w objectWriter) accountName() string {
	return objectname.ForWorkerAccount(w.worker.Name)
}

func (w objectWriter) newLabels() labels.Set {
	return labels.Set{v1alpha1.LabelWorkerName: w.worker.Name}
}

func (w objectWriter) newOwnerReference() *metaapply.OwnerReferenceApplyConfiguration {
	return metaapply.OwnerReference().WithAPIVersion(v1alpha1.SchemeGroupVersion.String()).WithKind("GPUWorker").
		WithName(w.worker.Name).WithUID(w.worker.UID).WithController(true)
}

func (w objectWriter) newRoleRef(kind string) *rbacapply.RoleRefApplyConfiguration {
	return rbacapply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind(kind).WithName(w.accountName())
}

func (w objectWriter) newSubject() *rbacapply.SubjectApplyConfiguration {
	return rbacapply.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(w.options.BerthNamespace).WithName(w.accountName())
}

func newRule(group, resource string, verbs ...string) *rbacapply.PolicyRuleApplyConfiguration {
	return rbacapply.PolicyRule().WithAPIGroups(group).WithResources(resource).WithVerbs(verbs...)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
