package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// ContextName is the name of the cluster, the user and the context in the kubeconfig of a sandbox.
const ContextName = "berth-sandbox"

// The files that writeCredentials creates.
const (
	servingCertFile         = "serving.crt"
	servingKeyFile          = "serving.key"
	clientCAFile            = "clients.crt"
	tokenKeyFile            = "tokens.key"
	adminKubeconfigFile     = "admin.kubeconfig"
	schedulerKubeconfigFile = "scheduler.kubeconfig"
)

// keyPair is a PEM-encoded certificate and its private key.
type keyPair struct {
	cert []byte
	key  []byte
}

// writeCredentials generates temporary keys and kubeconfigs in dir, and returns the configuration of the administrator.
// Each client certificate is self-signed, and is listed as a certificate authority.
func writeCredentials(dir, serverURL string) (*rest.Config, error) {
	alternateIPs := []net.IP{net.ParseIP(ServiceIP)}
	servingCert, servingKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", alternateIPs, []string{"localhost"})
	if err != nil {
		return nil, fmt.Errorf("generating the serving certificate: %w", err)
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("generating the token signing key: %w", err)
	}
	admin, err := generateClientKeyPair("admin", "system:masters")
	if err != nil {
		return nil, fmt.Errorf("generating the certificate of the administrator: %w", err)
	}
	scheduler, err := generateClientKeyPair("system:kube-scheduler")
	if err != nil {
		return nil, fmt.Errorf("generating the certificate of kube-scheduler: %w", err)
	}

	files := map[string][]byte{
		servingCertFile: servingCert,
		servingKeyFile:  servingKey,
		clientCAFile:    slices.Concat(admin.cert, scheduler.cert),
		tokenKeyFile:    tokenKey,
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	schedulerConfig := &rest.Config{Host: serverURL, CAData: servingCert, CertData: scheduler.cert, KeyData: scheduler.key}
	if err := WriteKubeconfig(schedulerConfig, filepath.Join(dir, schedulerKubeconfigFile)); err != nil {
		return nil, err
	}
	// A negative QPS disables client-side rate limiting.
	adminConfig := &rest.Config{Host: serverURL, QPS: -1, CAData: servingCert, CertData: admin.cert, KeyData: admin.key}
	if err := WriteKubeconfig(adminConfig, filepath.Join(dir, adminKubeconfigFile)); err != nil {
		return nil, err
	}
	return adminConfig, nil
}

func generateClientKeyPair(user string, groups ...string) (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: user, Organization: groups}, key)
	if err != nil {
		return keyPair{}, err
	}
	certPEM, err := cert.EncodeCertificates(certificate)
	if err != nil {
		return keyPair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return keyPair{}, err
	}
	return keyPair{cert: certPEM, key: keyPEM}, nil
}

// WriteKubeconfig writes config to path as a self-contained kubeconfig. The file is created atomically, so that another
// process can wait for it to exist.
func WriteKubeconfig(config *rest.Config, path string) error {
	kubeconfig := clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			ContextName: {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			ContextName: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken},
		},
		Contexts: map[string]*clientcmdapi.Context{
			ContextName: {Cluster: ContextName, AuthInfo: ContextName},
		},
		CurrentContext: ContextName,
	}
	temporaryPath := path + ".partial"
	if err := clientcmd.WriteToFile(kubeconfig, temporaryPath); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	return os.Rename(temporaryPath, path)
}
