package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// The bridge plays a stateless server of either era, in front of a legacy
// session that the gateway holds: over HTTP, or with a process.

// legacyVersions are the revisions that the bridge speaks beside the modern one, newest first.
var legacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

const (
	metaServerInfo = mcp.MetaPrefix + "serverInfo"
	codeCancelled  = -32800
	// codeNoResource is the legacy code for a resource that does not exist.
	codeNoResource = "-32002"
	// codeNoCapability says that a call needs a capability that the client lacks.
	codeNoCapability = "-32021"
)

// A bridged is one client message at the bridge.
type bridged struct {
	*Request
	upstream *Upstream
	caller   *policy.Caller
	message  jsonrpc.Message
	meta     []byte
	modern   bool
	token    []byte // see progressToken
}

func (r *Request) header(name string) (value string, ok bool) {
	i := slices.IndexFunc(r.Header, func(h Header) bool { return strings.EqualFold(h.Name, name) })
	if i < 0 {
		return "", false
	}
	return r.Header[i].Value, true
}

func (u *Upstream) doBridged(ctx context.Context, c *policy.Caller, r *Request) (*Response, error) {
	if r.Method != http.MethodPost {
		return &Response{Status: http.StatusMethodNotAllowed, Allow: http.MethodPost, Body: http.NoBody}, nil
	}
	b := &bridged{Request: r, upstream: u, caller: c}
	var problem *jsonrpc.Error
	if b.message, problem = jsonrpc.Parse(r.Body); problem != nil {
		return b.fail(http.StatusBadRequest, problem.Code, problem.Message, nil), nil
	}
	b.meta = rawjson.At(b.message.Params, "_meta")
	b.token = b.progressToken()
	if !b.message.IsRequest() {
		return b.notice(), nil
	}
	if refusal := b.checkVersion(); refusal != nil {
		return refusal, nil
	}
	switch method := b.message.Method; {
	case method == "ping" && !b.modern:
		return answerWith(http.StatusOK, jsonrpc.Result(b.message.ID, []byte("{}"))), nil
	case method == "initialize" && !b.modern, method == "server/discover" && b.modern:
		return b.introduce(ctx)
	case !crosses(method):
		return b.fail(b.notFoundStatus(), jsonrpc.CodeMethodNotFound, "Method not found", nil), nil
	}
	return b.call(ctx)
}

// crosses leaves out what needs a stream that stays open, or would change a
// session that others share.
func crosses(method string) bool {
	return !strings.HasPrefix(method, "tasks/") && !strings.HasPrefix(method, "notifications/") && !slices.Contains([]string{
		"initialize", "server/discover", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen",
	}, method)
}

// notice takes a message that expects no answer. Only a cancellation has any effect.
func (b *bridged) notice() *Response {
	switch method := b.message.Method; {
	case method == "notifications/cancelled":
		b.upstream.pool.calls.cancel(b.callKey(rawjson.At(b.message.Params, "requestId")))
	case method != "" && !strings.HasPrefix(method, "notifications/"):
		return b.fail(http.StatusBadRequest, jsonrpc.CodeInvalidRequest, "a request needs an id", nil)
	}
	return &Response{Status: http.StatusAccepted, Body: http.NoBody}
}

func supportedVersions() []byte {
	return rawjson.QuoteAll(append([]string{mcp.ModernVersion}, legacyVersions...))
}

// checkVersion settles the era, and does the checks that a server of that era must.
func (b *bridged) checkVersion() *Response {
	inHeader, _ := b.header("Mcp-Protocol-Version")
	inBody, _ := rawjson.Text(rawjson.At(b.meta, mcp.MetaVersion))
	for _, version := range []string{inHeader, inBody} {
		if version != "" && version != mcp.ModernVersion && !slices.Contains(legacyVersions, version) {
			data := rawjson.Set(rawjson.Set(nil, "supported", supportedVersions()), "requested", rawjson.Quote(version))
			return b.fail(http.StatusBadRequest, jsonrpc.CodeUnsupportedVersion, "Unsupported protocol version", data)
		}
	}
	if b.modern = mcp.Modern(inHeader) || mcp.Modern(inBody); !b.modern {
		return nil
	}
	_, hasMethod := b.header("Mcp-Method")
	_, hasName := b.header("Mcp-Name")
	switch {
	case inHeader == "" || !hasMethod || (b.namesTarget() && !hasName):
		return b.fail(http.StatusBadRequest, jsonrpc.CodeHeaderMismatch, "this version needs the headers MCP-Protocol-Version, Mcp-Method and, for a named target, Mcp-Name", nil)
	case inBody == "" || rawjson.KindOf(rawjson.At(b.meta, mcp.MetaCapabilities)) != rawjson.Object:
		return b.fail(http.StatusBadRequest, jsonrpc.CodeInvalidParams, "this version needs "+mcp.MetaVersion+" and "+mcp.MetaCapabilities+" in _meta", nil)
	}
	return nil
}

func (b *bridged) namesTarget() bool {
	return slices.Contains([]string{"tools/call", "prompts/get", "resources/read"}, b.message.Method)
}

func (b *bridged) notFoundStatus() int {
	if b.modern {
		return http.StatusNotFound
	}
	return http.StatusOK
}

func (b *bridged) fail(status, code int, message string, data []byte) *Response {
	return answerWith(status, jsonrpc.Failure(b.message.ID, code, message, data))
}

func answerWith(status int, message []byte) *Response {
	return &Response{Status: status, ContentType: mcp.TypeJSON, Length: int64(len(message)), Body: io.NopCloser(bytes.NewReader(message))}
}

