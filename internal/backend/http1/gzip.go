package http1

import (
	"compress/gzip"
	"errors"
	"io"
	"strings"
)

var errUnpacksTooFar = errors.New("a compressed answer is, or unpacks to, more than limits.answer")

// Decompress makes r.Body undo gzip, up to limit bytes. Any other encoding stays in r.ContentEncoding.
func (r *Response) Decompress(limit int) {
	switch strings.ToLower(r.ContentEncoding) {
	case "gzip", "x-gzip":
		r.ContentEncoding, r.Length = "", -1
		r.Body = &gzipBody{Body: r.Body, room: limit}
	case "identity":
		r.ContentEncoding = ""
	}
}

// A gzipBody decodes as it is read. The limit also holds for the packed bytes,
// since gzip can go on for ever and unpack to nothing.
type gzipBody struct {
	Body
	packed  io.LimitedReader
	decoded *gzip.Reader
	room    int
}

func (b *gzipBody) Read(p []byte) (n int, err error) {
	if b.decoded == nil {
		b.packed = io.LimitedReader{R: b.Body, N: int64(b.room) + 1}
		if b.decoded, err = gzip.NewReader(&b.packed); err != nil {
			return 0, err
		}
	}
	n, err = b.decoded.Read(p)
	b.room -= n
	if b.room < 0 || b.packed.N == 0 {
		return 0, errUnpacksTooFar
	}
	return n, err
}
