package attached

import (
	"context"
	"log/slog"
)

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
