//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A load is one kind of loud traffic, with the policy and the server that it needs.
type load struct {
	name string

	// tenants is how many tenants send the load. It is zero for strangers.
	tenants        int
	tenantSettings string // YAML within each tenant's braces
	confine        string // YAML within the braces of the route's confine entry
	descriptors    int    // the gateway's limit on open files, when this load runs alone
	opaque         bool   // the quiet tenant also uses new opaque tokens

	// Each of clients calls client in a loop, on a connection of its own.
	clients int
	// requests prepares the load, and returns a function that gives its nth request.
	requests func(r *runner) func(n int) request
	client   func(c *client, req request) outcome
	// count, if set, is how many requests must be admitted. When the load runs alone, it goes on until they are.
	count int
	// whole means that every call which reaches the server must get its whole answer.
	whole bool

	// server prepares the load's HTTP server. stdio is instead a mode of stdioServer.
	server func(r *runner) http.HandlerFunc
	stdio  string

	// proof lists the outcomes that show the load to have happened. One of them must occur.
	proof []outcome
	// cutHeads allows a minority of 400s, which net/http sends when it stops reading a head in the middle of a line.
	cutHeads bool
	// reach is how many requests must reach the server, or how many processes must start.
	reach int
}

func (l load) String() string { return l.name }

func (l load) tenant(n int) string { return fmt.Sprintf("%s-%d", l.name, n%l.tenants) }

// startsFile gets one byte for each stdio process that starts.
func (l load) startsFile(dir string) string { return filepath.Join(dir, l.name+".starts") }

const (
	pinOrg      = `arguments: {org: {pin: "{tenant}"}}`
	withinPaths = `arguments: {"paths[]": {within: /w}}`
)

var (
	strangersProof = []outcome{"401", "408", "429", "431", "503", closed, waiting}

	loads = []load{
		{name: "strangers-body", clients: 1100, requests: manyHeaders("\r\n"), client: (*client).linger, proof: strangersProof, cutHeads: true},
		{name: "strangers-head", clients: 1100, requests: manyHeaders(""), client: (*client).linger, proof: strangersProof, cutHeads: true},
		{
			name: "pins", tenants: 1, clients: 1, confine: `arguments: {"rows[].acl": {pin: "{groups}"}}`,
			requests: emptyRows, client: (*client).call, server: fastServer, proof: []outcome{served, "413"},
		},
		slowLoad("slow-one", 1),
		slowLoad("slow-two", 2),
		{
			name: "redact", tenants: 1, clients: 16, confine: "redact: [secret]", whole: true,
			requests: smallCalls, client: (*client).callRedacted, server: largeServer, proof: []outcome{served}, reach: 3,
		},
		{
			name: "listen", tenants: 1, clients: 4, count: 300,
			requests: largeListens, client: (*client).listen, server: streamServer, proof: []outcome{served}, reach: 300,
		},
		{
			name: "callers", tenants: 1, clients: 8, count: 5000, confine: pinOrg,
			requests: modernCalls, client: (*client).call, server: catalogServer, proof: []outcome{served}, reach: 5000,
		},
		{
			name: "paths-refused", tenants: 1, clients: 32, confine: withinPaths, tenantSettings: "rate_limit: 1/h",
			requests: pathsPastRate, client: (*client).call, server: fastServer, proof: []outcome{"429"}, reach: 1,
		},
		pathsLoad("paths-one", 1),
		pathsLoad("paths-two", 2),
		{
			name: "numbers", tenants: 1, clients: 8,
			confine:  `arguments: {"ids[]": {one_of: ` + list(1000, func(i int) string { return strconv.Itoa(1000 + i) }) + `}}`,
			requests: manyNumbers, client: leaveAfter(100 * time.Millisecond), server: fastServer, proof: []outcome{served, left},
		},
		{name: "junk-tokens", clients: 100, opaque: true, requests: junkTokens, client: (*client).call, proof: []outcome{"401"}},
		{name: "descriptors", clients: 1100, descriptors: 1024, requests: silence, client: (*client).linger, proof: strangersProof},
		processLoad("processes-call", "initializes"),
		processLoad("processes-start", "mute"),
	}
)

