package harness

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
)

// ScrapeMetrics requests /metrics from address, with token as the bearer token unless it is empty. It returns the
// status line followed by the body, or the text of the connection error, so that callers can poll for a substring.
func (c *Cluster) ScrapeMetrics(address, token string) string {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.Context(), http.MethodGet, "https://"+address+"/metrics", nil)
	c.RequireNoError(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	httpClient := &http.Client{
		Transport: &http.Transport{
			DisableKeepAlives: true,
			// The components serve self-signed certificates.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		},
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err.Error()
	}
	body, err := io.ReadAll(response.Body)
	c.RequireNoError(err, response.Body.Close())
	return response.Status + "\n" + string(body)
}

// CreateToken creates a service account in the default namespace, binds it to clusterRole unless that is empty, and
// returns a token for it.
func (c *Cluster) CreateToken(accountName, clusterRole string) string {
	c.t.Helper()
	c.RunKubectl("create", "serviceaccount", accountName)
	if clusterRole != "" {
		c.RunKubectl("create", "clusterrolebinding", accountName,
			"--clusterrole="+clusterRole, "--serviceaccount=default:"+accountName)
	}
	return strings.TrimSpace(c.RunKubectl("create", "token", accountName))
}
