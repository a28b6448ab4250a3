package provider

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

const (
	refreshLifetime = 30 * 24 * time.Hour
	maxFormBytes    = 64 << 10
)

type tokenAnswer struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int64  `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
	IDToken      string `json:"id_token"`
	Scope        string `json:"scope"`
}

type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

// Opaque mints an access token that only introspection can read. It has the
// defaults of Token, and is active for Options.Lifetime whatever its exp says.
func (p *Provider) Opaque(claims Claims) string {
	claims, expires := p.withDefaults(claims), p.now().Add(p.lifetime)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.opaques.add(claims, expires)
}

// Revoke ends an opaque access token or a refresh token.
func (p *Provider) Revoke(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.opaques, token)
	delete(p.refreshes, token)
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request) {
	if !p.authenticateClient(w, r) {
		return
	}
	answer, refusal := p.exchange(r.PostForm)
	if refusal != nil {
		writeJSON(w, http.StatusBadRequest, refusal)
		return
	}
	writeJSON(w, http.StatusOK, answer)
}

// exchange redeems a code or a refresh token. Each works once.
func (p *Provider) exchange(form url.Values) (*tokenAnswer, *oauthError) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch form.Get("grant_type") {
	case "authorization_code":
		code, ok := p.codes.take(form.Get("code"), p.now())
		switch {
		case !ok:
			return nil, &oauthError{"invalid_grant", "the code is unknown, used or expired"}
		case form.Get("redirect_uri") != code.redirectURI:
			return nil, &oauthError{"invalid_grant", "redirect_uri differs from the one that was authorized"}
		case oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) != code.challenge:
			return nil, &oauthError{"invalid_grant", "code_verifier does not match the challenge"}
		}
		return p.issue(code.grant, code.nonce)
	case "refresh_token":
		granted, ok := p.refreshes.take(form.Get("refresh_token"), p.now())
		if !ok {
			return nil, &oauthError{"invalid_grant", "the refresh token is unknown, used or expired"}
		}
		return p.issue(granted, "")
	default:
		return nil, &oauthError{"unsupported_grant_type", "use authorization_code or refresh_token"}
	}
}

// issue makes tokens from the user's present claims. The caller holds p.mu.
func (p *Provider) issue(granted grant, nonce string) (*tokenAnswer, *oauthError) {
	i := p.userIndex(granted.subject)
	if i < 0 {
		return nil, &oauthError{"invalid_grant", "the user no longer exists"}
	}
	user := p.users[i]
	answer := &tokenAnswer{
		TokenType:    "Bearer",
		ExpiresIn:    int64(p.lifetime.Seconds()),
		RefreshToken: p.refreshes.add(granted, p.now().Add(refreshLifetime)),
		Scope:        granted.scope,
	}

	access := p.withDefaults(Claims{"sub": user.Subject, "client_id": p.client.ID, "scope": granted.scope}, user.Claims)
	if p.opaque {
		answer.AccessToken = p.opaques.add(access, p.now().Add(p.lifetime))
	} else {
		answer.AccessToken = p.signer().sign(nil, access)
	}
	p.accesses.put(answer.AccessToken, granted, p.now().Add(p.lifetime))

	hash := sha256.Sum256([]byte(answer.AccessToken))
	id := Claims{"sub": user.Subject, "aud": p.client.ID, "at_hash": base64.RawURLEncoding.EncodeToString(hash[:len(hash)/2])}
	if nonce != "" {
		id["nonce"] = nonce
	}
	answer.IDToken = p.signer().sign(nil, p.withDefaults(id, user.Claims))
	return answer, nil
}

// serveUserInfo answers with the present claims of an access token's user.
func (p *Provider) serveUserInfo(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	granted, ok := p.accesses.get(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), p.now())
	i := p.userIndex(granted.subject)
	if !ok || i < 0 {
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		writeJSON(w, http.StatusUnauthorized, oauthError{"invalid_token", "the access token is unknown or expired"})
		return
	}
	answer := Claims{"sub": granted.subject}
	maps.Copy(answer, p.users[i].Claims)
	maps.Copy(answer, p.users[i].UserInfo)
	writeJSON(w, http.StatusOK, answer)
}

// serveIntrospection follows RFC 7662. It knows opaque access tokens only.
func (p *Provider) serveIntrospection(w http.ResponseWriter, r *http.Request) {
	if !p.authenticateClient(w, r) {
		return
	}
	p.mu.Lock()
	claims, active := p.opaques.get(r.PostForm.Get("token"), p.now())
	p.mu.Unlock()
	answer := Claims{"active": active}
	if active {
		answer["token_type"] = "Bearer"
		maps.Copy(answer, claims)
	}
	writeJSON(w, http.StatusOK, answer)
}

// authenticateClient parses the form and checks the client's secret, from the
// header or the form. It has answered the request when it returns false.
func (p *Provider) authenticateClient(w http.ResponseWriter, r *http.Request) bool {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		writeJSON(w, http.StatusBadRequest, oauthError{"invalid_request", "the form is malformed or over 64 KiB"})
		return false
	}
	id, secret := r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")
	if user, password, ok := r.BasicAuth(); ok {
		// RFC 6749 form-encodes both. A bad escape gives "", which matches nothing.
		id, _ = url.QueryUnescape(user)
		secret, _ = url.QueryUnescape(password)
	}
	p.mu.Lock()
	client := p.client
	p.mu.Unlock()
	if secret == "" || id != client.ID || subtle.ConstantTimeCompare([]byte(secret), []byte(client.Secret)) != 1 {
		w.Header().Set("WWW-Authenticate", `Basic realm="provider"`)
		writeJSON(w, http.StatusUnauthorized, oauthError{"invalid_client", "the client id or secret is wrong"})
		return false
	}
	return true
}
