// Command echoserver is the upstream of the tests under load and faults: a
// stateless MCP server that is cheap to call and can be killed.
//
// A call is answered with its own arguments. The tool "hold" first prints
// "holding ID" and waits for SIGUSR1; the tool "progress" sends an event before
// it waits. A GET is a stream with an event at once and then at each -tick.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

const news = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n"

type server struct {
	tick     time.Duration
	events   int64
	released context.Context
	streams  atomic.Int64
}

func main() {
	var s server
	address := flag.String("listen", "127.0.0.1:0", "the address to listen on")
	flag.DurationVar(&s.tick, "tick", time.Hour, "the time between a stream's events")
	flag.Int64Var(&s.events, "events", 1000, "a stream ends after between this many events and twice as many")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	s.released, _ = signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	fmt.Printf("msg=listening address=%s\n", listener.Addr())
	http.HandleFunc("GET /mcp", s.stream)
	http.HandleFunc("POST /mcp", s.call)
	log.Fatal(http.Serve(listener, nil))
}

func (s *server) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for range s.events + s.streams.Add(1)%s.events {
		send(w, news)
		select {
		case <-time.After(s.tick):
		case <-r.Context().Done():
			return
		}
	}
}

func (s *server) call(w http.ResponseWriter, r *http.Request) {
	var call struct {
		ID     json.RawMessage
		Params struct {
			Name      string
			Arguments json.RawMessage
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[],"structuredContent":%s}}`, call.ID, call.Params.Arguments)
	w.Header().Set("Content-Type", "application/json")
	if call.Params.Name == "progress" {
		w.Header().Set("Content-Type", "text/event-stream")
		send(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":{\"progressToken\":1,\"progress\":1}}\n\n")
		answer = "data: " + answer + "\n\n"
	}
	if call.Params.Name != "echo" {
		fmt.Printf("holding %s\n", call.ID)
		select {
		case <-s.released.Done():
		case <-r.Context().Done():
			return
		}
	}
	fmt.Fprint(w, answer)
}

func send(w http.ResponseWriter, event string) {
	fmt.Fprint(w, event)
	_ = http.NewResponseController(w).Flush() // a client that has gone ends the request's context
}
