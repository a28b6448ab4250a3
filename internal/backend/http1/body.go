package http1

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
)

// A body is the Body of a response. It owns the connection until it is closed or released.
type body struct {
	response Response
	conn     *conn
	ctx      context.Context
	// stopWatching keeps the end of ctx from closing the connection. It returns false if that is too late.
	stopWatching func() bool

	// chunks is set if the body is chunked. Otherwise left is how many bytes
	// remain, or -1 for a body that runs until the server closes.
	chunks io.Reader
	left   int64
	// reusable says that the status line and the headers allow another request.
	reusable bool

	ended bool        // the last byte has been read
	done  atomic.Bool // the connection has been given up
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.ended {
		return 0, io.EOF
	}
	if b.done.Load() {
		return 0, b.explain(net.ErrClosed)
	}
	n, err = b.next(p)
	if err == nil {
		return n, nil
	}
	if err == io.EOF { //nolint:errorlint // io.Reader gives io.EOF unwrapped
		b.ended = true
		return n, io.EOF
	}
	_ = b.Close()
	return n, b.explain(err)
}

func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) Release() { b.finish(b.ended && b.reusable) }

// finish acts only the first time, since Close may race with Release.
func (b *body) finish(reuse bool) {
	if b.done.Swap(true) {
		return
	}
	if b.stopWatching() && reuse && b.conn.clean() {
		b.conn.client.idle.put(b.conn)
	} else {
		b.conn.close()
	}
}

// explain names the real cause of a failed read or write.
func (b *body) explain(err error) error {
	switch {
	case b.ctx.Err() != nil:
		return context.Cause(b.ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ErrTimeout
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}
