// Package workercredential creates a GPUWorker with its ServiceAccount, roles and Lease, and issues a kubeconfig for
// it. The GPUWorker owns every other object, so deleting it revokes the credential.
package workercredential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	berthv1alpha1 "github.com/berth-sh/berth/pkg/kube/applyconfiguration/apis/v1alpha1"
	berthclient "github.com/berth-sh/berth/pkg/kube/clientset/versioned/typed/apis/v1alpha1"
)

const (
	// DefaultDuration is the lifetime of a token if Options.Duration is zero.
	DefaultDuration = 365 * 24 * time.Hour
	// minDuration is the API server's minimum for a TokenRequest.
	minDuration  = 10 * time.Minute
	fieldManager = "berth-create-worker"
)

// Options specifies a worker's credential.
type Options struct {
	WorkerName string
	// BerthNamespace is the namespace of Berth's installation. It contains the worker's ServiceAccount and Lease.
	BerthNamespace string
	// JobNamespaces are the namespaces in which the worker may claim Jobs and read ConfigMaps.
	JobNamespaces []string
	// Secrets are the only Secrets that the worker may read. Each is in one of JobNamespaces.
	Secrets []types.NamespacedName
	// Duration is the requested lifetime of the token. The API server may shorten it.
	Duration time.Duration
}

// Validate returns an error for each invalid option.
func (o Options) Validate() error {
	var errs []error
	if len(validation.IsDNS1123Subdomain(o.WorkerName)) > 0 || len(o.WorkerName) > validation.LabelValueMaxLength {
		errs = append(errs, fmt.Errorf(
			"the worker name %q is invalid; use a lowercase host name of at most %d characters", o.WorkerName, validation.LabelValueMaxLength))
	}
	if len(o.JobNamespaces) == 0 {
		errs = append(errs, errors.New("no Job namespace is specified"))
	}
	for _, namespace := range o.JobNamespaces {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			errs = append(errs, fmt.Errorf("the Job namespace %q is invalid: %s", namespace, strings.Join(problems, "; ")))
		}
		if namespace == o.BerthNamespace {
			errs = append(errs, fmt.Errorf("the Job namespace %q is Berth's own; use a namespace that contains only workloads", namespace))
		}
	}
	for _, secret := range o.Secrets {
		if !slices.Contains(o.JobNamespaces, secret.Namespace) {
			errs = append(errs, fmt.Errorf("the Secret %q is not in one of the Job namespaces", secret))
		}
		if len(validation.IsDNS1123Subdomain(secret.Name)) > 0 {
			errs = append(errs, fmt.Errorf("the Secret %q has an invalid name", secret))
		}
	}
	if o.Duration != 0 && o.Duration < minDuration {
		errs = append(errs, fmt.Errorf("the duration %s is below the minimum of %s", o.Duration, minDuration))
	}
	return errors.Join(errs...)
}

// Create creates or updates a worker's objects, and returns a kubeconfig with a new token. The name of its context is
// the worker's name, and the context's namespace contains the Lease. Rights that an earlier call granted and that
// options does not list are removed. Earlier tokens stay valid until they expire.
func Create(ctx context.Context, config *rest.Config, options Options) (*clientcmdapi.Config, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	cluster, err := newCluster(config)
	if err != nil {
		return nil, err
	}
	client, workers, err := newClients(config)
	if err != nil {
		return nil, err
	}
	if err := checkNamespaces(ctx, client, options); err != nil {
		return nil, err
	}
	worker, err := ensureWorker(ctx, workers, options.WorkerName, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	writer := objectWriter{client: client, options: options, worker: worker}
	if err := writer.applyObjects(ctx); err != nil {
		return nil, err
	}

	token, err := requestToken(ctx, client, options)
	if err != nil {
		return nil, err
	}
	expiry := map[string]string{v1alpha1.AnnotationCredentialExpiry: token.ExpirationTimestamp.UTC().Format(time.RFC3339)}
	if _, err := workers.Apply(ctx, berthv1alpha1.GPUWorker(worker.Name).WithAnnotations(expiry), newApplyOptions()); err != nil {
		return nil, fmt.Errorf("recording the token's expiry on GPUWorker %s: %w", worker.Name, err)
	}

	name := options.WorkerName
	return &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: options.BerthNamespace}},
		CurrentContext: name,
	}, nil
}

