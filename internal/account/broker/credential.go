package broker

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/store"
)

// A code or token holds the id of its grant and an HMAC by the grant's key. So
// the store holds no tokens, and deleting a grant ends all of them. The format
// is tokenPrefix and then, in base64: the kind (1 byte), a number (8), random
// bytes (8), the grant's id and the HMAC.
const (
	tokenPrefix = "mcpb1_" //nolint:gosec // a prefix
	headSize    = 1 + 8 + 8
	maxToken    = 256
)

type kind byte

const (
	kindCode    kind = 'c'
	kindAccess  kind = 'a' // its number is its expiry, in Unix seconds
	kindRefresh kind = 'r' // its number is its generation
	// kindPersonal is a personal token. Its number is unused, since its grant holds its expiry.
	kindPersonal kind = 'p'
)

// IsToken reports whether token has the form of the broker's.
func IsToken(token string) bool { return strings.HasPrefix(token, tokenPrefix) }

// mint makes a code or token for the grant of s.
func mint(s *login.Session, k kind, number int64) string {
	body := binary.BigEndian.AppendUint64([]byte{byte(k)}, uint64(number))
	body = append(append(body, rand.Text()[:8]...), s.ID...)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(append(body, tag(s, body)...))
}

func newGrantKey() []byte { return []byte(rand.Text() + rand.Text()) }

func tag(s *login.Session, body []byte) []byte {
	mac := hmac.New(sha256.New, s.Grant.Key)
	mac.Write(body)
	return mac.Sum(nil)
}

// A credential is a code or token that is genuine, and whose grant is alive.
type credential struct {
	kind     kind
	number   int64
	session  *login.Session
	sessions *login.Sessions
	// expires is when a bearer token must be checked again. openBearer sets it.
	expires time.Time
}

var errForged = fmt.Errorf("%w: the token is not one that this gateway gave out", login.ErrEnded)

// open verifies a code or token of one of these kinds, and loads its grant.
func (b *Broker) open(ctx context.Context, s *live.Snapshot, token string, kinds ...kind) (*credential, error) {
	if !IsToken(token) || len(token) > maxToken {
		return nil, errForged
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(token[len(tokenPrefix):])
	if err != nil || len(raw) <= headSize+sha256.Size || !slices.Contains(kinds, kind(raw[0])) {
		return nil, errForged
	}
	// Personal tokens do not need the broker. While personal_tokens is removed, Get
	// refuses their sessions but leaves them stored, so they work again if it is restored.
	if kind(raw[0]) != kindPersonal && !s.Brokers() {
		return nil, errForged
	}
	body := raw[:len(raw)-sha256.Size]
	c := &credential{kind: kind(raw[0]), number: int64(binary.BigEndian.Uint64(raw[1:]))}
	if c.sessions, err = b.login.Sessions(s); err != nil {
		return nil, err
	}
	if c.session, err = c.sessions.Get(ctx, string(body[headSize:])); err != nil {
		return nil, err
	}
	if c.session.Grant == nil || !hmac.Equal(raw[len(body):], tag(c.session, body)) {
		return nil, errForged
	}
	return c, nil
}

// scopes is what the provider granted, narrowed to what the client asked for.
func scopes(s *login.Session, snapshot *live.Snapshot) []string {
	granted := s.GrantedScopes(snapshot.Login)
	if len(s.Grant.Scopes) == 0 {
		return granted
	}
	return slices.DeleteFunc(granted, func(scope string) bool { return !slices.Contains(s.Grant.Scopes, scope) })
}

// grantIdentity returns the identity that the grant of s proves.
func grantIdentity(s *login.Session, snapshot *live.Snapshot) (*authn.Identity, error) {
	id, err := s.Identity(snapshot)
	if err == nil {
		id.Scopes = scopes(s, snapshot)
	}
	return id, err
}

// Verify returns the identity behind an access token or a personal token that was sent to route.
// It reads the store each time, so a revocation holds on every replica at once.
func (b *Broker) Verify(ctx context.Context, s *live.Snapshot, token, route string) (*authn.Identity, error) {
	c, err := b.openBearer(ctx, s, token, route)
	if err != nil {
		return nil, err
	}
	id, err := grantIdentity(c.session, s)
	if err == nil && c.expires.Before(id.Expires) {
		id.Expires = c.expires
	}
	return id, err
}

// Session returns the sign-in behind a token that Verify accepts.
func (b *Broker) Session(ctx context.Context, s *live.Snapshot, token, route string) (*login.Session, error) {
	c, err := b.openBearer(ctx, s, token, route)
	if err != nil {
		return nil, err
	}
	return c.session, nil
}

// openBearer opens a token that was sent to route, and checks that it is valid there.
func (b *Broker) openBearer(ctx context.Context, s *live.Snapshot, token, route string) (*credential, error) {
	c, err := b.open(ctx, s, token, kindAccess, kindPersonal)
	if err != nil {
		return nil, err
	}
	if c.session.IsPersonal() {
		if err := c.checkPersonal(ctx, s, route); err != nil {
			return nil, err
		}
		return c, nil
	}
	c.expires = time.Unix(c.number, 0)
	if !b.login.Now().Before(c.expires) {
		return nil, &authn.Error{Reason: "token_expired", Err: errors.New("the broker's access token has expired")}
	}
	if err := c.bind(ctx, route); errors.Is(err, errOtherRoute) {
		return nil, &authn.Error{Reason: "token_wrong_audience", Err: err}
	} else if err != nil {
		return nil, err
	}
	return c, nil
}

var errOtherRoute = &Error{Code: "invalid_target", Description: "the grant is for another route"}

// bind checks that the grant is for route. If the client named no route when it
// signed in, the grant is bound to the first one that it is used for.
func (c *credential) bind(ctx context.Context, route string) (err error) {
	if route != "" && c.session.Grant.Route == "" {
		c.session, err = c.sessions.Update(ctx, c.session.ID, func(s *login.Session) error {
			if s.Grant.Route != "" {
				return store.ErrKeep
			}
			s.Grant.Route = route
			return nil
		})
	}
	if err == nil && route != "" && c.session.Grant.Route != route {
		return errOtherRoute
	}
	return err
}
