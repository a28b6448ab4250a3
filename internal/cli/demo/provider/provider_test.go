package provider_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"mcp-gateway/internal/cli/demo/provider"
)

const (
	callback = "http://127.0.0.1:1/callback" // never dialled: redirects are not followed
	verifier = "a-verifier-that-is-long-enough-for-pkce-0123456789"
)

type fixture struct {
	*provider.Server
	t       *testing.T
	elapsed atomic.Int64
	oidc    *oidc.Provider
	client  oauth2.Config
}

func start(t *testing.T, opaque bool) *fixture {
	t.Helper()
	f := &fixture{t: t}
	began := time.Now()
	var err error
	f.Server, err = provider.Start(provider.Options{
		Audience: "api",
		Opaque:   opaque,
		Client:   provider.Client{ID: "gateway", Secret: "s3/cr+t"},
		Users:    []provider.User{{Subject: "dev-1", Label: "<i>acme", Claims: provider.Claims{"tenant": "acme"}}},
		Now:      func() time.Time { return began.Add(time.Duration(f.elapsed.Load())) },
	})
	check(t, err)
	t.Cleanup(f.Close)
	f.AddRedirect(callback)
	f.oidc, err = oidc.NewProvider(t.Context(), f.URL())
	check(t, err)
	f.client = oauth2.Config{ClientID: "gateway", ClientSecret: "s3/cr+t", Endpoint: f.oidc.Endpoint(), RedirectURL: callback, Scopes: []string{"openid"}}
	f.client.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// authorize asks to sign dev-1 in, with pairs of parameters changed.
func (f *fixture) authorize(changes ...string) (status int, redirect url.Values, page string) {
	f.t.Helper()
	opts := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oidc.Nonce("n-1"), oauth2.SetAuthURLParam("login_hint", "dev-1")}
	for i := 0; i < len(changes); i += 2 {
		opts = append(opts, oauth2.SetAuthURLParam(changes[i], changes[i+1]))
	}
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.Get(f.client.AuthCodeURL("s-1", opts...))
	check(f.t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	check(f.t, err)
	location, err := url.Parse(resp.Header.Get("Location"))
	check(f.t, err)
	return resp.StatusCode, location.Query(), string(body)
}

func (f *fixture) redeem(code string) (*oauth2.Token, error) {
	return f.client.Exchange(f.t.Context(), code, oauth2.VerifierOption(verifier))
}

func (f *fixture) signIn() *oauth2.Token {
	f.t.Helper()
	_, redirect, _ := f.authorize()
	token, err := f.redeem(redirect.Get("code"))
	check(f.t, err)
	return token
}

func (f *fixture) refresh(old *oauth2.Token) (*oauth2.Token, error) {
	return f.client.TokenSource(f.t.Context(), &oauth2.Token{RefreshToken: old.RefreshToken}).Token()
}

// verify fetches the keys afresh, and returns the token's claims.
func (f *fixture) verify(token, audience string) (provider.Claims, error) {
	keys := oidc.NewRemoteKeySet(f.t.Context(), f.URL()+provider.KeysPath)
	verified, err := oidc.NewVerifier(f.URL(), keys, &oidc.Config{ClientID: audience}).Verify(f.t.Context(), token)
	if err != nil {
		return nil, err
	}
	var claims provider.Claims
	err = verified.Claims(&claims)
	return claims, err
}

func (f *fixture) introspect(token, secret string) (answer provider.Claims) {
	f.t.Helper()
	resp, err := http.PostForm(f.URL()+provider.IntrospectionPath, url.Values{"token": {token}, "client_id": {"gateway"}, "client_secret": {secret}})
	check(f.t, err)
	defer func() { _ = resp.Body.Close() }()
	check(f.t, json.NewDecoder(resp.Body).Decode(&answer))
	return answer
}

func wantOAuthError(t *testing.T, err error, code string) {
	t.Helper()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func TestMintedClaimsAreLaidOverTheDefaults(t *testing.T) {
	f := start(t, false)
	claims, err := f.verify(f.Token(provider.Claims{"sub": "ci", "jti": nil}), "api")
	check(t, err)
	if _, kept := claims["jti"]; kept || claims["sub"] != "ci" || f.KeyFetches() != 1 {
		t.Errorf("claims %v after %d fetches", claims, f.KeyFetches())
	}
	if _, err := f.verify(f.TokenWithHeader(provider.Claims{"kid": "other"}, nil), "api"); err == nil {
		t.Error("the kid was not replaced")
	}
}

func TestOldKeysVerifyUntilWithdrawn(t *testing.T) {
	f := start(t, false)
	oldKey, oldToken := f.KeyID(), f.Token(nil)
	f.Rotate()
	_, err := f.verify(oldToken, "api")
	check(t, err)
	f.Withdraw(oldKey)
	if _, err := f.verify(oldToken, "api"); err == nil {
		t.Error("a withdrawn key is still published")
	}
	_, err = f.verify(f.Token(nil), "api")
	check(t, err)
}

func TestAnOutageFailsFetchesAndCountsThem(t *testing.T) {
	f := start(t, false)
	f.SetDown(true)
	if _, err := f.verify(f.Token(nil), "api"); err == nil || f.KeyFetches() != 1 {
		t.Errorf("error %v after %d fetches", err, f.KeyFetches())
	}
	f.SetDown(false)
	_, err := f.verify(f.Token(nil), "api")
	check(t, err)
}

func TestCodeFlowCarriesStateNonceAndIssuer(t *testing.T) {
	f := start(t, false)
	_, redirect, _ := f.authorize("resource", "ignored")
	if redirect.Get("state") != "s-1" || redirect.Get("iss") != f.URL() {
		t.Errorf("redirect has %v", redirect)
	}
	token, err := f.redeem(redirect.Get("code"))
	check(t, err)
	id, err := f.oidc.Verifier(&oidc.Config{ClientID: "gateway"}).Verify(t.Context(), token.Extra("id_token").(string))
	check(t, err)
	check(t, id.VerifyAccessToken(token.AccessToken))
	if id.Nonce != "n-1" || id.Subject != "dev-1" {
		t.Errorf("ID token is %+v", id)
	}
	_, err = f.verify(token.AccessToken, "api")
	check(t, err)
}

func TestWithoutAHintThePageOffersEachUser(t *testing.T) {
	status, _, page := start(t, false).authorize("login_hint", "")
	if status != http.StatusOK || !strings.Contains(page, "login_hint=dev-1") || !strings.Contains(page, "&lt;i&gt;acme") {
		t.Errorf("got %d:\n%s", status, page)
	}
}

func TestBadAuthorizationRequestsGetNoCode(t *testing.T) {
	f := start(t, false)
	for _, c := range []struct{ parameter, value, want string }{
		{"client_id", "other", ""},
		{"redirect_uri", callback + "/more", ""},
		{"response_type", "token", "unsupported_response_type"},
		{"code_challenge_method", "plain", "invalid_request"},
		{"scope", "email", "invalid_scope"},
		{"login_hint", "stranger", "access_denied"},
	} {
		status, redirect, _ := f.authorize(c.parameter, c.value)
		if redirect.Has("code") || redirect.Get("error") != c.want || (c.want == "") != (status == http.StatusBadRequest) {
			t.Errorf("%s=%s: got %d %v", c.parameter, c.value, status, redirect)
		}
	}
}

func TestACodeWorksOnceForItsOwnRequest(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture, code string) error{
		"reused": func(f *fixture, code string) error { _, _ = f.redeem(code); _, err := f.redeem(code); return err },
		"expired": func(f *fixture, code string) error {
			f.elapsed.Add(int64(time.Minute))
			_, err := f.redeem(code)
			return err
		},
		"redirect": func(f *fixture, code string) error { f.client.RedirectURL += "2"; _, err := f.redeem(code); return err },
		"verifier": func(f *fixture, code string) error { _, err := f.client.Exchange(f.t.Context(), code); return err },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, false)
			_, redirect, _ := f.authorize()
			wantOAuthError(t, spoil(f, redirect.Get("code")), "invalid_grant")
		})
	}
}

