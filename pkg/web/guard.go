package web

import (
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// tokenParameter is the query parameter that has the token in the printed URL.
const tokenParameter = "token"

// contentSecurityPolicy allows only this server's own files, and no inline script or style.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// ValidateAddress returns an error unless address is a HOST:PORT whose host is on loopback.
func ValidateAddress(address string) error {
	host, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil {
		return fmt.Errorf("%q is not of the form HOST:PORT, such as 127.0.0.1:8080", address)
	}
	if !isLoopbackHost(host) {
		return fmt.Errorf("the host %q is not a loopback address. The page is not encrypted and uses your credentials, "+
			"so use 127.0.0.1, and forward the port with ssh -L to reach it from another machine", host)
	}
	return nil
}

func isLoopbackHost(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return address.IsLoopback()
}

func addSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		header := writer.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(writer, request)
	})
}

// requireLocalOrigin rejects the requests of other sites. A site whose DNS name resolves to loopback sends that name as
// the Host header, and any other site sends its Origin. The port is not checked, because a forwarded port can differ.
func requireLocalOrigin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		requestURL := url.URL{Scheme: "http", Host: request.Host}
		if !isLoopbackHost(requestURL.Hostname()) {
			http.Error(writer, "The Host header must be localhost or a loopback address.", http.StatusForbidden)
			return
		}
		if origin := request.Header.Get("Origin"); origin != "" && origin != requestURL.String() {
			http.Error(writer, "The Origin header must be the origin of this page.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(writer, request)
	})
}

// requireToken accepts the token from the printed URL, or from the Authorization header that the script sends. It is
// not kept in a cookie, because a browser sends a cookie to every port of the host.
func (s *Server) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		token, hasHeader := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
		if !hasHeader {
			token = request.URL.Query().Get(tokenParameter)
		}
		if subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1 {
			writer.Header().Set("WWW-Authenticate", "Bearer")
			s.renderer.render(document{Page: newTokenRequiredPage(), IsAnonymous: true}).write(writer)
			return
		}
		// Pages build their links from the request's query, so the token must not stay in it.
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Del(tokenParameter)
		request.URL.RawQuery = query.Encode()
		next.ServeHTTP(writer, request)
	})
}
