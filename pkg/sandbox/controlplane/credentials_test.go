package controlplane

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	. "github.com/berth-sh/berth/test/fixture"
)

func writeClientIdentity(response http.ResponseWriter, request *http.Request) {
	subject := request.TLS.PeerCertificates[0].Subject
	_, _ = fmt.Fprint(response, subject.CommonName, subject.Organization)
}

func TestKubeconfigsAuthenticateTheirUsers(t *testing.T) {
	dir := t.TempDir()
	server := httptest.NewUnstartedServer(http.HandlerFunc(writeClientIdentity))
	_, err := writeCredentials(dir, "https://"+server.Listener.Addr().String())
	RequireNoError(t, err)
	servingCert, certErr := tls.LoadX509KeyPair(filepath.Join(dir, servingCertFile), filepath.Join(dir, servingKeyFile))
	clientCAs, caErr := cert.NewPool(filepath.Join(dir, clientCAFile))
	RequireNoError(t, certErr, caErr)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{servingCert},
		ClientCAs:    clientCAs,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
	server.StartTLS()
	defer server.Close()

	expectedIdentities := map[string]string{
		adminKubeconfigFile:     "admin[system:masters]",
		schedulerKubeconfigFile: "system:kube-scheduler[]",
	}
	for fileName, expected := range expectedIdentities {
		t.Run(fileName, func(t *testing.T) {
			config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, fileName))
			RequireNoError(t, err)
			client, err := rest.HTTPClientFor(config)
			RequireNoError(t, err)

			response, err := client.Get(config.Host)

			RequireNoError(t, err)
			identity, err := io.ReadAll(response.Body)
			RequireNoError(t, err, response.Body.Close(), CheckEqual(string(identity), expected))
		})
	}
}
