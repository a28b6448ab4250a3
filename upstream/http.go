package upstream

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"mcp-gateway/policy"
)

// An httpServer is an upstream's replicas.
type httpServer struct {
	addresses []address
	host      string
	transport transport
	shared    bool // tenants share connections
	turn      atomic.Uint32
}

func (p *Pool) newHTTPServer(config Config) (*httpServer, error) {
	connections, err := p.transportFor(config.TLS)
	if err != nil {
		return nil, err
	}
	s := &httpServer{host: config.Host, transport: connections, shared: config.SharedConnections && !config.TenantConnections}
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

func (u *Upstream) doHTTP(ctx context.Context, c *policy.Caller, r *Request) (*Response, error) {
	out := &outbound{method: r.Method, host: u.server.host, body: r.Body, silence: u.timeout, endless: r.Endless}
	out.owner = c.Tenant
	if u.server.shared {
		out.owner = policy.AnyTenant
	}
	var err error
	if out.header, err = u.identity.appendHeaders(make([]Header, 0, 12+len(r.Header)), c); err != nil {
		return nil, err
	}
	out.header = append(append(out.header, r.Header...), Header{"X-Request-Id", r.RequestID})
	if r.Body != nil {
		out.header = append(out.header, Header{"Content-Type", "application/json"})
	}
	if r.Session != "" {
		out.header = append(out.header, Header{"Mcp-Session-Id", r.Session})
	}

	// Replicas take turns. Those that are resting are tried last, not never,
	// so that a lone one is back as soon as it listens.
	var resting []*replica
	addresses, first := u.server.addresses, 0
	// A session's calls take no turn, or clients that all make as many would all begin on one replica.
	if len(addresses) > 1 && r.Replica == "" {
		first = int(u.server.turn.Add(1) & math.MaxInt16)
	}
	err = ErrReplicaGone
	for i := range addresses {
		candidate, problem := u.pool.resolve(addresses[(first+i)%len(addresses)], c)
		switch {
		case problem != nil:
			return nil, problem
		case r.Replica != "" && candidate.id != r.Replica:
		case !candidate.usable(u.pool.clock.Now):
			if resting = append(resting, candidate); r.Replica == "" {
				u.server.turn.Add(1) // or the next in line would get its share too
			}
		default:
			var response *Response
			if response, err = u.send(ctx, candidate, out); !undelivered(err) {
				return response, err
			}
		}
	}
	for _, candidate := range resting {
		var response *Response
		if response, err = u.send(ctx, candidate, out); !undelivered(err) {
			return response, err
		}
	}
	if r.Replica != "" && len(addresses) > 1 {
		return nil, errors.Join(ErrReplicaGone, err)
	}
	return nil, err
}

func (u *Upstream) send(ctx context.Context, to *replica, out *outbound) (*Response, error) {
	out.url, out.target = to.url, to.target
	response, err := u.server.transport.roundTrip(ctx, out)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		u.rest(to, err)
		return nil, err
	}
	if status := response.Status; status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		u.rest(to, fmt.Errorf("it answered %d", status))
	} else if to.downUntil.Load() != 0 && to.downUntil.Swap(0) != 0 {
		u.pool.logger.Info("an upstream replica is back", "upstream", u.name, "address", to.url.Host)
	}
	response.Replica = to.id
	switch strings.ToLower(response.ContentEncoding) {
	case "gzip", "x-gzip":
		response.ContentEncoding, response.Length = "", -1
		response.Body = &gzipBody{ReadCloser: response.Body, room: u.maxAnswer}
	case "identity":
		response.ContentEncoding = ""
	}
	return response, nil
}

// rest leaves a replica out for a while, if there are others.
func (u *Upstream) rest(r *replica, cause error) {
	if r.downUntil.Swap(u.pool.clock.Now().Add(restPeriod).UnixNano()) == 0 {
		u.pool.logger.Warn("an upstream replica has failed", "upstream", u.name, "address", r.url.Host, "error", cause)
	}
}

var errUnpacksTooFar = errors.New("a compressed answer is, or unpacks to, more than limits.answer")

// A gzipBody decodes as it is read, up to a limit. That also holds for what it
// reads, since gzip can go on for ever and unpack to nothing.
type gzipBody struct {
	io.ReadCloser
	packed  io.LimitedReader
	decoded *gzip.Reader
	room    int
}

func (b *gzipBody) Read(p []byte) (n int, err error) {
	if b.decoded == nil {
		b.packed = io.LimitedReader{R: b.ReadCloser, N: int64(b.room) + 1}
		if b.decoded, err = gzip.NewReader(&b.packed); err != nil {
			return 0, err
		}
	}
	n, err = b.decoded.Read(p)
	if b.room -= n; b.room < 0 || b.packed.N == 0 {
		return 0, errUnpacksTooFar
	}
	return n, err
}
