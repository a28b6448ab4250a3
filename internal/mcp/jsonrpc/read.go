package jsonrpc

import (
	"errors"
	"io"
)

// ErrTooLarge reports a body past its limit.
var ErrTooLarge = errors.New("the message is larger than the limit")

// A Reserver is told how many bytes a read is about to hold in all. It may
// wait, and an error from it ends the read.
type Reserver func(size int) error

// ReadAll reads a body of at most limit bytes. length is what was announced, or -1. reserve may be nil.
func ReadAll(body io.Reader, length int64, limit int, reserve Reserver) ([]byte, error) {
	if length > int64(limit) {
		return nil, ErrTooLarge
	}
	data, _, err := ReadHead(body, length, limit, reserve)
	if len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}

// ReadHead is ReadAll for a body that may be longer than limit. It reads until
// the body ends or more than limit bytes have come, and reports whether it has ended.
func ReadHead(body io.Reader, length int64, limit int, reserve Reserver) (data []byte, ended bool, err error) {
	for {
		if len(data) == cap(data) {
			size := min(nextSize(len(data), length), limit+1)
			if reserve != nil {
				// All that was announced is reserved at once, so that a body which will not fit is not begun.
				if err := reserve(max(size, int(min(length, int64(limit)))+1)); err != nil {
					return nil, false, err
				}
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case errors.Is(err, io.EOF):
			return data, true, nil
		case err != nil:
			return nil, false, err
		case len(data) > limit:
			return data, false, nil
		}
	}
}

// nextSize returns the size of the buffer that replaces a full one. An announced
// length costs the sender nothing, so memory is allocated only as the bytes arrive.
func nextSize(full int, length int64) int {
	if length < int64(full) {
		return max(2*full, 512)
	}
	return int(min(length, max(16*int64(full), 64<<10))) + 1 // the extra byte lets a read find the end
}
