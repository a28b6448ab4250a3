package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/config/live"
	"mcp-gateway/internal/credential"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

// This file gives each request the credential that its upstream wants for the caller.

// Credentials gets the credentials of upstreams. *credential.Service is one.
type Credentials interface {
	Get(ctx context.Context, r *credential.Request) (*attached.Credential, error)
	Status(ctx context.Context, settings *config.Credential, c *policy.Caller) (credential.Status, error)
}

// SignIns gives the provider's access token behind a cookie or one of the gateway's own tokens.
type SignIns interface {
	// SubjectToken fails with credential.ErrNotEligible if that sign-in can get none.
	SubjectToken(ctx context.Context, s *live.Snapshot, route *live.Route, bearer, cookie string) (string, error)
}

// credential returns the credential settings of the caller's upstream, or nil.
func (a *access) credential() *config.Credential { return a.snapshot.Credentials[a.admission.Upstream] }

// A credentialError says why there is no credential to send. Nothing has been sent, or all that was sent got a 401.
type credentialError struct{ error }

func (e credentialError) Unwrap() error { return e.error }

// backendFor returns the way to the upstream of a, which attaches the caller's credential if the upstream has one.
// The result may be used after x has ended.
func (x *Exchange) backendFor(a *access) backend.Backend {
	server, settings := a.backend(), a.credential()
	if settings == nil {
		return server
	}
	wanted := credential.Request{Settings: settings, Caller: a.caller, Proof: cmp.Or(x.Credential.Bearer, x.Credential.Cookie), AccessToken: x.accessToken(a.snapshot)}
	return backend.Func(func(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
		request := wanted
		for {
			got, err := x.engine.Credentials.Get(ctx, &request)
			if err != nil {
				return nil, credentialError{err}
			}
			sending := *r
			sending.Caller = attached.With(r.Caller, got)
			answer, err := server.Send(ctx, &sending)
			switch {
			case err == nil:
				return answer, nil
			case !errors.Is(err, backend.ErrUnauthorized):
				return nil, got.HideInError(err)
			case request.Rejected == "":
				request.Rejected = got.Value
			case settings.Stored():
				return nil, credentialError{fmt.Errorf("%w: the server refuses a fresh credential too", credential.ErrNotConnected)}
			default:
				return nil, err
			}
		}
	})
}

// accessToken returns the way to the caller's own access token, for an exchange.
func (x *Exchange) accessToken(s *live.Snapshot) func(context.Context) (string, error) {
	e, proof, route := x.engine, x.Credential, x.Route
	return func(ctx context.Context) (string, error) {
		switch {
		case e.Authenticator.IsStored(&proof):
			return e.SignIns.SubjectToken(ctx, s, route, proof.Bearer, proof.Cookie)
		case proof.Bearer == "":
			return "", fmt.Errorf("%w: they have sent no access token", credential.ErrNotEligible)
		}
		return proof.Bearer, nil
	}
}

// credentialRefusal returns the refusal for a credentialError, or nil if Fail's general cases fit it better.
func (x *Exchange) credentialRefusal(err credentialError) *Refusal {
	_, lacksValue := errors.AsType[*template.Error](err)
	switch {
	case lacksValue:
		return nil
	case errors.Is(err, credential.ErrNotConnected):
		return x.notConnected(err.Error())
	case errors.Is(err, credential.ErrNotEligible):
		return x.tellModel(&Refusal{
			Reason: reasonNoCredential, Cause: err.Error(),
			Message: "The server " + x.access.admission.Upstream + " needs a credential that the gateway cannot get for the way in which you signed in. Ask the gateway's operator.",
		})
	}
	refusal := &Refusal{
		Kind: Unavailable, Reason: reasonCredentialUnavailable, Cause: err.Error(), RetryAfter: 2 * time.Second,
		Message: "the gateway cannot get the server's credential right now; try again shortly",
	}
	x.blameMember(refusal)
	return refusal
}

// tellModel gives a refusal the Kind that shows its message to the model, and that costs no client its login.
func (x *Exchange) tellModel(refusal *Refusal) *Refusal {
	refusal.Kind = MemberFailed
	if x.Request.Method().Access == mcp.ByTool {
		refusal.Kind = ToolError
	}
	return refusal
}
