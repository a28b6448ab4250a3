package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/singleflight"
)

const (
	commandTimeout = 2 * time.Second
	redialDelay    = time.Second
)

var keyPrefix = "mcp-gateway:" + strconv.Itoa(FormatVersion) + ":"

// A Shared is a Valkey or Redis server. It connects on first use, so that a
// gateway starts while the server is down.
type Shared struct {
	options valkey.ClientOption
	dials   singleflight.Group
	// connected is true once client is set. After that, client never changes.
	connected atomic.Bool

	mu      sync.Mutex // held during a dial
	client  valkey.Client
	failure error
	failed  time.Time
}

// OpenShared parses rawURL and does not connect. Its errors leave the URL out,
// since it may hold a password.
func OpenShared(rawURL string) (*Shared, error) {
	options, err := valkey.ParseURL(rawURL)
	if err != nil || !strings.Contains(rawURL, "://") {
		return nil, errors.New("expected a URL such as redis://:PASSWORD@host:6379/0, or rediss:// for TLS")
	}
	options.DisableCache, options.DisableRetry = true, true
	options.Dialer.Timeout, options.ConnWriteTimeout = commandTimeout, commandTimeout
	options.PipelineMultiplex, options.ReadBufferEachConn, options.WriteBufferEachConn = -1, 32<<10, 32<<10
	return &Shared{options: options}, nil
}

// connect returns the client, and dials if there is none yet. Concurrent
// callers share one dial. Each waits only until its ctx ends, and the dial
// continues.
func (s *Shared) connect(ctx context.Context) (valkey.Client, error) {
	if !s.connected.Load() {
		select {
		case dialed := <-s.dials.DoChan("", func() (any, error) { return nil, s.dial() }):
			if dialed.Err != nil {
				return nil, dialed.Err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.client, nil
}

func (s *Shared) dial() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil && time.Since(s.failed) >= redialDelay {
		client, err := valkey.NewClient(s.options)
		if err == nil {
			s.client = client
			s.connected.Store(true)
		}
		s.failure, s.failed = err, time.Now()
	}
	return s.failure
}

func (s *Shared) do(ctx context.Context, command func(context.Context, valkey.Client) valkey.ValkeyResult) (valkey.ValkeyResult, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	client, err := s.connect(ctx)
	if err != nil {
		return valkey.ValkeyResult{}, unavailable(err)
	}
	result := command(ctx, client)
	if err := result.Error(); !valkey.IsValkeyNil(err) {
		return result, unavailable(err)
	}
	return result, nil
}

// Get implements Store.
func (s *Shared) Get(ctx context.Context, key string) ([]byte, error) {
	result, err := s.do(ctx, func(ctx context.Context, c valkey.Client) valkey.ValkeyResult {
		return c.Do(ctx, c.B().Get().Key(keyPrefix+key).Build())
	})
	if err != nil || valkey.IsValkeyNil(result.Error()) {
		return nil, err
	}
	value, err := result.AsBytes()
	return value, unavailable(err)
}

var swapScript = valkey.NewLuaScript(`
if (redis.call("GET", KEYS[1]) or "") ~= ARGV[1] then return 0 end
if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2], "PX", ARGV[3]) end
return 1`)

// Swap implements Store.
func (s *Shared) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	swapped, err := s.run(ctx, swapScript, key, string(old), string(value), strconv.FormatInt(max(ttl.Milliseconds(), 1), 10))
	return swapped == 1, err
}

func (s *Shared) run(ctx context.Context, script *valkey.Lua, key string, args ...string) (int64, error) {
	result, err := s.do(ctx, func(ctx context.Context, c valkey.Client) valkey.ValkeyResult {
		return script.Exec(ctx, c, []string{keyPrefix + key}, args)
	})
	if err != nil {
		return 0, err
	}
	n, err := result.AsInt64()
	return n, unavailable(err)
}

// Close implements Store.
func (s *Shared) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		s.client.Close()
	}
	return nil
}
