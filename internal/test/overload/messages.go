//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
)

// fullBody is the size of a large body's payload. The rest of the message fits within the default limit of 4 MiB.
const fullBody = 4*mib - kib

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"overload","version":"1"}}`

func message(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + `}}`
}

func toolCall(arguments string) string {
	return message("tools/call", `"name":"work","arguments":`+arguments)
}

// list returns a JSON list of count items. item makes each from its index.
func list(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// filledList returns a JSON list of about size bytes that repeats item.
func filledList(size int, item string) string {
	return "[" + strings.Repeat(item+",", size/(len(item)+1)-1) + item + "]"
}

func legacyHeader(token string) http.Header {
	return http.Header{
		"Authorization": {"Bearer " + token}, "Mcp-Protocol-Version": {"2025-11-25"},
		"Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"},
	}
}

func modernHeader(token, method string) http.Header {
	header := legacyHeader(token)
	header.Set("Mcp-Protocol-Version", "2026-07-28")
	header.Set("Mcp-Method", method)
	if method == "tools/call" {
		header.Set("Mcp-Name", "work")
	}
	return header
}

// A request is the bytes that a loud client writes. Many requests share one body.
type request struct{ head, body []byte }

// post returns a whole request to the load's route.
func (r *runner) post(header http.Header, body []byte) request {
	var head bytes.Buffer
	fmt.Fprintf(&head, "POST /%s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n", r.name, r.plan.Gateway, len(body))
	_ = header.Write(&head) // a Buffer does not fail
	head.WriteString("\r\n")
	return request{head.Bytes(), body}
}
