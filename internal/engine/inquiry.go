package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/panics"
	"mcp-gateway/policy"
)

// An inquiry may outlive the list that began it. A server that is only starting
// is then missing from that list, but its answer is kept, and the caller's
// clients are told to list again.

const (
	// inquiryTimeout bounds an inquiry, and maxLateInquiries those of a tenant that no list waits for any more.
	inquiryTimeout   = time.Minute
	maxLateInquiries = 64
	// lastAnswerLife is how long a last answer can stand in for the server's.
	lastAnswerLife = time.Hour
	// maxLastAnswers bounds how many last answers are known, at about 200 bytes each, and maxLastAnswerBytes their text.
	maxLastAnswers     = 100_000
	maxLastAnswerBytes = 32 << 20
)

// An inquiry is one question to the server of a member.
type inquiry struct {
	// key names the caller, the session that serves them, and the method.
	key, method string
	backend     backend.Backend
	caller      *policy.Caller
	requestID   string
	reservation *limit.Reservation
	cancel      context.CancelFunc
	// unhook is set once the inquiry is late. It undoes the cancelling at a shutdown.
	unhook func() bool

	// value and err are set before done is closed.
	done  chan struct{}
	value []byte
	err   error
}

// fail ends an inquiry that has not been started.
func (q *inquiry) fail(err error) {
	q.err = err
	close(q.done)
}

// A lastAnswer names the text of an answer, and says when that came.
type lastAnswer struct {
	sum [sha256.Size]byte
	at  time.Time
}

// inquiries runs inquiries, and remembers each caller's last answers. Callers who got the same answer share one copy.
type inquiries struct {
	engine  *Engine
	last    *otter.Cache[string, lastAnswer]
	answers *otter.Cache[[sha256.Size]byte, []byte]

	mu sync.Mutex // guards late, and is held while an inquiry ends
	// late holds the inquiries that their list has given up on, by key. lateSlots counts them by tenant.
	late      map[string]*inquiry
	lateSlots limit.Slots
}

func newInquiries(e *Engine) *inquiries {
	return &inquiries{
		engine: e, late: map[string]*inquiry{},
		last: otter.Must(&otter.Options[string, lastAnswer]{MaximumSize: maxLastAnswers}),
		answers: otter.Must(&otter.Options[[sha256.Size]byte, []byte]{
			MaximumWeight: maxLastAnswerBytes, Weigher: func(_ [sha256.Size]byte, value []byte) uint32 { return uint32(150 + cap(value)) },
		}),
	}
}

// start runs q. It does not ask again a server that still owes the same answer.
func (all *inquiries) start(q *inquiry) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.late[q.key] != nil {
		q.fail(errTooSlow)
		return
	}
	e := all.engine
	var ctx context.Context
	ctx, q.cancel = context.WithCancel(context.Background())
	stopTimer := e.Clock.AfterFunc(inquiryTimeout, q.cancel)
	q.reservation.Retain()
	go func() {
		defer q.reservation.Release()
		defer q.cancel()
		defer stopTimer()
		if err := panics.Catch(e.Logger, func() { q.value, q.err = q.ask(ctx) }); err != nil {
			q.err = err
		}
		all.finish(q)
	}()
}

func (q *inquiry) ask(ctx context.Context) ([]byte, error) {
	client := &catalog.Client{Backend: q.backend, Caller: q.caller, RequestID: q.requestID, Reservation: q.reservation}
	if q.method != mcp.Initialize {
		return client.WholeList(ctx, q.method)
	}
	profile, err := client.Connect(ctx)
	return handshakeValue(profile), err
}

func (all *inquiries) finish(q *inquiry) {
	isNews := false
	if q.err == nil {
		sum := sha256.Sum256(q.value)
		isNews = !bytes.Equal(all.lastAnswer(q.key), q.value)
		all.last.Set(q.key, lastAnswer{sum, all.engine.Clock.Now()})
		all.answers.SetIfAbsent(sum, q.value)
	} else if q.method == mcp.ListResources || lacksCredential(q.err) {
		// Resources are data, and the failure may be the server's refusal of this caller.
		all.last.Invalidate(q.key)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	close(q.done)
	if all.late[q.key] != q {
		return
	}
	q.unhook()
	delete(all.late, q.key)
	all.lateSlots.Release(q.caller.Tenant)
	if list := mcp.ListOf(q.method); list != nil && isNews {
		all.engine.listeners.tell(q.caller, list)
	}
}

// await returns the answer to q, if that comes before ctx ends.
func (all *inquiries) await(ctx context.Context, q *inquiry) ([]byte, error) {
	select {
	case <-q.done:
	case <-ctx.Done():
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	select {
	case <-q.done:
		return q.value, q.err
	default:
	}
	if all.late[q.key] == nil && all.lateSlots.Take(q.caller.Tenant, maxLateInquiries) {
		all.late[q.key], q.unhook = q, context.AfterFunc(all.engine.stopped, q.cancel)
	} else {
		q.cancel()
	}
	return nil, errTooSlow
}

// lastAnswer returns the last answer to an inquiry of this key, or nil. It is shared, and must not be changed.
func (all *inquiries) lastAnswer(key string) []byte {
	last, ok := all.last.GetIfPresent(key)
	if !ok || all.engine.Clock.Now().Sub(last.at) > lastAnswerLife {
		return nil
	}
	value, _ := all.answers.GetIfPresent(last.sum)
	return value
}
