// Package telemetry reports what the gateway does, to Prometheus and by OpenTelemetry.
package telemetry

import (
	"maps"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/limit"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Labels describe a request. Each value must come from the policy file or from
// a fixed set, never from a caller, who could otherwise make series without end.
type Labels struct {
	Route, Tenant, Method, Tool, Decision, Reason, Upstream string
	Status                                                  int
}

// A State is what the gauges show.
type State struct {
	Calls, Streams, Processes, HeldSessions int
	Connections, MaxConnections             int
	Budget                                  limit.Load
	Replicas                                []Replica
	Drift                                   []Drift
	PolicyHash                              string
	PolicyLoaded                            time.Time
	ReloadFailed, AuditFailing, StoreDown   bool
	AuditDropped                            uint64
}

// A Replica is one address of an upstream.
type Replica struct {
	Upstream, Address string
	Up                bool
}

// A Drift is how a locked upstream differed from the lock when they were last compared.
type Drift struct {
	Upstream string
	// Compared is zero if they have not been.
	Compared time.Time
	// Differences counts the facts that differ, and Refused the tools that cannot be called because of them.
	Differences, Refused int
	// Examples words the first differences.
	Examples []string
}

// Metrics counts requests. A request costs one map lookup: the series are put
// into Prometheus's form only when they are scraped.
type Metrics struct {
	state     func() State
	registry  *prometheus.Registry
	durations *prometheus.HistogramVec
	shed      *prometheus.CounterVec

	mu     sync.RWMutex
	series map[Labels]*series
}

type series struct {
	count    atomic.Uint64
	duration prometheus.Observer // nil if nothing was forwarded
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("mcp_gateway_"+name, help, labels, nil)
}

var (
	requests        = describe("requests_total", "Requests to routes.", "route", "tenant", "method", "tool", "decision", "reason", "upstream", "status")
	calls           = describe("calls_in_flight", "Calls that are being answered.")
	streams         = describe("streams_open", "Streams that wait for news from an upstream.")
	processes       = describe("processes", "Running processes of stdio upstreams.")
	heldSessions    = describe("held_sessions", "Sessions that the gateway holds with HTTP upstreams.")
	connections     = describe("connections_open", "Open connections of clients.")
	maxConnections  = describe("connections_limit", "limits.connections, as it is fitted to the limit on open files.")
	memoryHeld      = describe("memory_held_bytes", "What all calls hold of limits.memory.")
	memoryLimit     = describe("memory_limit_bytes", "limits.memory, or its default on this machine.")
	answersWaiting  = describe("answers_waiting", "Answers that wait for room in limits.memory.")
	workWaiting     = describe("heavy_work_waiting", "Large messages that wait for their tenant's turn on the CPU.")
	replicaUp       = describe("upstream_up", "Whether the last call reached this replica, or none was made yet.", "upstream", "replica")
	lockDifferences = describe("lock_differences", "Facts in which an upstream differed from the lock at the last comparison.", "upstream")
	lockRefused     = describe("lock_refused_tools", "Tools that were found to have changed too much to be called.", "upstream")
	policyInfo      = describe("policy_info", "The policy that is served.", "hash")
	policyLoaded    = describe("policy_loaded_timestamp_seconds", "When the policy that is served was loaded.")
	reloadFailed    = describe("policy_reload_failed", "Whether the policy file as it now stands was refused.")
	auditFailing    = describe("audit_failing", "Whether audit lines cannot be written.")
	auditDropped    = describe("audit_dropped_total", "Audit lines that were lost.")
	storeDown       = describe("rates_local", "Whether rates are counted by this replica alone because the store is down.")
)

// NewMetrics calls state at each scrape.
func NewMetrics(state func() State) *Metrics {
	m := &Metrics{state: state, registry: prometheus.NewRegistry(), series: map[Labels]*series{}}
	m.durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcp_gateway_request_duration_seconds", Help: "Time to answer a request that was forwarded; for a stream that stays open, to begin it.",
		Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 300},
	}, []string{"route", "upstream"})
	m.shed = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mcp_gateway_connections_shed_total", Help: "Connections that were closed to keep within a limit, by their kind.",
	}, []string{"kind"})
	m.registry.MustRegister(m, m.durations, m.shed, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// CountShed counts a connection that was closed to keep within a limit. kind must come from a fixed set.
func (m *Metrics) CountShed(kind string) { m.shed.WithLabelValues(kind).Inc() }

// Observe counts a request.
func (m *Metrics) Observe(labels Labels, duration time.Duration) {
	m.mu.RLock()
	s := m.series[labels]
	m.mu.RUnlock()
	if s == nil {
		s = m.add(labels)
	}
	s.count.Add(1)
	if s.duration != nil {
		s.duration.Observe(duration.Seconds())
	}
}

func (m *Metrics) add(labels Labels) *series {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.series[labels] == nil {
		s := &series{}
		if labels.Upstream != "" {
			s.duration = m.durations.WithLabelValues(labels.Route, labels.Upstream)
		}
		m.series[labels] = s
	}
	return m.series[labels]
}

// Describe implements prometheus.Collector. With nothing described, the registry checks at each scrape.
func (m *Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.RLock()
	all := maps.Clone(m.series)
	m.mu.RUnlock()
	for l, s := range all {
		out <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, float64(s.count.Load()),
			l.Route, l.Tenant, l.Method, l.Tool, l.Decision, l.Reason, l.Upstream, strconv.Itoa(l.Status))
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := map[bool]float64{true: 1}
	s := m.state()
	gauge(calls, float64(s.Calls))
	gauge(streams, float64(s.Streams))
	gauge(processes, float64(s.Processes))
	gauge(heldSessions, float64(s.HeldSessions))
	gauge(connections, float64(s.Connections))
	gauge(maxConnections, float64(s.MaxConnections))
	gauge(memoryHeld, float64(s.Budget.Held))
	gauge(memoryLimit, float64(s.Budget.Size))
	gauge(answersWaiting, float64(s.Budget.AnswersWaiting))
	gauge(workWaiting, float64(s.Budget.WorkWaiting))
	for _, r := range s.Replicas {
		gauge(replicaUp, flag[r.Up], r.Upstream, r.Address)
	}
	for _, d := range s.Drift {
		gauge(lockDifferences, float64(d.Differences), d.Upstream)
		gauge(lockRefused, float64(d.Refused), d.Upstream)
	}
	gauge(policyInfo, 1, s.PolicyHash)
	gauge(policyLoaded, float64(s.PolicyLoaded.Unix()))
	gauge(reloadFailed, flag[s.ReloadFailed])
	gauge(auditFailing, flag[s.AuditFailing])
	gauge(storeDown, flag[s.StoreDown])
	out <- prometheus.MustNewConstMetric(auditDropped, prometheus.CounterValue, float64(s.AuditDropped))
}
