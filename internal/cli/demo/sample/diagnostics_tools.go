package sample

import (
	"cmp"
	"fmt"
	"sync"
)

const (
	purgeTool = "pgbus_dlq_purge"
	withheld  = "[withheld by the server]"
)

// report is a tool's answer, on its way to JSON or YAML.
type report map[string]any

type job struct {
	ID      int    `json:"msg_id"`
	Queue   string `json:"queue"`
	Class   string `json:"job_class"`
	Reads   int    `json:"read_ct"`
	Message string `json:"message"`
	Headers string `json:"headers"`
}

type queues struct {
	mu      sync.Mutex
	names   []string
	waiting []job
	dead    []job
}

func sampleQueues() *queues {
	return &queues{
		names: []string{"billing", "mailers"},
		waiting: []job{
			{101, "billing", "InvoiceJob", 0, `{"tenant":"acme","invoice":"ACME-2041","cents":129900}`, `{"trace":"acme-7f3a"}`},
			{102, "billing", "InvoiceJob", 1, `{"tenant":"globex","invoice":"GLX-88","cents":4500000}`, `{"trace":"globex-19c2"}`},
			{103, "mailers", "WelcomeMailJob", 0, `{"tenant":"acme","to":"buyer@acme.example"}`, `{"trace":"acme-02be"}`},
		},
		dead: []job{
			{87, "billing", "ChargeCardJob", 5, `{"tenant":"globex","card":"ending 4242"}`, `{"trace":"globex-5d10"}`},
		},
	}
}

type (
	noArguments struct{}
	queueName   struct {
		Name string `json:"name"`
	}
	window struct {
		Minutes int `json:"minutes,omitempty"`
	}
	jobPage struct {
		Page            int  `json:"page,omitempty"`
		PerPage         int  `json:"per_page,omitempty"`
		IncludePayloads bool `json:"include_payloads,omitempty"`
	}
	queuePage struct {
		Queue string `json:"queue,omitempty"`
		jobPage
	}
	waitingJob struct {
		Queue           string `json:"queue"`
		ID              int    `json:"msg_id"`
		IncludePayloads bool   `json:"include_payloads,omitempty"`
	}
	deadJob struct {
		Queue           string `json:"queue,omitempty"`
		ID              int    `json:"msg_id"`
		IncludePayloads bool   `json:"include_payloads,omitempty"`
	}
)

func (d *Diagnostics) addTools() {
	q := d.queues
	fixed := func(name, description string, answer report) {
		addDiagnostic(d, name, description, func(noArguments) (any, error) { return answer, nil })
	}
	fixed("pgbus_processes", "List the worker processes.", report{"processes": []report{{"kind": "worker", "hostname": "jobs-1", "healthy": true}}})
	fixed("pgbus_locks", "List the uniqueness locks that are held.", report{"locks": []report{{"key": "InvoiceJob:101", "queue": "billing"}}})
	fixed("pgbus_recurring", "List the recurring tasks.", report{"tasks": []report{{"key": "nightly_invoices", "schedule": "0 2 * * *", "arguments": withheld}}})

	addDiagnostic(d, "pgbus_health", "Say whether jobs are flowing.", func(noArguments) (any, error) {
		return report{"status": "OK", "waiting": len(q.waiting), "dead": len(q.dead)}, nil
	})
	addDiagnostic(d, "pgbus_queues", "List the queues and their depths.", func(noArguments) (any, error) {
		var all []report
		for _, name := range q.names {
			all = append(all, q.describe(name))
		}
		return report{"queues": all}, nil
	})
	addDiagnostic(d, "pgbus_queue_detail", "Describe one queue.", func(in queueName) (any, error) {
		return q.describe(in.Name), nil
	})
	addDiagnostic(d, "pgbus_throughput", "Count the jobs finished lately.", func(in window) (any, error) {
		return report{"minutes": cmp.Or(in.Minutes, 60), "per_minute": 42}, nil
	})
	addDiagnostic(d, "pgbus_stats", "Give recent failures and durations.", func(in window) (any, error) {
		return report{"minutes": cmp.Or(in.Minutes, 60), "failed": len(q.dead), "mean_ms": 180}, nil
	})
	addDiagnostic(d, "pgbus_jobs", "List waiting jobs.", func(in queuePage) (any, error) {
		return report{"jobs": d.page(inQueue(q.waiting, in.Queue), in.jobPage)}, nil
	})
	addDiagnostic(d, "pgbus_dlq", "List jobs that have failed for good.", func(in jobPage) (any, error) {
		return report{"messages": d.page(q.dead, in)}, nil
	})
	addDiagnostic(d, "pgbus_job_detail", "Show one waiting job.", func(in waitingJob) (any, error) {
		return d.detail(inQueue(q.waiting, in.Queue), in.ID, in.IncludePayloads)
	})
	addDiagnostic(d, "pgbus_dlq_detail", "Show one failed job.", func(in deadJob) (any, error) {
		return d.detail(inQueue(q.dead, in.Queue), in.ID, in.IncludePayloads)
	})
	if d.opts.WritingTool {
		addDiagnostic(d, purgeTool, "Discard every failed job.", func(noArguments) (any, error) {
			purged := len(q.dead)
			q.dead = nil
			return report{"purged": purged}, nil
		})
	}
}

func (q *queues) describe(name string) report {
	return report{"name": name, "depth": len(inQueue(q.waiting, name)), "dead": len(inQueue(q.dead, name))}
}

func inQueue(jobs []job, queue string) []job {
	return filter(jobs, func(j job) bool { return queue == "" || j.Queue == queue })
}

func (d *Diagnostics) page(jobs []job, in jobPage) []job {
	size := max(cmp.Or(in.PerPage, 25), 1)
	shown := []job{}
	for i, j := range jobs {
		if i/size+1 == max(in.Page, 1) {
			shown = append(shown, d.show(j, in.IncludePayloads))
		}
	}
	return shown
}

func (d *Diagnostics) detail(jobs []job, id int, payloads bool) (any, error) {
	for _, j := range jobs {
		if j.ID == id {
			return report{"job": d.show(j, payloads)}, nil
		}
	}
	return nil, fmt.Errorf("there is no job %d", id)
}

// show has the weak spot: the switch is server-wide and knows no roles.
func (d *Diagnostics) show(j job, payloads bool) job {
	if !payloads || !d.opts.AllowPayloads {
		j.Message, j.Headers = withheld, withheld
	}
	return j
}