func TestRefreshFollowsTheUser(t *testing.T) {
	f := start(t, false)
	first := f.signIn()
	f.SetUser(provider.User{Subject: "dev-1", Claims: provider.Claims{"tenant": "globex"}})
	second, err := f.refresh(first)
	check(t, err)
	claims, err := f.verify(second.Extra("id_token").(string), "gateway")
	check(t, err)
	if claims["tenant"] != "globex" {
		t.Errorf("claims are %v", claims)
	}
	_, err = f.refresh(first)
	wantOAuthError(t, err, "invalid_grant")
	f.RemoveUser("dev-1")
	_, err = f.refresh(second)
	wantOAuthError(t, err, "invalid_grant")
}

func TestAWrongSecretGetsNothing(t *testing.T) {
	f := start(t, true)
	token := f.signIn()
	f.client.ClientSecret = "wrong"
	_, err := f.refresh(token)
	wantOAuthError(t, err, "invalid_client")
	if answer := f.introspect(token.AccessToken, "wrong"); answer["error"] != "invalid_client" {
		t.Errorf("introspection gave %v", answer)
	}
}

func TestOpaqueTokensAreActiveUntilEnded(t *testing.T) {
	f := start(t, true)
	for _, c := range []struct {
		name, token string
		end         func(token string)
	}{
		{"revoked", f.Opaque(provider.Claims{"tenant": "acme"}), f.Revoke},
		{"removed", f.signIn().AccessToken, func(string) { f.RemoveUser("dev-1") }},
		{"expired", f.Opaque(provider.Claims{"tenant": "acme"}), func(string) { f.elapsed.Add(int64(time.Hour)) }},
	} {
		if answer := f.introspect(c.token, f.client.ClientSecret); answer["active"] != true || answer["tenant"] != "acme" || answer["aud"] != "api" {
			t.Errorf("before it is %s: %v", c.name, answer)
		}
		c.end(c.token)
		if answer := f.introspect(c.token, f.client.ClientSecret); answer["active"] != false || len(answer) != 1 {
			t.Errorf("once %s: %v", c.name, answer)
		}
	}
	if f.Introspections() != 6 {
		t.Errorf("counted %d introspections, want 6", f.Introspections())
	}
}
