package attached

import (
	"context"
	"log/slog"
	"strings"

	"mcp-gateway/internal/rawjson"
)

// This file keeps a credential out of what a server says. Some repeat a key that they refuse.

// Hidden stands in for a credential.
const Hidden = "[credential]"

// minFragment is the shortest part of a credential that is recognised as one.
const minFragment = 12

// Spellings returns the value of c as it is, and as it stands in a JSON string.
func (c *Credential) Spellings() [2]string {
	quoted := rawjson.Quote(c.Value)
	return [2]string{c.Value, string(quoted[1 : len(quoted)-1])}
}

// Hide returns text without the value of c, which may be nil. It also finds
// parts of the value, since a long text is often cut or split before it is logged.
func (c *Credential) Hide(text string) string {
	if c == nil || c.Value == "" {
		return text
	}
	size, fragments := min(minFragment, len(c.Value)), map[string]bool{}
	for _, value := range c.Spellings() {
		for i := 0; i+size <= len(value); i++ {
			fragments[value[i:i+size]] = true
		}
	}
	var out strings.Builder
	hiddenUntil := -1
	for i := range len(text) {
		if i+size <= len(text) && fragments[text[i:i+size]] {
			if i > hiddenUntil {
				out.WriteString(Hidden)
			}
			hiddenUntil = i + size
		}
		if i >= hiddenUntil {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// HideInError returns err, with [Credential.Hide] applied to its text. err may be nil.
func (c *Credential) HideInError(err error) error {
	if c == nil || err == nil {
		return err
	}
	return hiddenError{err, c.Hide(err.Error())}
}

type hiddenError struct {
	cause error
	text  string
}

func (e hiddenError) Error() string { return e.text }

func (e hiddenError) Unwrap() error { return e.cause }

// HideIn returns a logger that applies [Credential.Hide] to the values of each record.
func (c *Credential) HideIn(logger *slog.Logger) *slog.Logger {
	if c == nil {
		return logger
	}
	return slog.New(hidingHandler{logger.Handler(), c})
}

type hidingHandler struct {
	slog.Handler
	credential *Credential
}

func (h hidingHandler) Handle(ctx context.Context, r slog.Record) error {
	hidden := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for attr := range r.Attrs {
		text := attr.Value.String()
		if without := h.credential.Hide(text); without != text {
			attr.Value = slog.StringValue(without)
		}
		hidden.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, hidden)
}

func (h hidingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hidingHandler{h.Handler.WithAttrs(attrs), h.credential}
}

func (h hidingHandler) WithGroup(name string) slog.Handler {
	return hidingHandler{h.Handler.WithGroup(name), h.credential}
}
