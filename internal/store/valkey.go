package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

const commandTimeout = 2 * time.Second

var keyPrefix = "mcp-gateway:" + strconv.Itoa(FormatVersion) + ":"

// A Shared is a Valkey or Redis server. It connects on first use, so that a
// gateway starts while the server is down.
type Shared struct{ connector }

// OpenShared parses rawURL, reads the files that it names, and does not connect.
// Its errors leave the URL out, since it may hold a password.
func OpenShared(rawURL string) (*Shared, error) {
	ways, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	return &Shared{connector{ways: ways}}, nil
}

// A reply is the result of a command.
type reply struct {
	valkey.ValkeyResult
	// repeated says that the command may have run twice, and this is the second result.
	repeated bool
}

// do runs a command. It sends the command once more if the server turns out to be
// a replica, as after a failover, or has closed the connection, as it does with idle ones.
func (s *Shared) do(ctx context.Context, command func(context.Context, valkey.Client) valkey.ValkeyResult) (r reply, _ error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	for first := true; ; first = false {
		conn, err := s.connect(ctx)
		if err != nil {
			return r, unavailable(err)
		}
		r.ValkeyResult = command(ctx, conn.Client)
		switch err := r.Error(); {
		case err == nil || valkey.IsValkeyNil(err):
			return r, nil
		case first && connectionLost(err):
			r.repeated = true
		case first && fromReplica(err) && s.discard(conn):
		default:
			return r, unavailable(err)
		}
	}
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

// Keys implements Store. prefix must have no wildcard of Valkey's.
func (s *Shared) Keys(ctx context.Context, prefix string, visit func(key string) error) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return unavailable(err)
	}
	for _, node := range conn.Nodes() { // a cluster spreads the keys
		for cursor := uint64(0); ; {
			limited, cancel := context.WithTimeout(ctx, commandTimeout)
			page, err := node.Do(limited, node.B().Scan().Cursor(cursor).Match(keyPrefix+prefix+"*").Count(keysPerPage).Build()).AsScanEntry()
			cancel()
			if err != nil {
				return unavailable(err)
			}
			for _, key := range page.Elements {
				if err := visit(strings.TrimPrefix(key, keyPrefix)); err != nil {
					return err
				}
			}
			if cursor = page.Cursor; cursor == 0 {
				break
			}
		}
	}
	return nil
}

// The results of swapScript, other than 0 for a key that holds some third value.
const (
	swapMade     = 1
	swapHoldsNew = 2 // the key held the new value already
)

var swapScript = valkey.NewLuaScript(`
local held = redis.call("GET", KEYS[1]) or ""
if held ~= ARGV[1] then return held == ARGV[2] and 2 or 0 end
if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2], "PX", ARGV[3]) end
return 1`)

var errSwapInDoubt = errors.New("the connection was lost during a write, and the record has changed since")

// Swap implements Store.
func (s *Shared) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	result, repeated, err := s.run(ctx, swapScript, key, string(old), string(value), strconv.FormatInt(max(ttl.Milliseconds(), 1), 10))
	switch {
	case err != nil:
		return false, err
	case result == swapMade || (repeated && result == swapHoldsNew):
		return true, nil
	case repeated:
		// The first attempt may have been made and then overwritten. Reporting a
		// plain conflict would have the caller apply its edit a second time.
		return false, unavailable(errSwapInDoubt)
	}
	return false, nil
}

func (s *Shared) run(ctx context.Context, script *valkey.Lua, key string, args ...string) (n int64, repeated bool, err error) {
	result, err := s.do(ctx, func(ctx context.Context, c valkey.Client) valkey.ValkeyResult {
		return script.Exec(ctx, c, []string{keyPrefix + key}, args)
	})
	if err != nil {
		return 0, false, err
	}
	n, err = result.AsInt64()
	return n, result.repeated, unavailable(err)
}

// Close implements Store.
func (s *Shared) Close() error {
	s.close()
	return nil
}
