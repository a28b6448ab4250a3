// Package delegate asks an application who is calling, so that the application's
// own login, or any custom check, can admit callers to the gateway.
//
// A [Config] is the settings under auth.delegate. [Config.Select] picks the
// headers of a request that the application may see, and [Delegate.Identify]
// sends them there and turns the answer into an identity.
package delegate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/authcache"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/oidc"
	"mcp-gateway/internal/seal"
)

const (
	// DefaultCache and MaxCache are the default and the largest value of Config.Cache.
	DefaultCache, MaxCache = 30 * time.Second, time.Hour
	// MaxHeaders is how many headers a Config may name.
	MaxHeaders = 16

	// maxSentBytes bounds the values of all the headers that are sent.
	maxSentBytes = 32 << 10
	// maxRefusalLife keeps a long Config.Cache from locking out a user who has just signed in.
	maxRefusalLife = 30 * time.Second
	// maxRequests bounds the requests to the application that are under way.
	maxRequests = 64
	// maxWait is how long a further request waits for its turn.
	maxWait = 5 * time.Second
)

// These are the values of authn.Error.Reason. The last three mean the same as for a token.
const (
	reasonRefused     = "delegate_refused"
	reasonUnavailable = "delegate_unavailable"
	reasonMissing     = "token_missing"
	reasonTooLarge    = "token_too_large"
	reasonExpired     = "token_expired"
)

// Config says which application to ask, and how to read its answer.
type Config struct {
	Name, URL string
	// Headers names the request headers that are sent, in canonical form.
	Headers []string
	// Cache is how long an answer is used.
	Cache  time.Duration
	Claims authn.ClaimNames
}

// Issuer returns the issuer of the identities that the delegate vouches for.
func (c *Config) Issuer() string { return "delegate:" + c.Name }

// A Delegate asks one application. It is safe for concurrent use and needs no closing.
type Delegate struct {
	config  Config
	client  *http.Client
	answers *authcache.Cache[*authn.Identity]
	now     func() time.Time
}

// New returns a Delegate with an empty cache. It uses no network.
func New(config Config, now func() time.Time) (*Delegate, error) {
	// This client follows no redirect, keeps no cookies, and has a timeout.
	client, err := oidc.Source{Issuer: config.URL}.EndpointClient()
	if err != nil {
		return nil, err
	}
	return &Delegate{config: config, client: client, now: now, answers: authcache.New[*authn.Identity](maxRequests, maxWait, now)}, nil
}

// Identify returns the identity that the application finds in headers, which
// come from [Config.Select]. Every error is an *authn.Error.
func (d *Delegate) Identify(ctx context.Context, headers []mcp.Header) (*authn.Identity, error) {
	// An open stream brings the headers that an earlier configuration has selected.
	headers = slices.DeleteFunc(slices.Clone(headers), func(h mcp.Header) bool { return !slices.Contains(d.config.Headers, h.Name) })
	key, size := keyOf(headers)
	switch {
	case len(headers) == 0:
		return nil, &authn.Error{Reason: reasonMissing, Err: errors.New("the request has none of the delegate's headers")}
	case size > maxSentBytes:
		return nil, &authn.Error{Reason: reasonTooLarge, Err: fmt.Errorf("the delegate's headers have %d bytes, over the limit of %d", size, maxSentBytes)}
	}
	a := d.answers.Get(key)
	if a == nil {
		var err error
		a, err = d.answers.Fetch(ctx, key, func(ctx context.Context) (*answer, error) { return d.ask(ctx, headers) })
		if err != nil {
			return nil, &authn.Error{Reason: reasonUnavailable, Unavailable: true, Err: fmt.Errorf("%s: %w", d.config.Issuer(), err)}
		}
	}
	return a.Value, a.Refusal
}

// Probe asks the application about a request that has no headers. It returns
// an error if there is no usable answer, and otherwise reports whether the
// application has admitted that request, which it should not.
func (d *Delegate) Probe(ctx context.Context) (admitted bool, err error) {
	a, err := d.ask(ctx, nil)
	return err == nil && a.Refusal == nil, err
}

// keyOf returns the hash of headers, and the size of their values.
func keyOf(headers []mcp.Header) (key authcache.Key, size int) {
	var fields []byte
	for _, h := range headers {
		fields = seal.AppendFields(fields, h.Name, h.Value)
		size += len(h.Value)
	}
	return sha256.Sum256(fields), size
}