func slowLoad(name string, tenants int) load {
	return load{
		name: name, tenants: tenants, clients: 123 * tenants, confine: pinOrg,
		requests: largeCalls, client: (*client).call, server: slowServer, proof: []outcome{served}, reach: 4,
	}
}

func pathsLoad(name string, tenants int) load {
	return load{
		name: name, tenants: tenants, clients: 32 * tenants, confine: withinPaths,
		requests: manyPaths, client: (*client).call, server: fastServer, proof: []outcome{served}, reach: 1,
	}
}

// processLoad has four tenants try for the 32 processes that each may have by default.
func processLoad(name, mode string) load {
	return load{
		name: name, tenants: 4, clients: 128, stdio: mode,
		requests: newCallers, client: (*client).abandon, proof: []outcome{left}, reach: 32,
	}
}

// manyHeaders has no token, 9,000 empty headers and no body. end is what follows the last header.
func manyHeaders(end string) func(*runner) func(int) request {
	return func(r *runner) func(int) request {
		head := fmt.Appendf(nil, "POST /%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: 100\r\n", r.name, r.plan.Gateway)
		for i := range int64(9000) {
			head = append(strconv.AppendInt(head, 36*36+i, 36), ":\r\n"...)
		}
		head = append(head, end...)
		return func(int) request { return request{head: head} }
	}
}

func silence(*runner) func(int) request { return func(int) request { return request{} } }

// sameCall has the load's tenants take turns to send the same arguments.
func sameCall(r *runner, arguments string, groups ...string) func(int) request {
	body := []byte(toolCall(arguments))
	requests := make([]request, r.tenants)
	for i := range requests {
		requests[i] = r.post(legacyHeader(r.plan.Signer.token(r.tenant(i), 0, groups...)), body)
	}
	return func(n int) request { return requests[n%len(requests)] }
}

func smallCalls(r *runner) func(int) request { return sameCall(r, "{}") }

func largeCalls(r *runner) func(int) request {
	return sameCall(r, `{"text":"`+strings.Repeat("x", fullBody)+`"}`)
}

func emptyRows(r *runner) func(int) request {
	groups := make([]string, 50)
	for i := range groups {
		groups[i] = fmt.Sprintf("engineering-team-%02d", i)
	}
	return sameCall(r, `{"rows":`+filledList(fullBody, "{}")+"}", groups...)
}

func manyPaths(r *runner) func(int) request {
	return sameCall(r, `{"paths":`+filledList(4_000_000, `"a/b"`)+"}")
}

// pathsPastRate begins with a small call, which uses up the tenant's rate.
func pathsPastRate(r *runner) func(int) request {
	small, large := sameCall(r, `{"paths":["a/b"]}`), manyPaths(r)
	return func(n int) request {
		if n == 0 {
			return small(n)
		}
		return large(n)
	}
}

// manyNumbers repeats the last number of the one_of.
func manyNumbers(r *runner) func(int) request {
	return sameCall(r, `{"ids":`+list(8000, func(int) string { return "1999" })+"}")
}

func largeListens(r *runner) func(int) request {
	const method = "subscriptions/listen"
	body := message(method, modernMeta+`,"notifications":{"toolsListChanged":true},"padding":"`+strings.Repeat("x", fullBody)+`"`)
	req := r.post(modernHeader(r.plan.Signer.token(r.tenant(0), 0), method), []byte(body))
	return func(int) request { return req }
}

func modernCalls(r *runner) func(int) request {
	body := []byte(message("tools/call", modernMeta+`,"name":"work","arguments":{}`))
	return func(n int) request {
		return r.post(modernHeader(r.plan.Signer.token(r.tenant(n), n), "tools/call"), body)
	}
}

func newCallers(r *runner) func(int) request {
	body := []byte(toolCall("{}"))
	return func(n int) request { return r.post(legacyHeader(r.plan.Signer.token(r.tenant(n), n)), body) }
}

func junkTokens(r *runner) func(int) request {
	body := []byte(toolCall("{}"))
	return func(int) request { return r.post(legacyHeader("junk-"+rand.Text()), body) }
}
