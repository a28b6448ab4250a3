package engine

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/mcp/stateless"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
)

// This file tells clients that their lists have changed, where the gateway is the server that they see.

// changePause is the least time between two rounds of notifications on one stream.
// Without it, a server that reports a change whenever it is listed would keep its clients listing.
const changePause = time.Second

// A listener is the mcp.Stream of a GET or of subscriptions/listen. It starts no process and opens no session.
type listener struct {
	exchange *Exchange
	ctx      context.Context
	// wanted is the lists that the client asked about. subscription is its request's id, or nil for a GET.
	wanted       []*mcp.ChangingList
	subscription []byte
	wake, closed chan struct{}

	// These belong to the reader of the stream.
	queue []jsonrpc.Message
	// shown is the access that the client's lists stand for.
	shown access
	// connections is a digest of the stored credentials that those lists depend on, or empty if it is not known.
	connections string

	mu      sync.Mutex // guards the rest; while it is held, no lock but the clock's is taken
	latest  access
	changed map[*mcp.ChangingList]bool
	paused  bool
	// recount says that countConnections is due. stopRecount stops its timer.
	recount     bool
	stopRecount func() bool
	// stops end the watching of the servers, and stopPause the pause. ended says that Close has run.
	stops     []func()
	stopPause func() bool
	ended     bool
}

// listen answers a request for an endless stream.
func (x *Exchange) listen(ctx context.Context, r *backend.Request) (*mcp.Answer, error) {
	l := &listener{
		exchange: x, ctx: ctx, shown: x.access, latest: x.access,
		wake: make(chan struct{}, 1), closed: make(chan struct{}), changed: map[*mcp.ChangingList]bool{},
	}
	accept, _ := r.HeaderValue(mcp.HeaderAccept)
	if r.Verb == mcp.Post {
		if _, answer := stateless.Accept(r.Message, r.Header); answer != nil {
			return answer, nil
		}
		l.subscribe(r.Message)
	} else if x.Request.Modern || !strings.Contains(strings.ToLower(accept), mcp.TypeEvents) {
		return stateless.OnlyPost(), nil
	} else {
		for i := range mcp.ChangingLists {
			l.wanted = append(l.wanted, &mcp.ChangingLists[i])
		}
	}
	x.listener = l
	x.engine.listeners.add(l)
	l.watchServers()
	l.countConnections()
	return &mcp.Answer{Status: mcp.StatusOK, Stream: l}, nil
}

// subscribe takes up what a request of subscriptions/listen asks for, and queues the acknowledgement.
func (l *listener) subscribe(m jsonrpc.Message) {
	l.subscription = bytes.Clone(m.ID)
	asked, agreed := rawjson.At(m.Params, "notifications"), []byte("{}")
	for i := range mcp.ChangingLists {
		if list := &mcp.ChangingLists[i]; string(rawjson.At(asked, list.OptIn)) == "true" {
			l.wanted, agreed = append(l.wanted, list), rawjson.Set(agreed, list.OptIn, []byte("true"))
		}
	}
	l.enqueue(mcp.Subscribed, rawjson.Set(nil, "notifications", agreed))
}

func (l *listener) enqueue(method string, params []byte) {
	if l.subscription != nil {
		params = rawjson.SetAt(params, l.subscription, "_meta", mcp.MetaSubscription)
	}
	l.queue = append(l.queue, jsonrpc.Request(nil, method, params))
}

// watchServers listens to the sessions that serve the caller now, in place of those that did before.
func (l *listener) watchServers() {
	var stops []func()
	for _, s := range l.shown.sources() {
		// A list that the server's own change cannot alter is not worth a notification.
		var open []*mcp.ChangingList
		for _, list := range l.wanted {
			if _, known := s.knownList(list.Methods[0]); !known && s.route.Grants(s.caller, list.Kind) {
				open = append(open, list)
			}
		}
		if open != nil {
			stops = append(stops, backend.HeldOf(s.server()).Watch(s.caller, func(list *mcp.ChangingList) {
				if slices.Contains(open, list) {
					l.note(list)
				}
			}))
		}
	}
	l.mu.Lock()
	if !l.ended {
		l.stops, stops = stops, l.stops
	}
	l.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}

