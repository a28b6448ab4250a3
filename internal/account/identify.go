package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"mcp-gateway/authn"
	"mcp-gateway/internal/account/broker"
	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/engine"
	"mcp-gateway/internal/mcp"
)

// These are reason codes, as docs/authentication.md lists them.
const (
	reasonTokenInvalid  = "token_invalid"
	reasonUnknownIssuer = "token_unknown_issuer"
	reasonWrongHeader   = "token_wrong_header"
)

// Identify implements engine.Authenticator, for credentials of every kind.
func (s *Service) Identify(ctx context.Context, snapshot *live.Snapshot, route *live.Route, c *engine.Credential) (id *authn.Identity, err error) {
	switch {
	case c.Cookie != "":
		var session *login.Session
		if session, err = s.login.Browser(ctx, snapshot, c.Cookie); err == nil {
			id, err = session.Identity(snapshot)
		}
	case c.Ingress.Value != "":
		return identifyByIngress(ctx, snapshot, route, c.Ingress)
	case c.Delegated != nil:
		return identifyByDelegate(ctx, snapshot, c.Delegated)
	case broker.IsToken(c.Bearer):
		id, err = s.broker.Verify(ctx, snapshot, c.Bearer, route.Path)
	default:
		return verify(ctx, snapshot, route, "", c.Bearer)
	}
	if errors.Is(err, login.ErrEnded) {
		return nil, &authn.Error{Reason: engine.ReasonSessionEnded, Err: err}
	}
	return id, err
}

// IsStored implements engine.Authenticator.
func (*Service) IsStored(c *engine.Credential) bool {
	return c.Cookie != "" || broker.IsToken(c.Bearer)
}

// verify checks a token, and that it came in the header which its issuer uses. An empty header stands for Authorization.
func verify(ctx context.Context, snapshot *live.Snapshot, route *live.Route, header, token string) (*authn.Identity, error) {
	id, err := snapshot.Verifier.Verify(ctx, token, route.URL)
	if err != nil {
		return nil, err
	}
	if expected := snapshot.IssuerHeaders[id.Issuer]; header != expected {
		return nil, &authn.Error{Reason: reasonWrongHeader, Err: fmt.Errorf("the token came in %s, and those of issuer %s count only in %s",
			cmp.Or(header, "Authorization"), id.Issuer, cmp.Or(expected, "Authorization"))}
	}
	return id, nil
}

func identifyByIngress(ctx context.Context, snapshot *live.Snapshot, route *live.Route, h mcp.Header) (*authn.Identity, error) {
	// The verifier would send anything but a JWT to the issuer that has introspection.
	if strings.Count(h.Value, ".") != 2 || !strings.HasPrefix(h.Value, "ey") {
		return nil, &authn.Error{Reason: reasonTokenInvalid, Err: fmt.Errorf("the header %s must hold a JWT and nothing else", h.Name)}
	}
	return verify(ctx, snapshot, route, h.Name, h.Value)
}

func identifyByDelegate(ctx context.Context, snapshot *live.Snapshot, headers []mcp.Header) (*authn.Identity, error) {
	if snapshot.DelegateClient == nil { // a reload has come while the call was under way
		return nil, &authn.Error{Reason: reasonUnknownIssuer, Err: errors.New("auth.delegate has been removed")}
	}
	return snapshot.DelegateClient.Identify(ctx, headers)
}
