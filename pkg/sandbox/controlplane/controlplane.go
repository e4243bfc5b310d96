// Package controlplane runs etcd, kube-apiserver, kube-controller-manager and kube-scheduler on the loopback interface.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	// etcdSocket is the client socket of etcd, relative to the directory that is passed to Start.
	etcdSocket = "etcd-client:0"
	// ServiceIP is the address at which pods reach the API server.
	ServiceIP = "10.96.0.1"

	// etcd has no authentication, so it listens on Unix sockets in a private directory. The paths are relative, because
	// the length of a socket path is limited.
	etcdClientURL = "unix://" + etcdSocket
	etcdPeerURL   = "unix://etcd-peer:0"

	pollPeriod     = 50 * time.Millisecond
	startupTimeout = 3 * time.Minute
)

// StartFunc starts the named binary, with the directory that is passed to Start as its working directory.
type StartFunc func(name string, args ...string) error

// Start starts etcd and kube-apiserver with their files in dir. It returns the configuration of an administrator when the
// API server is ready. Pods receive service account tokens only if hasRealPods is true.
func Start(ctx context.Context, dir string, hasRealPods bool, start StartFunc) (*rest.Config, error) {
	port, err := FindFreePort()
	if err != nil {
		return nil, err
	}
	adminConfig, err := writeCredentials(dir, "https://127.0.0.1:"+port)
	if err != nil {
		return nil, fmt.Errorf("creating the credentials: %w", err)
	}
	if err := startEtcd(start); err != nil {
		return nil, err
	}
	if err := startAPIServer(start, port, hasRealPods); err != nil {
		return nil, err
	}
	if err := WaitForAPIServer(ctx, adminConfig, startupTimeout); err != nil {
		return nil, err
	}
	return adminConfig, nil
}

func startEtcd(start StartFunc) error {
	return start("etcd",
		"--data-dir=etcd-data",
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--quota-backend-bytes=8589934592",
		"--listen-client-urls="+etcdClientURL,
		"--advertise-client-urls="+etcdClientURL,
		"--listen-peer-urls="+etcdPeerURL,
		"--initial-advertise-peer-urls="+etcdPeerURL,
		"--initial-cluster=default="+etcdPeerURL,
	)
}

// ConnectToEtcd returns a client of the etcd that Start has started in dir. The caller must close it.
func ConnectToEtcd(dir string) (*etcd.Client, error) {
	client, err := etcd.New(etcd.Config{Endpoints: []string{"unix://" + filepath.Join(dir, etcdSocket)}})
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd: %w", err)
	}
	return client, nil
}

func startAPIServer(start StartFunc, port string, hasRealPods bool) error {
	// Without the node lifecycle controller, nothing would remove the not-ready taint of a new node.
	disabledPlugins := []string{"TaintNodesByCondition"}
	if !hasRealPods {
		disabledPlugins = append(disabledPlugins, "ServiceAccount")
	}
	return start("kube-apiserver",
		"--etcd-servers="+etcdClientURL,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file="+servingCertFile,
		"--tls-private-key-file="+servingKeyFile,
		"--client-ca-file="+clientCAFile,
		"--service-account-key-file="+tokenKeyFile,
		"--service-account-signing-key-file="+tokenKeyFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--disable-admission-plugins="+strings.Join(disabledPlugins, ","),
	)
}

// WaitForAPIServer waits until /readyz succeeds without excludedChecks. After timeout, the error includes the last
// response, which lists the failed checks.
func WaitForAPIServer(ctx context.Context, adminConfig *rest.Config, timeout time.Duration, excludedChecks ...string) error {
	client, err := kubernetes.NewForConfig(adminConfig)
	if err != nil {
		return fmt.Errorf("creating a client: %w", err)
	}
	var lastReadinessErr error
	err = wait.PollUntilContextTimeout(ctx, pollPeriod, timeout, true, func(ctx context.Context) (bool, error) {
		request := client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0)
		for _, check := range excludedChecks {
			request = request.Param("exclude", check)
		}
		readinessErr := request.Do(ctx).Error()
		if ctx.Err() == nil {
			lastReadinessErr = readinessErr
		}
		return readinessErr == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for kube-apiserver: %w", errors.Join(err, lastReadinessErr))
	}
	return nil
}

// StartControllers starts kube-controller-manager with the workload controllers. The node lifecycle controller is
// disabled, because simulated nodes send no heartbeats.
func StartControllers(start StartFunc) error {
	controllers := []string{
		"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob",
		"ttl-after-finished", "garbagecollector", "podgc", "namespace", "serviceaccount", "resourcequota", "disruption",
		"clusterrole-aggregation", "root-ca-cert-publisher",
	}
	return start("kube-controller-manager",
		"--kubeconfig="+adminKubeconfigFile,
		"--leader-elect=false",
		"--secure-port=0",
		"--use-service-account-credentials",
		"--root-ca-file="+servingCertFile,
		"--kube-api-qps=500",
		"--kube-api-burst=500",
		"--controllers="+strings.Join(controllers, ","),
	)
}

// StartScheduler starts kube-scheduler with its default configuration, as the user system:kube-scheduler.
func StartScheduler(start StartFunc) error {
	return start("kube-scheduler", "--kubeconfig="+schedulerKubeconfigFile, "--secure-port=0")
}

// WaitForScheduler waits until kube-scheduler has acquired its Lease, which it does after its caches have synced.
func WaitForScheduler(ctx context.Context, adminConfig *rest.Config) error {
	client, err := kubernetes.NewForConfig(adminConfig)
	if err != nil {
		return fmt.Errorf("creating a client: %w", err)
	}
	err = wait.PollUntilContextTimeout(ctx, pollPeriod, startupTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-scheduler", metav1.GetOptions{})
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the Lease of kube-scheduler: %w", err)
	}
	return nil
}

// FindFreePort returns a TCP port that is unused on the loopback interface.
func FindFreePort() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", fmt.Errorf("finding a free port: %w", err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	return strconv.Itoa(port), listener.Close()
}
