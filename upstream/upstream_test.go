package upstream

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mcp-gateway/authn"
	"mcp-gateway/internal/seal"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// The property test draws the same cases on each run, unless -rapid.seed is given.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func testPool(t *testing.T) *Pool {
	pool := NewPool(Options{Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(pool.Close)
	return pool
}

func callerIn(tenant string) *policy.Caller {
	return &policy.Caller{Caller: authn.Caller{Issuer: "static", Subject: "dev-1", Tenant: tenant}}
}

func compile(t *testing.T, config Config) *Upstream {
	t.Helper()
	u, err := testPool(t).New(config, Environment{MaxAnswer: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func post(ctx context.Context, u *Upstream, replica string) (*Response, error) {
	return u.Do(policy.NewContext(ctx, callerIn("acme")), &Request{Method: http.MethodPost, Body: []byte("{}"), Replica: replica})
}

// counting serves on loopback, and counts the requests that reach handler.
func counting(t *testing.T, handler http.HandlerFunc) (*httptest.Server, *atomic.Int64) {
	calls := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		io.Copy(io.Discard, r.Body)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server, calls
}

func answerNothing(http.ResponseWriter, *http.Request) {}

func TestABadConfigIsRefusedWithItsCause(t *testing.T) {
	urls := []string{"http://127.0.0.1:1/mcp"}
	header := func(name, value string) Config { return Config{URLs: urls, Headers: []Header{{name, value}}} }
	for cause, config := range map[string]Config{
		"needs a url":           {},
		"must look like":        {URLs: []string{"file:///mcp"}},
		"user or password":      {URLs: []string{"http://user:password@127.0.0.1:1/mcp"}},
		"must be a name":        {URLs: urls, Host: "a b"},
		"cannot be the name":    header("X Org", "a"),
		"by the key host":       header("host", "a"),
		"Mcp-Session-Id belong": header("Mcp-Session-Id", "a"),
		"Content-Length belong": header("Content-Length", "1"),
		"x-auth-tenant is set":  header("x-auth-tenant", "a"),
		"line break":            header("X-Org", "a\r\nX-Auth-Admin: true"),
		"Authorization is set":  {URLs: urls, Headers: []Header{{"Authorization", "a"}}, Assertion: &AssertionConfig{Header: "Authorization"}},
		"cannot replace exp":    {URLs: urls, Assertion: &AssertionConfig{Claims: []byte(`{"exp":1}`)}},
		"cannot replace aud":    {URLs: urls, Assertion: &AssertionConfig{Extra: []ExtraClaims{{Claims: []byte(`{"aud":"a"}`)}}}},
	} {
		_, err := testPool(t).New(config, Environment{SigningKey: seal.Secrets{seal.NewSecret()}.SigningKeys()[0]})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}

func TestNothingIsSentWithoutACaller(t *testing.T) {
	server, calls := counting(t, answerNothing)
	if _, err := compile(t, Config{URLs: []string{server.URL}}).Do(t.Context(), &Request{Method: http.MethodGet}); err == nil || calls.Load() != 0 {
		t.Errorf("got the error %v and %d calls", err, calls.Load())
	}
}

func TestReplicasTakeTurnsAndADeadOneIsPassedOver(t *testing.T) {
	first, firstCalls := counting(t, answerNothing)
	second, secondCalls := counting(t, answerNothing)
	dead, _ := counting(t, answerNothing)
	dead.Close()
	u := compile(t, Config{URLs: []string{first.URL, dead.URL, second.URL}})
	for range 6 {
		response, err := post(t.Context(), u, "")
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
	}
	if a, b := firstCalls.Load(), secondCalls.Load(); a < 2 || b < 2 || a+b != 6 {
		t.Errorf("the replicas got %d and %d of 6 calls", a, b)
	}
	for _, replica := range []string{u.server.addresses[1].fixed.id, "no-longer-listed"} {
		if _, err := post(t.Context(), u, replica); !errors.Is(err, ErrReplicaGone) || firstCalls.Load()+secondCalls.Load() != 6 {
			t.Errorf("a call for the replica %s gave %v, or went to another", replica, err)
		}
	}
}

func TestACallThatMayHaveArrivedIsNotSentAgain(t *testing.T) {
	server, calls := counting(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := post(t.Context(), compile(t, Config{URLs: []string{server.URL + "/a", server.URL + "/b"}}), "")
	if err == nil || calls.Load() != 1 {
		t.Errorf("got the error %v and %d calls", err, calls.Load())
	}
}

func TestClosingABodyEndsItsRead(t *testing.T) {
	server, _ := counting(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	response, err := post(t.Context(), compile(t, Config{URLs: []string{server.URL}, Timeout: time.Minute}), "")
	if err != nil {
		t.Fatal(err)
	}
	go response.Body.Close()
	if _, err := io.ReadAll(response.Body); err == nil || errors.Is(err, ErrTimeout) {
		t.Errorf("the read ended with %v", err)
	}
}

// Nothing is dialled here: the addresses are only rendered.
func TestATenantIdCannotNameAnotherTenantsHost(t *testing.T) {
	pool := testPool(t)
	resolve := func(source, tenant string) (*replica, error) {
		a, err := pool.newAddress(source)
		if err != nil {
			t.Fatal(err)
		}
		return pool.resolve(a, callerIn(tenant))
	}
	if r, err := resolve("http://{tenant}.invalid/mcp", "acme"); err != nil || r.url.Host != "acme.invalid" {
		t.Errorf("got %v and %v", r, err)
	}
	hosts := map[string]bool{}
	for _, tenant := range []string{"Acme", "db.acme", "db_acme"} {
		if _, err := resolve("http://{tenant}.invalid/mcp", tenant); !errors.As(err, new(*template.Error)) {
			t.Errorf("the tenant %s in a host gave %v", tenant, err)
		}
		r, err := resolve("http://{tenant_label}.invalid/mcp", tenant)
		if err != nil || hosts[r.url.Host] {
			t.Fatalf("the label of %s gave %v, or another tenant's host", tenant, err)
		}
		hosts[r.url.Host] = true
	}
}

func TestAnyListOfValuesCanBeReadBackFromItsHeader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ ,%a2C\t\r\n]{0,6}`))
		values := rapid.SliceOfN(value, 1, 4).Draw(t, "values")
		header := joinValues(values)
		parts := strings.Split(header, ",")
		if len(parts) != len(values) || strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("the header is %q", header)
		}
		for i, part := range parts {
			if got, err := url.PathUnescape(strings.TrimSpace(part)); err != nil || got != values[i] {
				t.Fatalf("%q reads back as %q: %v", values[i], got, err)
			}
		}
	})
}

func TestOnlySharedConnectionsServeTwoTenants(t *testing.T) {
	server, _ := counting(t, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.RemoteAddr) })
	for name, row := range map[string]struct {
		config Config
		shared bool
	}{
		"the zero value": {Config{}, false},
		"shared":         {Config{SharedConnections: true}, true},
		"both":           {Config{SharedConnections: true, TenantConnections: true}, false},
	} {
		row.config.URLs = []string{server.URL}
		u := compile(t, row.config)
		peer := func(tenant string) string {
			response, err := u.Do(policy.NewContext(t.Context(), callerIn(tenant)), &Request{Method: http.MethodPost, Body: []byte("{}")})
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			address, _ := io.ReadAll(response.Body)
			return string(address)
		}
		if first := peer("acme"); peer("acme") != first || (peer("globex") == first) != row.shared {
			t.Errorf("%s: want a connection that acme uses twice, and globex too: %v", name, row.shared)
		}
	}
}

func TestAssertionsAreCachedWithinABoundInBytes(t *testing.T) {
	pool, key := testPool(t), seal.Secrets{seal.NewSecret()}.SigningKeys()[0]
	const size = 1 << 20
	sign := func(audience string, c *policy.Caller) string {
		u, err := pool.New(Config{URLs: []string{"http://127.0.0.1:1"}, Assertion: &AssertionConfig{Audience: audience}}, Environment{SigningKey: key})
		if err != nil {
			t.Fatal(err)
		}
		header, err := u.identity.assertion.header(c)
		if err != nil {
			t.Fatal(err)
		}
		return header.Value
	}
	rules, _ := policy.Compile(policy.Config{})
	settled := func(subject string) *policy.Caller {
		c, _ := rules.Settle(&authn.Identity{Issuer: authn.StaticIssuer, Subject: subject}, "")
		return c
	}
	if first := sign("a", settled("dev-1")); sign("a", settled("dev-1")) != first || sign("b", settled("dev-1")) == first {
		t.Error("an assertion must be reused for its own audience, and for no other")
	}
	for i := range 2 * maxAssertionBytes / size {
		sign("a", settled(strconv.Itoa(i)+strings.Repeat("x", size)))
	}
	pool.assertions().CleanUp()
	if kept := pool.assertions().EstimatedSize(); kept > 2+maxAssertionBytes/size {
		t.Errorf("%d assertions are kept", kept)
	}
}
