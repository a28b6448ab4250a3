package sample

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

const (
	spawnerCookie = "nocr_sess"
	keyLifetime   = 5 * time.Minute
)

type tokenClaims struct {
	jwt.RegisteredClaims
	Scope       string `json:"scope,omitempty"`
	RealmAccess struct {
		Roles []string `json:"roles,omitempty"`
	} `json:"realm_access"`
}

// access is a scope and the role that must go with it.
type access struct{ scope, role string }

var (
	readAccess  = access{"nogoo9:read", "viewer"}
	writeAccess = access{"nogoo9:write", "user"}
	adminAccess = access{"nogoo9:admin", "admin"}
)

// grants has a weak spot: an empty scope passes every scope check.
func (c *tokenClaims) grants(a access) bool {
	scopes, roles := strings.Fields(c.Scope), c.RealmAccess.Roles
	return (len(scopes) == 0 || slices.Contains(scopes, a.scope)) &&
		(slices.Contains(roles, a.role) || slices.Contains(roles, adminAccess.role))
}

// user is the caller of a tool.
type user struct {
	subject string
	admin   bool     // may act on anyone's workspace; with authentication off, all may
	roles   []string // from the token
	origin  string   // where workspace addresses start
}

func (u user) owns(owner string) bool { return u.admin || u.subject == owner }

func (s *Spawner) authorize(claims *tokenClaims, needs access) (user, error) {
	if s.auth == nil {
		return user{subject: cmp.Or(claims.Subject, "guest"), admin: true}, nil
	}
	if claims.Subject == "" || !claims.grants(needs) {
		return user{}, fmt.Errorf("forbidden: this takes a subject, the scope %s and the role %s", needs.scope, needs.role)
	}
	return user{subject: claims.Subject, admin: claims.grants(adminAccess), roles: claims.RealmAccess.Roles}, nil
}

type spawnerAuth struct {
	jwksURL   string
	audience  string
	cookieKey []byte
	now       func() time.Time

	mu      sync.Mutex
	keys    jose.JSONWebKeySet
	fetched time.Time
}

// authenticate has weak spots: it takes a token from the query string, and it
// sets a cookie that is enough by itself.
func (a *spawnerAuth) authenticate(w http.ResponseWriter, r *http.Request) (*tokenClaims, error) {
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.URL.Query().Get("token"))
	if cookie, err := r.Cookie(spawnerCookie); err == nil && token == "" {
		return a.verify(cookie.Value, "HS256", func(*jwt.Token) (any, error) { return a.cookieKey, nil })
	}
	claims, err := a.verify(token, "ES256", func(t *jwt.Token) (any, error) {
		kid, _ := t.Header["kid"].(string)
		return a.key(r.Context(), kid)
	})
	if err != nil {
		return nil, err
	}
	cookie, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(a.cookieKey)
	if err != nil {
		return nil, err
	}
	http.SetCookie(w, &http.Cookie{Name: spawnerCookie, Value: cookie, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	return claims, nil
}

func (a *spawnerAuth) verify(token, algorithm string, key jwt.Keyfunc) (*tokenClaims, error) {
	claims := &tokenClaims{}
	_, err := jwt.ParseWithClaims(token, claims, key, jwt.WithValidMethods([]string{algorithm}),
		jwt.WithAudience(a.audience), jwt.WithExpirationRequired(), jwt.WithTimeFunc(a.now))
	return claims, err
}

// key keeps the key set for five minutes. An unknown kid causes no new fetch,
// so a new key must be published that long before it signs.
func (a *spawnerAuth) key(ctx context.Context, kid string) (any, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.now().Sub(a.fetched) >= keyLifetime {
		keys, err := fetchKeys(ctx, a.jwksURL)
		if err != nil {
			return nil, fmt.Errorf("fetching keys: %w", err)
		}
		a.keys, a.fetched = keys, a.now()
	}
	found := a.keys.Key(kid)
	if kid == "" || len(found) == 0 {
		return nil, errors.New("unknown kid")
	}
	return found[0].Key, nil
}

func fetchKeys(ctx context.Context, url string) (keys jose.JSONWebKeySet, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return keys, err
	}
	req.Close = true
	resp, err := (&http.Client{Timeout: 10 * time.Second}).Do(req)
	if err != nil {
		return keys, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return keys, errors.New(resp.Status)
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxBodyBytes)).Decode(&keys)
	return keys, err
}
