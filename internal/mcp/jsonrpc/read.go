package jsonrpc

import (
	"errors"
	"io"
)

// ErrTooLarge reports a body past its limit.
var ErrTooLarge = errors.New("the message is larger than the limit")

// ReadAll reads a body of at most limit bytes. length is what was announced, or -1.
func ReadAll(body io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	data, _, err := ReadHead(body, length, limit)
	if len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}

// ReadHead reads until the body ends or more than limit bytes have come. whole
// reports whether it has ended. length is what was announced, or -1.
func ReadHead(body io.Reader, length int64, limit int) (data []byte, whole bool, err error) {
	// An announced length costs the sender nothing, so memory follows what arrives.
	const firstChunk = 64 << 10
	size := 512
	if length >= 0 {
		size = int(min(length, firstChunk)) + 1
	}
	data = make([]byte, 0, size)
	for {
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case errors.Is(err, io.EOF):
			return data, true, nil
		case err != nil:
			return nil, false, err
		case len(data) > limit:
			return data, false, nil
		case len(data) == cap(data):
			size = 2 * len(data)
			if length >= int64(len(data)) {
				size = min(16*len(data), int(length)+1)
			}
			data = append(make([]byte, 0, min(size, limit+1)), data...)
		}
	}
}