// DryRun checks the namespaces in options, and submits the GPUWorker as a dry run. It stores nothing.
func DryRun(ctx context.Context, config *rest.Config, options Options) error {
	client, workers, err := newClients(config)
	if err != nil {
		return err
	}
	if err := checkNamespaces(ctx, client, options); err != nil {
		return err
	}
	_, err = ensureWorker(ctx, workers, options.WorkerName, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// ReadExpiry returns the expiry time of a worker's newest token, in RFC 3339 format.
func ReadExpiry(ctx context.Context, config *rest.Config, workerName string) (string, error) {
	_, workers, err := newClients(config)
	if err != nil {
		return "", err
	}
	worker, err := workers.Get(ctx, workerName, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("getting GPUWorker %s: %w", workerName, err)
	}
	return worker.Annotations[v1alpha1.AnnotationCredentialExpiry], nil
}

func newClients(config *rest.Config) (kubernetes.Interface, berthclient.GPUWorkerInterface, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	berthClient, err := berthclient.NewForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("creating the Berth client: %w", err)
	}
	return client, berthClient.GPUWorkers(), nil
}

// ensureWorker returns the named GPUWorker, and creates it if it does not exist.
func ensureWorker(
	ctx context.Context, workers berthclient.GPUWorkerInterface, name string, options metav1.CreateOptions,
) (*v1alpha1.GPUWorker, error) {
	worker, err := workers.Create(ctx, &v1alpha1.GPUWorker{Name: name}, options)
	if apierrors.IsAlreadyExists(err) {
		worker, err = workers.Get(ctx, name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("creating GPUWorker %s: %w", name, err)
	}
	return worker, nil
}

// checkNamespaces returns an error if Berth is not installed in options.BerthNamespace, where its admission policies
// would not restrict the credential, or if a Job namespace does not exist.
func checkNamespaces(ctx context.Context, client kubernetes.Interface, options Options) error {
	_, err := client.CoreV1().ServiceAccounts(options.BerthNamespace).Get(ctx, "berth-controller", metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("checking that Berth is installed in namespace %s: %w", options.BerthNamespace, err)
	}
	for _, namespace := range options.JobNamespaces {
		if _, err := client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("reading the Job namespace: %w", err)
		}
	}
	return nil
}

// newCluster returns the server address and the certificate authority of config, without its client credentials.
func newCluster(config *rest.Config) (*clientcmdapi.Cluster, error) {
	anonymous := rest.AnonymousClientConfig(config)
	if err := rest.LoadTLSFiles(anonymous); err != nil {
		return nil, fmt.Errorf("reading the cluster's certificate authority: %w", err)
	}
	return &clientcmdapi.Cluster{
		Server:                   anonymous.Host,
		TLSServerName:            anonymous.ServerName,
		CertificateAuthorityData: anonymous.CAData,
		InsecureSkipTLSVerify:    anonymous.Insecure,
	}, nil
}

func requestToken(ctx context.Context, client kubernetes.Interface, options Options) (authenticationv1.TokenRequestStatus, error) {
	duration := options.Duration
	if duration == 0 {
		duration = DefaultDuration
	}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(duration.Seconds()))},
	}
	accountName := objectname.ForWorkerAccount(options.WorkerName)
	response, err := client.CoreV1().ServiceAccounts(options.BerthNamespace).CreateToken(ctx, accountName, request, metav1.CreateOptions{})
	if err != nil {
		return authenticationv1.TokenRequestStatus{}, fmt.Errorf("requesting a token for ServiceAccount %s: %w", accountName, err)
	}
	return response.Status, nil
}

func newApplyOptions() metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
}
