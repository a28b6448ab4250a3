package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"mcp-gateway/internal/rawjson"
)

// Traces makes a span for each request. Without an exporter it makes none, and
// only carries the client's trace on.
type Traces struct {
	provider *sdk.TracerProvider // nil without an exporter
	tracer   trace.Tracer
}

// NewTraces reads the standard OTEL_* variables. It exports only if they ask for that.
func NewTraces() (*Traces, error) {
	exporter := os.Getenv("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return &Traces{}, nil
	case exporter != "" && exporter != "otlp", protocol != "http/protobuf":
		return &Traces{}, fmt.Errorf("only the exporter otlp with the protocol http/protobuf is supported, not %s with %s", cmp.Or(exporter, "otlp"), protocol)
	}
	ctx := context.Background()
	otlp, err := otlptracehttp.New(ctx)
	if err != nil {
		return &Traces{}, err
	}
	// What is partly wrong in OTEL_RESOURCE_ATTRIBUTES still gives a usable resource.
	service, _ := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "mcp-gateway")), resource.WithFromEnv(), resource.WithTelemetrySDK())
	provider := sdk.NewTracerProvider(sdk.WithBatcher(otlp), sdk.WithResource(service))
	return &Traces{provider, provider.Tracer("mcp-gateway")}, nil
}

// A pendingSpan is the span of a request. It is made only when it is first
// needed, because its parent may be named in the body, which is read late. The
// request's goroutine owns it.
type pendingSpan struct {
	tracer trace.Tracer
	start  time.Time
	// parent is the trace that the message's _meta names, if any.
	parent trace.SpanContext
	span   trace.Span
}

type pendingKey struct{}

// Start returns the context to give to Continue, Carry and End for a request.
func (t *Traces) Start(r *http.Request) context.Context {
	ctx := r.Context()
	if r.Header["Traceparent"] != nil {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	if t.provider != nil {
		ctx = context.WithValue(ctx, pendingKey{}, &pendingSpan{tracer: t.tracer, start: time.Now()})
	}
	return ctx
}

// Continue makes the trace that a message's _meta names the parent of the
// request's span, in place of the one that the headers name.
func Continue(ctx context.Context, meta []byte) {
	if meta == nil {
		return
	}
	pending, tracing := ctx.Value(pendingKey{}).(*pendingSpan)
	if !tracing {
		return
	}
	const longest = 1 << 10 // a longer tracestate is dropped
	fields := propagation.MapCarrier{}
	for _, key := range (propagation.TraceContext{}).Fields() {
		if value := rawjson.At(meta, key); len(value) <= longest {
			fields[key], _ = rawjson.Text(value)
		}
	}
	pending.parent = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), fields))
}

// spanOf returns the request's span. Without an exporter, that is a stand-in for the client's.
func spanOf(ctx context.Context) trace.Span {
	pending, tracing := ctx.Value(pendingKey{}).(*pendingSpan)
	if !tracing {
		return trace.SpanFromContext(ctx)
	}
	if pending.span == nil {
		options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(pending.start)}
		if pending.parent.IsValid() {
			options = append(options, trace.WithLinks(trace.LinkFromContext(ctx)))
			ctx = trace.ContextWithRemoteSpanContext(ctx, pending.parent)
		}
		_, pending.span = pending.tracer.Start(ctx, "request", options...)
	}
	return pending.span
}

// Carry gives add the headers that continue the trace of ctx. They are written
// anew from what was parsed, so nothing else can travel in them.
func Carry(ctx context.Context, add func(name, value string)) {
	span := spanOf(ctx)
	if !span.SpanContext().IsValid() {
		return
	}
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(ctx, span), headers)
	for name, value := range headers {
		add(http.CanonicalHeaderKey(name), value)
	}
}

// End ends the request's span.
func (t *Traces) End(ctx context.Context, l Labels, requestID, tenant string) {
	if t.provider == nil {
		return
	}
	span := spanOf(ctx)
	span.SetName(strings.TrimSpace(cmp.Or(l.Method, "request") + " " + l.Tool))
	span.SetAttributes(
		attribute.String("http.route", l.Route), attribute.Int("http.response.status_code", l.Status),
		attribute.String("mcp.method.name", l.Method), attribute.String("gen_ai.tool.name", l.Tool),
		attribute.String("mcp_gateway.request_id", requestID), attribute.String("mcp_gateway.tenant", tenant),
		attribute.String("mcp_gateway.decision", l.Decision), attribute.String("mcp_gateway.reason", l.Reason),
		attribute.String("mcp_gateway.upstream", l.Upstream),
	)
	if l.Status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, l.Reason)
	}
	span.End()
}

// Close sends the spans that are waiting.
func (t *Traces) Close() error {
	if t.provider == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	return t.provider.Shutdown(ctx)
}
