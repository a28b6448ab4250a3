package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/http1"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// An httpServer is the replicas of an upstream that has a URL. It implements bridge.Server.
type httpServer struct {
	name      string
	pool      *Pool
	identity  *identity
	addresses []address
	host      string
	tls       *tls.Config
	shared    bool // tenants share connections
	timeout   time.Duration
	limits    backend.Limits
	// turn is the round-robin counter.
	turn atomic.Uint32
}

func (p *Pool) newHTTPServer(config Config, id *identity, limits backend.Limits) (_ *httpServer, err error) {
	s := &httpServer{
		name: config.Name, pool: p, identity: id, host: config.Host, shared: config.SharedConnections && !config.TenantConnections,
		timeout: cmp.Or(config.Timeout, DefaultTimeout), limits: limits,
	}
	if s.tls, err = p.tlsConfig(config.TLS); err != nil {
		return nil, err
	}
	if len(config.URLs) == 0 {
		return nil, errors.New("it needs a url or a command")
	}
	if !httpguts.ValidHostHeader(config.Host) {
		return nil, fmt.Errorf("host %q must be a name or address, with or without a port", config.Host)
	}
	for _, source := range config.URLs {
		a, err := p.newAddress(source)
		if err != nil {
			return nil, err
		}
		if config.TLS != (TLSConfig{}) && !strings.HasPrefix(strings.ToLower(source), "https:") {
			return nil, errors.New("tls has no effect unless each url starts with https://")
		}
		s.addresses = append(s.addresses, a)
	}
	return s, nil
}

// Told implements bridge.Server.
func (s *httpServer) Told(c *policy.Caller) ([]string, error) {
	told, err := s.identity.told(c)
	if err != nil {
		return nil, err
	}
	for _, a := range s.addresses {
		r, err := s.pool.resolve(a, c)
		if err != nil {
			return nil, err
		}
		told = append(told, r.id)
	}
	return told, nil
}

// newRequest returns the HTTP request for r, without its URL.
func (s *httpServer) newRequest(r *backend.Request) (*http1.Request, error) {
	header, err := s.identity.appendHeaders(make([]mcp.Header, 0, 12+len(r.Header)), r.Caller)
	if err != nil {
		return nil, err
	}
	header = append(joinCookies(header, r.Header), mcp.Header{Name: "X-Request-Id", Value: r.RequestID})
	if r.Message.Raw != nil {
		header = append(header, mcp.Header{Name: "Content-Type", Value: mcp.TypeJSON})
	}
	if r.Session != "" {
		header = append(header, mcp.Header{Name: mcp.HeaderSession, Value: r.Session})
	}
	owner := r.Caller.Tenant
	if credential := attached.Of(r.Caller); credential != nil && credential.Personal {
		owner = seal.Digest(r.Caller.Tenant, r.Caller.Issuer, r.Caller.Subject)
	} else if s.shared {
		owner = policy.AnyTenant // no tenant has this id
	}
	return &http1.Request{
		Method: string(r.Verb), Host: s.host, Header: header, Body: r.Message.Raw,
		Owner: owner, TLS: s.tls, Timeout: s.timeout, Endless: r.Endless,
	}, nil
}

// joinCookies appends more to header. A request may have only one Cookie header,
// so the cookies of a held session are joined to any that the file sets.
func joinCookies(header, more []mcp.Header) []mcp.Header {
	isCookie := func(h mcp.Header) bool { return strings.EqualFold(h.Name, "Cookie") }
	for _, h := range more {
		if isCookie(h) {
			if i := slices.IndexFunc(header, isCookie); i >= 0 {
				header[i].Value += "; " + h.Value
				continue
			}
		}
		header = append(header, h)
	}
	return header
}

// RoundTrip implements backend.Transport. Replicas take turns, and the next is
// tried only if a request surely did not arrive. Replicas that have failed
// lately are tried last, so that a lone one is back as soon as it listens.
func (s *httpServer) RoundTrip(ctx context.Context, r *backend.Request) (response *backend.Response, err error) {
	request, err := s.newRequest(r)
	if err != nil {
		return nil, err
	}
	// Calls within a session are pinned to a replica and do not advance the
	// round-robin counter. If they did, new sessions could all land on the same replica.
	pinned, first := r.Replica != "", 0
	if len(s.addresses) > 1 && !pinned {
		first = int(s.turn.Add(1) & math.MaxInt16)
	}
	var resting []*replica
	err = ErrReplicaGone
	for i := range s.addresses {
		candidate, problem := s.pool.resolve(s.addresses[(first+i)%len(s.addresses)], r.Caller)
		switch {
		case problem != nil:
			return nil, problem
		case pinned && candidate.id != r.Replica:
		case !candidate.usable(s.pool.clock.Now):
			resting = append(resting, candidate)
			if !pinned {
				s.turn.Add(1) // otherwise the next replica would get this one's share too
			}
		default:
			if response, err = s.send(ctx, candidate, request, r); !http1.Undelivered(err) {
				return response, err
			}
		}
	}
	for _, candidate := range resting {
		if response, err = s.send(ctx, candidate, request, r); !http1.Undelivered(err) {
			return response, err
		}
	}
	if pinned && len(s.addresses) > 1 {
		return nil, errors.Join(ErrReplicaGone, err)
	}
	return nil, err
}

// send makes the exchange with one replica, and notes what it shows of the replica's health.
func (s *httpServer) send(ctx context.Context, to *replica, request *http1.Request, r *backend.Request) (_ *backend.Response, err error) {
	if r.Vet != nil {
		only := &backend.HTTP{Transport: oneReplica{s, to}, Limits: s.limits}
		if err := r.Vet(ctx, backend.Place{ID: to.id, Backend: only, Caller: r.Caller}); err != nil {
			return nil, err
		}
	}
	request.URL, request.Target = to.url, to.target
	if r.Endpoint != "" {
		if request.Target, err = endpointTarget(to.url, s.host, r.Endpoint); err != nil {
			return nil, err
		}
	}
	response, err := s.pool.client.RoundTrip(ctx, request)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		// A healthy server may hold back the headers of a stream until it has an event.
		if !request.Endless || !errors.Is(err, backend.ErrTimeout) {
			s.markDown(to, err)
		}
		return nil, err
	}
	if status := response.Status; status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		s.markDown(to, fmt.Errorf("it answered %d", status))
	} else if to.downUntil.Load() != 0 && to.downUntil.Swap(0) != 0 {
		s.pool.logger.Info("an upstream replica is back", "upstream", s.name, "address", to.url.Host)
	}
	response.Decompress(s.limits.Answer)
	return &backend.Response{Response: response, Replica: to.id}, nil
}

// oneReplica is the backend.Transport of a single replica.
type oneReplica struct {
	server *httpServer
	to     *replica
}

func (t oneReplica) RoundTrip(ctx context.Context, r *backend.Request) (*backend.Response, error) {
	request, err := t.server.newRequest(r)
	if err != nil {
		return nil, err
	}
	return t.server.send(ctx, t.to, request, r)
}

// markDown puts a replica last in line for restPeriod.
func (s *httpServer) markDown(r *replica, cause error) {
	if r.downUntil.Swap(s.pool.clock.Now().Add(restPeriod).UnixNano()) == 0 {
		s.pool.logger.Warn("an upstream replica has failed", "upstream", s.name, "address", r.url.Host, "error", cause)
	}
}