// alter changes l under its lock, and wakes its reader. It never blocks.
func (l *listener) alter(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *listener) note(list *mcp.ChangingList) { l.alter(func() { l.changed[list] = true }) }

// update takes up the caller's access after a recheck. The stream's own goroutine then finds
// out which lists differ, so that no revocation on another stream waits for that.
func (l *listener) update(now *access) {
	l.alter(func() {
		if now.snapshot.Generation >= l.latest.snapshot.Generation {
			l.latest = *now
		}
	})
}

// Next implements mcp.Stream.
func (l *listener) Next() (mcp.Event, error) {
	for len(l.queue) == 0 {
		select {
		case <-l.wake:
		case <-l.closed:
			return mcp.Event{}, io.EOF
		case <-l.ctx.Done():
			return mcp.Event{}, l.ctx.Err()
		}
		if err := l.catchUp(); err != nil {
			return mcp.Event{}, err
		}
		l.queueChanges()
	}
	m := l.queue[0]
	l.queue = l.queue[1:]
	return mcp.Event{Message: m}, nil
}

// catchUp notes the lists that differ under the caller's latest access.
func (l *listener) catchUp() error {
	l.mu.Lock()
	before, now, recount := l.shown, l.latest, l.recount
	l.recount = false
	l.mu.Unlock()
	if recount || now.snapshot != before.snapshot {
		defer l.countConnections()
	}
	if now.snapshot == before.snapshot && bytes.Equal(now.identity.Claims, before.identity.Claims) && slices.Equal(now.caller.Roles, before.caller.Roles) {
		return nil
	}
	l.shown = now
	l.watchServers()
	for _, list := range l.wanted {
		if differs, err := l.exchange.listDiffers(l.ctx, list, &before, &now); err != nil {
			return err
		} else if differs {
			l.note(list)
		}
	}
	return nil
}

func (l *listener) queueChanges() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.paused || l.ended {
		return
	}
	for _, list := range l.wanted {
		if l.changed[list] {
			l.enqueue(list.Notification, nil)
		}
	}
	clear(l.changed)
	if l.paused = len(l.queue) > 0; l.paused {
		l.stopPause = l.exchange.engine.Clock.AfterFunc(changePause, func() { l.alter(func() { l.paused = false }) })
	}
}

// Close implements mcp.Stream.
func (l *listener) Close() {
	l.mu.Lock()
	ended, stops, stopPause := l.ended, l.stops, l.stopPause
	l.ended, l.stops = true, nil
	if l.stopRecount != nil {
		l.stopRecount()
	}
	l.mu.Unlock()
	if ended {
		return
	}
	close(l.closed)
	l.exchange.engine.listeners.remove(l)
	if stopPause != nil {
		stopPause()
	}
	for _, stop := range stops {
		stop()
	}
}

// listeners is the open listeners, by caller.
type listeners struct {
	mu       sync.Mutex
	byCaller map[string][]*listener
}

func listenerKey(c *policy.Caller) string { return seal.Digest(c.Issuer, c.Subject, c.Tenant) }

func (all *listeners) add(l *listener) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byCaller == nil {
		all.byCaller = map[string][]*listener{}
	}
	key := listenerKey(l.exchange.access.caller)
	all.byCaller[key] = append(all.byCaller[key], l)
}

func (all *listeners) remove(l *listener) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := listenerKey(l.exchange.access.caller)
	all.byCaller[key] = slices.DeleteFunc(all.byCaller[key], func(other *listener) bool { return other == l })
	if len(all.byCaller[key]) == 0 {
		delete(all.byCaller, key)
	}
}

// tell has c's clients on combined routes list again.
func (all *listeners) tell(c *policy.Caller, list *mcp.ChangingList) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, l := range all.byCaller[listenerKey(c)] {
		if l.exchange.access.route.Combined != nil {
			l.note(list)
		}
	}
}