// introduce answers a handshake from what the server told the gateway,
// claiming only the capabilities that cross.
func (b *bridged) introduce(ctx context.Context) (*Response, error) {
	s, err := b.upstream.pool.sessions.acquire(ctx, b.upstream, b.caller)
	if err != nil {
		return nil, err
	}
	defer b.upstream.pool.sessions.release(s)
	capabilities := []byte("{}")
	for _, name := range []string{"tools", "prompts", "resources", "completions"} {
		if rawjson.KindOf(rawjson.At(s.greeting, "capabilities", name)) == rawjson.Object {
			capabilities = rawjson.Set(capabilities, name, []byte("{}"))
		}
	}
	result := rawjson.Set(nil, "capabilities", capabilities)
	if instructions := rawjson.At(s.greeting, "instructions"); instructions != nil {
		result = rawjson.Set(result, "instructions", instructions)
	}
	if b.modern {
		result = b.modernResult(rawjson.Set(result, "supportedVersions", supportedVersions()), s)
	} else {
		version, _ := rawjson.Text(rawjson.At(b.message.Params, "protocolVersion"))
		if !slices.Contains(legacyVersions, version) || version > s.version {
			version = s.version
		}
		result = rawjson.Set(rawjson.Set(result, "protocolVersion", rawjson.Quote(version)), "serverInfo", s.serverInfo())
	}
	return answerWith(http.StatusOK, jsonrpc.Result(b.message.ID, result)), nil
}

// modernResult adds what the modern era asks of every result.
func (b *bridged) modernResult(result []byte, s *session) []byte {
	result = rawjson.Set(result, "resultType", []byte(`"complete"`))
	if method := b.message.Method; strings.HasSuffix(method, "/list") || method == "resources/read" || method == "server/discover" {
		result = rawjson.Set(rawjson.Set(result, "ttlMs", []byte("0")), "cacheScope", []byte(`"private"`))
	}
	return rawjson.SetAt(result, s.serverInfo(), "_meta", metaServerInfo)
}

// reply turns the server's response into the client's.
func (b *bridged) reply(m jsonrpc.Message, s *session, err error) (status int, message []byte, _ error) {
	if errors.Is(err, errCancelled) {
		return http.StatusOK, jsonrpc.Failure(b.message.ID, codeCancelled, "Request cancelled", nil), nil
	} else if err != nil {
		return 0, nil, err
	} else if rawjson.KindOf(m.Result) != rawjson.Object && rawjson.KindOf(m.Error) != rawjson.Object {
		return 0, nil, errors.New("the response's result or error is not an object")
	}
	status, message = http.StatusOK, m.WithID(b.message.ID).Raw
	switch code := string(rawjson.At(m.Error, "code")); {
	case !b.modern:
	case m.Error == nil:
		message = rawjson.Set(message, "result", b.modernResult(m.Result, s))
	case code == codeNoResource:
		message = rawjson.SetAt(message, rawjson.Integer(jsonrpc.CodeInvalidParams), "error", "code")
	case code == codeNoCapability:
		status = http.StatusBadRequest
	case code == string(rawjson.Integer(jsonrpc.CodeMethodNotFound)) && !b.namesTarget():
		// A tool may pass on the refusal of its own request, which says nothing of tools/call.
		status = http.StatusNotFound
	}
	return status, message, nil
}

// outbound is the client's request as the session gets it: under an id that no
// other caller has, which is also its progress token.
func (b *bridged) outbound(id []byte) jsonrpc.Message {
	meta := rawjson.MapMembers(b.meta, func(key, value []byte) []byte {
		if mcp.IsOwnMeta(key) || bytes.HasPrefix(key, []byte(mcp.MetaPrefix)) || rawjson.SameKey(key, "progressToken") {
			return nil
		}
		return value
	})
	if b.token != nil {
		meta = rawjson.Set(meta, "progressToken", id)
	}
	if b.upstream.command != nil && b.upstream.identity.standard {
		meta = rawjson.Set(meta, mcp.OwnMetaPrefix+"identity", identityMeta(b.caller, b.RequestID))
	}
	params := rawjson.MapMembers(b.message.Params, func(key, value []byte) []byte {
		if rawjson.SameKey(key, "task") || rawjson.SameKey(key, "_meta") {
			return nil
		}
		return value
	})
	if rawjson.KindOf(meta) == rawjson.Object && !rawjson.Empty(meta) {
		params = rawjson.Set(params, "_meta", meta)
	}
	if rawjson.Unset(params) {
		params = nil
	}
	return jsonrpc.Request(id, b.message.Method, params)
}

// progressToken is nil if the client wants no progress, or cannot take a stream.
// Each notification repeats it, so it is bounded like an id.
func (b *bridged) progressToken() []byte {
	token := rawjson.At(b.meta, "progressToken")
	if accept, _ := b.header("Accept"); rawjson.Unset(token) || len(token) > jsonrpc.MaxIDLength ||
		!strings.Contains(strings.ToLower(accept), mcp.TypeEvents) {
		return nil
	}
	return token
}

func identityMeta(c *policy.Caller, requestID string) []byte {
	var meta []byte
	for _, field := range []Header{{"issuer", c.Issuer}, {"subject", c.Subject}, {"tenant", c.Tenant}, {"email", c.Email}, {"request_id", requestID}} {
		meta = rawjson.Set(meta, field.Name, rawjson.Quote(field.Value))
	}
	meta = rawjson.Set(rawjson.Set(meta, "roles", rawjson.QuoteAll(c.Roles)), "scopes", rawjson.QuoteAll(c.Scopes))
	return rawjson.Set(meta, "admin", []byte(strconv.FormatBool(c.Admin())))
}
