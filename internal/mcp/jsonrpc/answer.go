package jsonrpc

import (
	"bytes"
	"errors"

	"mcp-gateway/internal/rawjson"
)

// This file reads what servers send. It asks less of them than Parse asks of
// callers, because clients accept a server's small mistakes too.

// ParseAnswer reads a server's message so that it can be edited. It forgives a
// byte order mark and text that is not Unicode, as the official clients do. The
// message that it returns has passed rawjson.Check, so no parser reads it differently.
func ParseAnswer(data []byte) (Message, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	err := rawjson.Check(data)
	if errors.Is(err, rawjson.ErrSyntax) {
		if mended := rawjson.Mend(data); mended != nil {
			data, err = mended, rawjson.Check(mended)
		}
	}
	if err != nil {
		return Message{}, err
	}
	return Split(data)
}

// Split finds the members of a server's message. It does not validate data,
// which the caller must do with rawjson.Check before anything is edited. A
// member that is null counts as absent, except for the result of a response that has no error.
func Split(data []byte) (Message, error) {
	var fields [6][]byte
	if err := rawjson.Fields(data, envelopeKeys, fields[:]); err != nil {
		return Message{}, err
	}
	m := Message{Raw: data, ID: fields[1], Params: fields[3], Result: fields[4], Error: fields[5]}
	m.Method, _ = rawjson.Text(fields[2])
	if rawjson.Unset(m.ID) {
		m.ID = nil
	}
	if rawjson.Unset(m.Error) {
		m.Error = nil
	}
	if rawjson.Unset(m.Result) && (m.Error != nil || m.Method != "") {
		m.Result = nil
	}
	if m.Method == "" && !m.IsResponse() {
		return Message{}, errors.New("the answer is not a JSON-RPC message")
	}
	return m, nil
}

// IsResponse reports whether m has a result or an error.
func (m *Message) IsResponse() bool { return m.Result != nil || m.Error != nil }

// ResponseID returns the id of the response that head is the start of. It
// returns nil if head is no response, or does not reach past the id.
func ResponseID(head []byte) []byte {
	if rawjson.Unset(rawjson.At(head, "result")) && rawjson.Unset(rawjson.At(head, "error")) {
		return nil
	}
	return wholeMember(head, "id")
}

// wholeMember returns the value of key in the start of an object. It returns nil
// for null, and for a value that runs to the very end of head, which may have been cut.
func wholeMember(head []byte, key string) []byte {
	value := rawjson.At(head, key)
	if rawjson.Unset(value) || &value[len(value)-1] == &head[len(head)-1] {
		return nil
	}
	return value
}

// SameID reports whether a server that sent got meant the id want. It compares
// values and not spellings, and takes "7" for 7 as the official clients do.
func SameID(got, want []byte) bool {
	if rawjson.KindOf(got) == rawjson.String && rawjson.KindOf(want) == rawjson.Number {
		text, _ := rawjson.Text(got)
		return text == string(want)
	}
	// Numbers are compared only when valid, since got has not been checked.
	return rawjson.Same(got, want) || (rawjson.Check(got) == nil && rawjson.Equal(got, want))
}
