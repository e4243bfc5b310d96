package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/web"
	"github.com/berth-sh/berth/test/fakecluster"
	. "github.com/berth-sh/berth/test/fixture"
)

func setHost(host string) func(*http.Request) {
	return func(request *http.Request) { request.Host = host }
}

func setHeader(name, value string) func(*http.Request) {
	return func(request *http.Request) { request.Header.Set(name, value) }
}

func removeToken(request *http.Request) {
	request.Header.Del("Authorization")
}

func TestGuards(t *testing.T) {
	server := startServer(t, fakecluster.New(t, twoNodeFleet))
	server.waitForText("/", "2 cards")
	otherServer := startServer(t, fakecluster.New(t, twoNodeFleet))
	testCases := map[string]struct {
		query              string
		edit               func(*http.Request)
		expectedStatusCode int
	}{
		"token in the header":       {expectedStatusCode: http.StatusOK},
		"printed URL":               {query: server.printedURL.RawQuery, edit: removeToken, expectedStatusCode: http.StatusOK},
		"no token":                  {edit: removeToken, expectedStatusCode: http.StatusUnauthorized},
		"empty token":               {query: "token=", edit: removeToken, expectedStatusCode: http.StatusUnauthorized},
		"token of another server":   {query: otherServer.printedURL.RawQuery, edit: removeToken, expectedStatusCode: http.StatusUnauthorized},
		"forwarded port":            {edit: setHost("localhost:9000"), expectedStatusCode: http.StatusOK},
		"IPv6 loopback host":        {edit: setHost("[::1]:9000"), expectedStatusCode: http.StatusOK},
		"foreign host":              {edit: setHost("example.com"), expectedStatusCode: http.StatusForbidden},
		"host with a local prefix":  {edit: setHost("127.0.0.1.example.com"), expectedStatusCode: http.StatusForbidden},
		"own origin":                {edit: setHeader("Origin", "http://"+server.printedURL.Host), expectedStatusCode: http.StatusOK},
		"foreign origin":            {edit: setHeader("Origin", "https://example.com"), expectedStatusCode: http.StatusForbidden},
		"origin on another port":    {edit: setHeader("Origin", "http://"+otherServer.printedURL.Host), expectedStatusCode: http.StatusForbidden},
		"opaque origin":             {edit: setHeader("Origin", "null"), expectedStatusCode: http.StatusForbidden},
		"method that is not a read": {edit: func(request *http.Request) { request.Method = http.MethodPost }, expectedStatusCode: http.StatusMethodNotAllowed},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			server.t = t
			response := server.sendRequest("/?"+testCase.query, testCase.edit)

			isAllowed := testCase.expectedStatusCode == http.StatusOK
			RequireNoError(t,
				CheckValue("status code", response.statusCode, testCase.expectedStatusCode),
				CheckValue("presence of a card", strings.Contains(response.body, firstCard), isAllowed),
				CheckValue("presence of the context's name", strings.Contains(response.body, ">lab<"), isAllowed),
				CheckValue("presence of the token", strings.Contains(response.body, server.getToken()), false),
				CheckContains(response.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';"))
		})
	}
}

func TestValidateAddress(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "localhost:8080", "[::1]:8080"} {
		RequireNoError(t, web.ValidateAddress(address))
	}
	for _, address := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "example.com:8080"} {
		RequireNoError(t, CheckErrorContains(web.ValidateAddress(address), "is not a loopback address"))
	}
	for _, address := range []string{"", "8080", "localhost", "localhost:http", "localhost:65536"} {
		RequireNoError(t, CheckErrorContains(web.ValidateAddress(address), "is not of the form HOST:PORT"))
	}
}
