//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	callInterval  = 10 * time.Millisecond
	callTimeout   = 5 * time.Second
	probeInterval = 100 * time.Millisecond
	probeTimeout  = 2 * time.Second
	// stdioTimeout leaves the gateway time to stop another process first.
	stdioTimeout = 10 * time.Second
)

// quiet is the tenant that behaves well, and must not suffer from the others.
type quiet struct {
	site  *site
	token string
	// kept and opaque each keep one connection. fresh opens one for each request.
	kept, opaque, fresh *http.Client
}

func newQuiet(s *site) *quiet {
	fresh := &http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	return &quiet{site: s, token: s.signer.token("quiet", 0), kept: newClient(callTimeout), opaque: newClient(probeTimeout), fresh: fresh}
}

func (q *quiet) close() {
	q.kept.CloseIdleConnections()
	q.opaque.CloseIdleConnections()
}

func (q *quiet) call(ctx context.Context) error { return q.callWith(ctx, q.kept, "/quiet", q.token) }

func (q *quiet) callStdio(ctx context.Context) error {
	client := newClient(stdioTimeout)
	defer client.CloseIdleConnections()
	return q.callWith(ctx, client, "/quiet-stdio", q.token)
}

func (q *quiet) callWith(ctx context.Context, client *http.Client, path, token string) error {
	answer, err := fetch(ctx, client, http.MethodPost, "http://"+q.site.listen+path, legacyHeader(token), toolCall(`{"query":"status"}`))
	if err == nil && !strings.Contains(answer, doneText) {
		return fmt.Errorf("the answer %.120q", answer)
	}
	return err
}

// probes returns the requests, by name, that the loads ask for beside the timed calls.
func (q *quiet) probes(ctx context.Context, loads []load) map[string]func() error {
	probes := map[string]func() error{}
	for _, l := range loads {
		if l.opaque {
			probes["a new opaque token"] = func() error { return q.callWith(ctx, q.opaque, "/quiet", goodPrefix+rand.Text()) }
		}
		if l.descriptors > 0 {
			probes["a new connection"] = func() error { return q.callWith(ctx, q.fresh, "/quiet", q.token) }
			probes["the admin port"] = func() error { return get(ctx, q.fresh, "http://"+q.site.admin+"/healthz") }
		}
	}
	return probes
}

// observe makes calls and probes until stop is closed. Requests under way then run to their end.
func (q *quiet) observe(ctx context.Context, stop <-chan struct{}, loads []load) *service {
	s := &service{}
	var probing sync.WaitGroup
	for name, probe := range q.probes(ctx, loads) {
		probing.Go(func() { every(probeInterval, stop, func() { s.count(name, probe()) }) })
	}
	every(callInterval, stop, func() {
		start := time.Now()
		err := q.call(ctx)
		s.times = append(s.times, time.Since(start))
		s.count("a call", err)
	})
	probing.Wait()
	slices.Sort(s.times)
	return s
}

func every(interval time.Duration, stop <-chan struct{}, do func()) {
	for tick := time.Tick(interval); ; <-tick {
		do()
		select {
		case <-stop:
			return
		default:
		}
	}
}

// A service records how the quiet tenant was served.
type service struct {
	times []time.Duration // of the calls on the kept connection, sorted

	mu               sync.Mutex // guards the rest while requests are under way
	requests, errors int
	firstError       error
}

func (s *service) count(what string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if err == nil {
		return
	}
	s.errors++
	if s.firstError == nil {
		s.firstError = fmt.Errorf("%s: %w", what, err)
	}
}

// percentile is in milliseconds, by the nearest rank.
func (s *service) percentile(p int) float64 {
	return s.times[(len(s.times)*p+99)/100-1].Seconds() * 1000
}

func newClient(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: &http.Transport{}}
}

func get(ctx context.Context, client *http.Client, url string) error {
	_, err := fetch(ctx, client, http.MethodGet, url, http.Header{}, "")
	return err
}

// fetch returns the body of a 200. Any other status is an error.
func fetch(ctx context.Context, client *http.Client, method, url string, header http.Header, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", response.StatusCode)
	}
	return string(answer), err
}
