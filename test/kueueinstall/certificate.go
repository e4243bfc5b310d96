package kueueinstall

import (
	cryptorand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/berth-sh/berth/test/harness"
)

// webhookCertificate is a self-signed certificate that serves as both the CA and the serving certificate.
type webhookCertificate struct {
	// dir has the files ca.crt, ca.key, tls.crt and tls.key.
	dir string
	pem []byte
}

// createWebhookCertificate writes a certificate for 127.0.0.1 to a directory and to Kueue's Secret. The certificate
// also has the DNS names that Kueue verifies, because Kueue would otherwise replace it with one for its Service.
func createWebhookCertificate(c *harness.Cluster) webhookCertificate {
	key, err := rsa.GenerateKey(cryptorand.Reader, 2048)
	c.RequireNoError(err)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "kueue-ca"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		DNSNames:              []string{"kueue-ca", "kueue-webhook-service.default.svc"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificateDER, err := x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key)
	c.RequireNoError(err)
	certificatePEM, err := cert.EncodeCertificates(&x509.Certificate{Raw: certificateDER})
	c.RequireNoError(err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	c.RequireNoError(err)

	files := map[string][]byte{
		"ca.crt":  certificatePEM,
		"ca.key":  keyPEM,
		"tls.crt": certificatePEM,
		"tls.key": keyPEM,
	}
	dir := c.T().TempDir()
	for name, content := range files {
		c.RequireNoError(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	c.CreateObject(&corev1.Secret{
		Namespace: metav1.NamespaceDefault,
		Name:      "kueue-webhook-server-cert",
		Data:      files,
	})
	return webhookCertificate{dir: dir, pem: certificatePEM}
}
