package sample_test

import (
	"strings"
	"testing"

	"mcp-gateway/internal/cli/demo/sample"
)

func TestDiagnosticsToolsReportOnTheQueues(t *testing.T) {
	run(t, dial(t, sample.NewDiagnostics(sample.DiagnosticsOptions{WritingTool: true})),
		step{"pgbus_health", `{}`, `"waiting":3`},
		step{"pgbus_queues", `{}`, `"mailers"`},
		step{"pgbus_queue_detail", `{"name":"billing"}`, `"depth":2`},
		step{"pgbus_processes", `{}`, `"worker"`},
		step{"pgbus_locks", `{}`, `"InvoiceJob:101"`},
		step{"pgbus_recurring", `{}`, `"nightly_invoices"`},
		step{"pgbus_throughput", `{"minutes":5}`, `"minutes":5`},
		step{"pgbus_stats", `{}`, `"failed":1`},
		step{"pgbus_jobs", `{"queue":"billing","page":2,"per_page":1}`, `[{"msg_id":102`},
		step{"pgbus_job_detail", `{"queue":"mailers","msg_id":101}`, "error: no job 101"},
		step{"pgbus_dlq_detail", `{"msg_id":87}`, "ChargeCardJob"},
		step{"pgbus_dlq_purge", `{}`, `"purged":1`},
		step{"pgbus_dlq", `{}`, `{"messages":[]}`},
	)
}

func TestPayloadsNeedBothTheServerSwitchAndTheArgument(t *testing.T) {
	run(t, dial(t, sample.NewDiagnostics(sample.DiagnosticsOptions{})),
		step{"pgbus_dlq", `{"include_payloads":true}`, `"message":"[withheld`})
	run(t, dial(t, sample.NewDiagnostics(sample.DiagnosticsOptions{AllowPayloads: true})),
		step{"pgbus_dlq", `{}`, `"message":"[withheld`},
		step{"pgbus_dlq", `{"include_payloads":true}`, "ending 4242"})
}

func TestDiagnosticsFailsAtAnUndeclaredArgument(t *testing.T) {
	url := serve(t, sample.NewDiagnostics(sample.DiagnosticsOptions{}))
	if got := post(t, url, toolCall("pgbus_health", `{"include_payloads":false}`)); !strings.Contains(got.body, `"code":-32603`) {
		t.Errorf("got %s", got.body)
	}
}

func TestDiagnosticsWantsItsExactBearerToken(t *testing.T) {
	url := serve(t, sample.NewDiagnostics(sample.DiagnosticsOptions{Token: "shared"}))
	for header, want := range map[string]int{"Bearer shared": 200, "bearer shared": 401, "Bearer other": 401, "": 401} {
		if got := post(t, url, ping, "Authorization", header).StatusCode; got != want {
			t.Errorf("%q: got %d, want %d", header, got, want)
		}
	}
}
