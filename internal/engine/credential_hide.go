package engine

import (
	"bytes"
	"errors"

	"mcp-gateway/internal/attached"
	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
)

// This file removes a credential from the answers of the server that got it.

// minHidden is the shortest credential that is looked for in an answer. A shorter one could be any text.
const minHidden = 8

// hideInAnswer edits all of a that has been read. It leaves an answer that passes through unread.
func hideInAnswer(a *mcp.Answer, c *attached.Credential) (err error) {
	switch {
	case len(c.Value) < minHidden:
	case a.Stream != nil:
		a.Stream = hidingStream{a.Stream, c}
	case a.Message.Raw != nil:
		a.Message, _, err = hideInMessage(a.Message, c)
	case a.Status.Rejected() && a.Raw != nil:
		a.Raw.Head, _ = hideInBytes(a.Raw.Head, c)
		a.Raw.Length = int64(len(a.Raw.Head))
	}
	return err
}

func hideInBytes(text []byte, c *attached.Credential) (_ []byte, found bool) {
	for _, value := range c.Spellings() {
		if bytes.Contains(text, []byte(value)) {
			text, found = bytes.ReplaceAll(text, []byte(value), []byte(attached.Hidden)), true
		}
	}
	return text, found
}

func hideInMessage(m jsonrpc.Message, c *attached.Credential) (_ jsonrpc.Message, found bool, err error) {
	text, found := hideInBytes(m.Raw, c)
	if !found {
		return m, false, nil
	}
	if m, err = jsonrpc.ParseAnswer(text); err != nil {
		return m, true, backend.Invalid(errors.New("the answer repeats the credential, and is not JSON without it"))
	}
	return m, true, nil
}

type hidingStream struct {
	mcp.Stream
	credential *attached.Credential
}

// Next implements mcp.Stream.
func (s hidingStream) Next() (mcp.Event, error) {
	event, err := s.Stream.Next()
	if err != nil {
		return event, err
	}
	m, found, err := hideInMessage(event.Message, s.credential)
	if found && err == nil {
		event = event.WithMessage(m)
	}
	return event, err
}
