//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// A stage is one round of one trial: a new proxy before a new upstream.
type stage struct {
	*bench
	trial
	settings         settings
	upstream, server *process
	profile          profile
}

// setUp returns a stage to tear down even if it fails.
func (b *bench) setUp(ctx context.Context, t trial, round int) (*stage, error) {
	s := &stage{bench: b, trial: t}
	listener, err := listenOnLoopback()
	if err != nil {
		return s, err
	}
	defer func() { _ = listener.Close() }()
	dir, err := os.MkdirTemp("", "mcp-gateway-bench-")
	if err != nil {
		return s, err
	}
	if s.settings, err = newSettings(t.workload, dir, listener.Addr().String(), b.streams); err != nil {
		return s, err
	}
	if err := errors.Join(b.issuer.publish(dir), s.startUpstream(listener)); err != nil {
		return s, err
	}
	config, err := t.proxy.writeConfig(s.settings)
	if err != nil {
		return s, err
	}
	cmd := exec.Command(b.programs[t.proxy.name], slices.Concat(t.proxy.args, []string{config})...)
	if t.proxy.name == ours && b.profiles != "" {
		s.profile = profile(filepath.Join(b.profiles, fmt.Sprintf("%s.%d", t.name, round)))
		cmd = exec.Command(b.self, profiledRole, config, string(s.profile))
	}
	if s.server, err = b.cores.start(cmd, b.cores.proxy, filepath.Join(dir, "proxy.log")); err != nil {
		return s, err
	}
	return s, s.server.await(ctx, "it listens", func() bool {
		conn, err := net.Dial("tcp", s.settings.Listen)
		return err == nil && conn.Close() == nil
	})
}

func (s *stage) startUpstream(listener *net.TCPListener) error {
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	cmd := exec.Command(s.self, upstreamRole, s.name, s.proxy.name)
	cmd.ExtraFiles = []*os.File{file}
	s.upstream, err = s.cores.start(cmd, s.cores.load, filepath.Join(s.settings.Dir, "upstream.log"))
	return err
}

func (s *stage) tearDown() {
	for _, p := range []*process{s.server, s.upstream} {
		if p != nil {
			p.stop()
		}
	}
	_ = os.RemoveAll(s.settings.Dir)
}

func (s *stage) measureCalls(ctx context.Context) (result sample, err error) {
	l, err := newLoad(s.settings.Listen, 3*s.duration, s.answer(true))
	if err != nil {
		return result, err
	}
	defer l.close()
	requests := s.requests(s.settings.Listen, s.issuer.tokens[:max(s.tokens, 1)])
	most := unlimited
	if l.requests = requests; s.once {
		l.requests, most = s.requests(s.settings.Listen, []string{s.issuer.spare}), len(requests)
	}
	// Each request once, so that every token is known; then for a while.
	if _, err := l.saturate(ctx, patience, len(l.requests)); err != nil {
		return result, err
	}
	if _, err := l.saturate(ctx, s.warmUp(), unlimited); err != nil {
		return result, err
	}

	l.requests = requests
	if err := s.profile.begin(ctx, s.server); err != nil {
		return result, err
	}
	if result, err = s.throughput(ctx, l, most); err != nil {
		return result, err
	}
	if err := s.profile.end(ctx, s.server); err != nil {
		return result, err
	}
	if s.name == mainCase && s.rate > 0 {
		if err := s.measurePaced(ctx, l, &result); err != nil {
			return result, err
		}
	}
	result.answered = int(l.answered.Load())
	result.peak, err = s.server.memory(residentPeak)
	return result, err
}

func (s *stage) throughput(ctx context.Context, l *load, most int) (sample, error) {
	before, err := s.server.cpu()
	if err != nil {
		return sample{}, err
	}
	start := time.Now()
	count, err := l.saturate(ctx, s.duration, most)
	if err != nil {
		return sample{}, err
	} else if count == 0 {
		return sample{}, errors.New("the round was over before a request was sent; raise -seconds")
	}
	elapsed := time.Since(start)
	after, err := s.server.cpu()
	return sample{
		cpu:  microseconds(after-before) / float64(count),
		rate: float64(count) / elapsed.Seconds(),
		busy: float64(after-before) / float64(elapsed),
	}, err
}

// measurePaced adds the figures at the fixed rate, where a proxy sleeps between
// calls and so cannot share a wake-up among them.
func (s *stage) measurePaced(ctx context.Context, l *load, result *sample) error {
	before, err := s.server.cpu()
	if err != nil {
		return err
	}
	answered := l.answered.Load()
	through, err := l.pace(ctx, s.duration, s.rate)
	if err != nil {
		return err
	}
	after, err := s.server.cpu()
	if err != nil {
		return err
	}
	direct, err := s.directLatency(ctx, l.want)
	result.pacedCPU = microseconds(after-before) / float64(l.answered.Load()-answered)
	result.added = latency{p50: through.p50 - direct.p50, p99: through.p99 - direct.p99}
	return err
}

// directLatency is that of calling the upstream with no proxy between.
func (s *stage) directLatency(ctx context.Context, want []byte) (latency, error) {
	straight, err := newLoad(s.settings.Upstream, s.duration, want)
	if err != nil {
		return latency{}, err
	}
	defer straight.close()
	straight.requests = [][]byte{s.directCall(s.settings.Upstream, s.issuer.tokens[0])}
	if _, err := straight.saturate(ctx, patience, 10*connections); err != nil {
		return latency{}, err
	}
	return straight.pace(ctx, s.duration, s.rate)
}
