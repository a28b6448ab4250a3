package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"
)

// takeScript uses the server's clock, so replicas need not agree on the time.
var takeScript = valkey.NewLuaScript(`
if tonumber(redis.call("GET", KEYS[1]) or "0") >= tonumber(ARGV[1]) then
  return math.max(redis.call("PTTL", KEYS[1]), 1)
end
if redis.call("INCR", KEYS[1]) == 1 then redis.call("PEXPIRE", KEYS[1], ARGV[2]) end
return 0`)

// Take counts one request in a window that all replicas share. It returns zero,
// or how long to wait if the window is full. It returns as soon as ctx ends,
// even while the client is reconnecting, which ignores contexts. A request whose
// connection is lost may be counted twice.
func (s *Shared) Take(ctx context.Context, key string, count int, per time.Duration) (time.Duration, error) {
	sum := sha256.Sum256([]byte(key))
	var wait int64
	done := make(chan error, 1)
	go func() {
		var err error
		wait, _, err = s.run(ctx, takeScript, "rate:"+hex.EncodeToString(sum[:16]), strconv.Itoa(count), strconv.FormatInt(per.Milliseconds(), 10))
		done <- err
	}()
	select {
	case err := <-done:
		return time.Duration(wait) * time.Millisecond, err
	case <-ctx.Done():
		return 0, unavailable(ctx.Err())
	}
}
