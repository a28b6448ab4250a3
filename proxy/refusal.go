package proxy

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// Reason codes beside those of authn and policy.
const (
	reasonPreflight       = "preflight"
	reasonOrigin          = "origin_not_allowed"
	reasonTokenMissing    = "token_missing"
	reasonTokenInvalid    = "token_invalid"
	reasonTokenExpired    = "token_expired"
	reasonUnavailable     = "unavailable"
	reasonVerb            = "http_method_not_allowed"
	reasonMediaType       = "unsupported_media_type"
	reasonTooLarge        = "too_large"
	reasonBodyUnread      = "body_unread"
	reasonHeaderMismatch  = "header_mismatch"
	reasonUnknownSession  = "unknown_session"
	reasonUnknownTask     = "unknown_task"
	reasonUpstreamFailed  = "upstream_failed"
	reasonUpstreamTimeout = "upstream_timeout"
	reasonUpstreamInvalid = "upstream_invalid"
	reasonUpstreamBusy    = "upstream_busy"
	reasonShuttingDown    = "shutting_down"
	reasonClientGone      = "client_gone"
	reasonAccessEnded     = "access_ended"
)

// statusClientGone is only ever audited. The number is nginx's.
const statusClientGone = 499

// A refusal is an answer of the gateway's own. The client gets the message,
// and the audit line the reason and the cause.
type refusal struct {
	status  int
	code    int // zero for plain text
	message string
	data    []byte
	reason  string
	cause   string

	challenge  string
	retryAfter time.Duration
	// asToolResult lets the model read the message, which it would not in an error.
	asToolResult bool
	// allowed marks a failure after the call was let through.
	allowed bool
	// reported says that the client has been told, inside a stream.
	reported bool
}

func forbidden(reason, message string) *refusal {
	return &refusal{status: http.StatusForbidden, code: jsonrpc.CodeForbidden, reason: reason, message: message}
}

func badRequest(status int, reason, message string) *refusal {
	return &refusal{status: status, code: jsonrpc.CodeInvalidRequest, reason: reason, message: message, cause: message}
}

func malformed(message string) *refusal {
	return badRequest(http.StatusBadRequest, string(policy.ReasonMalformed), message)
}

func headerMismatch(message string) *refusal {
	err := badRequest(http.StatusBadRequest, reasonHeaderMismatch, message)
	err.code = jsonrpc.CodeHeaderMismatch
	return err
}

// unavailable is never a 401, which would make clients drop their login.
func unavailable(reason string, cause error) *refusal {
	return &refusal{
		status: http.StatusServiceUnavailable, code: jsonrpc.CodeUnavailable, reason: reason, cause: cause.Error(),
		message: "the gateway cannot check your credentials right now; try again shortly", retryAfter: 2 * time.Second,
	}
}

func (c *call) unauthorized(reason, cause string) *refusal {
	problem := "invalid_token"
	if reason == reasonTokenMissing {
		problem = ""
	}
	return &refusal{
		status: http.StatusUnauthorized, code: jsonrpc.CodeUnauthorized, message: "Unauthorized",
		reason: reason, cause: cause, challenge: c.challenge(problem),
	}
}

func (c *call) challenge(problem string) string {
	challenge := `Bearer resource_metadata="` + c.snapshot.URL + resourceMetadataPath + c.route.Path + `"`
	if problem != "" {
		challenge += `, error="` + problem + `"`
	}
	if c.route.Scopes != nil {
		challenge += `, scope="` + strings.Join(c.route.Scopes, " ") + `"`
	}
	return challenge
}

// refusalOf turns a decision into its answer, which is nil if it allows.
func (c *call) refusalOf(d *policy.Decision) *refusal {
	if d.Allowed {
		return nil
	}
	err := &refusal{status: http.StatusOK, code: jsonrpc.CodeInvalidParams, message: d.Message, reason: string(d.Reason), cause: d.Cause}
	switch d.Refusal {
	case policy.RefusedTarget:
		if strings.HasPrefix(c.message.Method, "resources/") {
			err.data = rawjson.Set(nil, "uri", rawjson.Quote(d.Name))
		}
	case policy.RefusedArguments:
		err.asToolResult = c.message.Method == "tools/call" && c.message.ID != nil
	case policy.RefusedMethod:
		if err.code = jsonrpc.CodeMethodNotFound; c.modern {
			err.status = http.StatusNotFound
		}
	case policy.RefusedMessage:
		return malformed(d.Message)
	case policy.RefusedScope:
		err.challenge = c.challenge("insufficient_scope")
		fallthrough
	default:
		err.status, err.code = http.StatusForbidden, jsonrpc.CodeForbidden
	}
	return err
}

// body renders err as the JSON-RPC answer to c.
func (c *call) body(err *refusal) []byte {
	if !err.asToolResult {
		code := err.code
		if code == jsonrpc.CodeUnauthorized && !c.modern {
			code = jsonrpc.CodeUnauthorizedLegacy
		}
		return jsonrpc.Failure(c.message.ID, code, err.message, err.data)
	}
	result := append(rawjson.AppendQuote([]byte(`{"content":[{"type":"text","text":`), err.message), `}],"isError":true}`...)
	if c.modern {
		result = rawjson.Set(result, "resultType", []byte(`"complete"`))
	}
	return jsonrpc.Result(c.message.ID, result)
}

func (x *exchange) refuse(err *refusal) {
	x.peek()
	h := x.w.Header()
	if err.challenge != "" {
		h.Set("WWW-Authenticate", err.challenge)
	}
	if err.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int((err.retryAfter+time.Second-1)/time.Second)))
	}
	if err.code == 0 {
		x.send(err.status, typeText, []byte(err.message+"\n"))
	} else {
		x.send(err.status, typeJSON, x.body(err))
	}
}
