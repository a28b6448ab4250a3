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

// Start returns a context with the request's span, or else with the client's trace, if it sent one.
func (t *Traces) Start(r *http.Request) context.Context {
	ctx := r.Context()
	if r.Header["Traceparent"] != nil {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	if t.provider != nil {
		ctx, _ = t.tracer.Start(ctx, "request", trace.WithSpanKind(trace.SpanKindServer))
	}
	return ctx
}

// Carry gives add the headers that continue the trace of ctx. They are written
// anew from what was parsed, so nothing else can travel in them.
func Carry(ctx context.Context, add func(name, value string)) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return
	}
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	for name, value := range headers {
		add(http.CanonicalHeaderKey(name), value)
	}
}

// End ends the span that Start made.
func (t *Traces) End(ctx context.Context, l Labels, requestID, tenant string) {
	if t.provider == nil {
		return
	}
	span := trace.SpanFromContext(ctx)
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
