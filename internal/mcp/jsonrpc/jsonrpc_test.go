package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/iotest"

	sdk "github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"mcp-gateway/internal/rawjson"
)

const v2 = `{"jsonrpc":"2.0",`

var messages = []struct {
	text string
	code int // zero if it is read
	id   string
}{
	{v2 + `"id":9007199254740993,"method":"tools/call","params":{"name":"t"}}`, 0, "9007199254740993"},
	{" " + v2 + `"id":"1","m\u0065thod":"ping","params":null,"x":1}` + "\n", 0, `"1"`},
	{v2 + `"method":"tools/call"}`, 0, ""},
	{v2 + `"id":0,"result":{}}`, 0, "0"},
	{v2 + `"id":null,"error":{"code":1,"message":"m"}}`, 0, ""},
	{``, CodeParse, ""},
	{v2 + `"id":1,"method":"ping"}{}`, CodeParse, ""},
	{v2 + "\"id\":1,\"method\":\"\xff\"}", CodeParse, ""},
	{` [` + v2 + `"id":1,"method":"ping"}]`, CodeInvalidRequest, ""},
	{`"ping"`, CodeInvalidRequest, ""},
	{`{"id":1,"method":"ping"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"ping","method":"tools/call"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"result":{},"Method":"tools/call"}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"ping","paramſ":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"id":2,"method":"ping"}`, CodeInvalidRequest, ""},
	{v2 + `"id":1.0,"method":"ping"}`, CodeInvalidRequest, ""},
	{v2 + `"id":null,"method":"ping"}`, CodeInvalidRequest, ""},
	{v2 + `"id":"` + strings.Repeat("x", MaxIDLength) + `","method":"ping"}`, CodeInvalidRequest, ""},
	{v2 + `"id":1,"method":["tools/call"]}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"ping","params":[]}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"method":"ping","result":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"id":1,"result":{},"error":{}}`, CodeInvalidRequest, "1"},
	{v2 + `"result":{}}`, CodeInvalidRequest, ""},
	{v2 + `"id":1,"method":"ping","x":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + "}", CodeInvalidRequest, "1"},
}

func TestParseRefusesWhatServersCouldReadDifferently(t *testing.T) {
	for _, c := range messages {
		m, problem := Parse([]byte(c.text))
		if (problem == nil) != (c.code == 0) || (problem != nil && problem.Code != c.code) || string(m.ID) != c.id {
			t.Errorf("%s: id %s, %v; want id %s, code %d", c.text, m.ID, problem, c.id, c.code)
		}
	}
}

func FuzzOtherParsersReadAMessageAsWeDo(f *testing.F) {
	for _, c := range messages {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, problem := Parse(data)
		if problem != nil {
			if refusal := Failure(m.ID, problem.Code, problem.Message, nil).Raw; !json.Valid(refusal) {
				t.Fatalf("the refusal is not JSON: %s", refusal)
			}
			return
		}
		var std struct {
			Method     string
			ID, Params json.RawMessage
		}
		if err := json.Unmarshal(data, &std); err != nil || std.Method != m.Method || !bytes.Equal(std.Params, m.Params) || (m.ID != nil && !bytes.Equal(std.ID, m.ID)) {
			t.Fatalf("encoding/json reads %s, %v", std, err)
		}
		var call struct{ Name json.RawMessage }
		if name, err := rawjson.Get(m.Params, "name"); err == nil && json.Unmarshal(m.Params, &call) == nil && !bytes.Equal(name, call.Name) {
			t.Fatalf("encoding/json reads the name %s, and we %s", call.Name, name)
		}
		theirs, err := sdk.DecodeMessage(data)
		if err != nil {
			return // a message that a server refuses does no harm
		}
		request, ok := theirs.(*sdk.Request)
		if ok != (m.Method != "") || (ok && (request.Method != m.Method || request.IsCall() != m.IsRequest() ||
			(!bytes.Equal(request.Params, m.Params) && !rawjson.Unset(m.Params)))) {
			t.Fatalf("the SDK reads %+v", theirs)
		}
	})
}

func TestWrittenMessages(t *testing.T) {
	for want, got := range map[string][]byte{
		v2 + `"id":"a","method":"m","params":{}}`:                     Request([]byte(`"a"`), "m", []byte("{}")).Raw,
		v2 + `"id":0,"result":{}}`:                                    Result([]byte("0"), []byte("{}")).Raw,
		v2 + `"id":null,"error":{"code":-1,"message":"\"","data":1}}`: Failure(nil, -1, `"`, []byte("1")).Raw,
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReadAllStopsAtTheLimitWhateverWasAnnounced(t *testing.T) {
	const limit = 100_000
	for _, announced := range []int64{-1, 0, 7, limit} {
		if data, err := ReadAll(iotest.HalfReader(bytes.NewReader(make([]byte, limit))), announced, limit, nil); err != nil || len(data) != limit {
			t.Errorf("announced %d: %d bytes, %v", announced, len(data), err)
		}
		if _, err := ReadAll(bytes.NewReader(make([]byte, limit+1)), announced, limit, nil); !errors.Is(err, ErrTooLarge) {
			t.Errorf("announced %d: %v", announced, err)
		}
	}
}
