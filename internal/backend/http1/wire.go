package http1

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/mcp"
)

// This file is HTTP/1.1's framing. Any doubt about where an answer ends is an
// error, since the bytes after it would become another request's answer.

// maxInterim bounds the 1xx answers before the final one.
const maxInterim = 1000

var headBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 8<<10)) }}

func appendHead(head []byte, r *Request) ([]byte, error) {
	head = append(append(append(head, r.Method...), ' '), r.Target...)
	head = append(append(head, " HTTP/1.1\r\nHost: "...), cmp.Or(r.Host, r.URL.Host)...)
	hasAgent := false
	for _, h := range r.Header {
		hasAgent = hasAgent || h.Name == "User-Agent"
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) {
			return nil, fmt.Errorf("the header %q cannot be sent as it is", h.Name)
		}
		head = append(append(append(append(head, "\r\n"...), h.Name...), ": "...), h.Value...)
	}
	if !hasAgent { // some firewalls refuse a request without one
		head = append(head, "\r\nUser-Agent: "+userAgent...)
	}
	if r.Body != nil || r.Method == http.MethodPost {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(len(r.Body)), 10)
	}
	return append(head, "\r\n\r\n"...), nil
}

var errFraming = errors.New("the answer is not well-formed HTTP/1.1")

// lines reads the lines of a head or a trailer, up to maxHeaderBytes in all.
type lines struct {
	reader *bufio.Reader
	size   int
}

// next returns a line without its ending, valid until the next read.
func (l *lines) next() ([]byte, error) {
	line, err := l.reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = bytes.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) && l.size+len(line) <= maxHeaderBytes {
		var more []byte
		more, err = l.reader.ReadSlice('\n')
		line = append(line, more...)
	}
	if l.size += len(line); l.size > maxHeaderBytes {
		return nil, fmt.Errorf("the answer's headers are larger than %d bytes", maxHeaderBytes)
	} else if err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), nil
}

// readHead fills in b's response, and how its body is framed.
func readHead(reader *bufio.Reader, b *body) error {
	head := lines{reader: reader}
	for range maxInterim {
		b.response = Response{Length: -1}
		chunked, err := b.readStatusAndHeaders(&head)
		switch r := &b.response; {
		case err != nil:
			return err
		case r.Status == http.StatusSwitchingProtocols, chunked && r.Length >= 0:
			return errFraming
		case r.Status < http.StatusOK:
			continue
		case r.Status == http.StatusNoContent || r.Status == http.StatusNotModified:
			b.reusable, r.Length = b.reusable && !chunked && r.Length <= 0, 0
		case chunked:
			b.chunks = httputil.NewChunkedReader(reader)
		case r.Length < 0:
			b.reusable = false
		}
		b.left = b.response.Length
		return nil
	}
	return fmt.Errorf("the upstream sent %d interim answers and no final one", maxInterim)
}

func (b *body) readStatusAndHeaders(head *lines) (chunked bool, err error) {
	line, err := head.next()
	if err != nil {
		return false, err
	}
	version, rest, _ := bytes.Cut(line, []byte(" "))
	code, _, _ := bytes.Cut(rest, []byte(" "))
	status, err := strconv.ParseUint(string(code), 10, 10)
	current := string(version) == "HTTP/1.1"
	if err != nil || len(code) != 3 || status < 100 || (!current && string(version) != "HTTP/1.0") {
		return false, errFraming
	}
	// A server often refuses or redirects a request without reading its body, and
	// would then take that body for the start of the next request.
	b.response.Status, b.reusable = int(status), current && status < http.StatusMultipleChoices
	for {
		if line, err = head.next(); err != nil || len(line) == 0 {
			return chunked, err
		}
		name, value, ok := bytes.Cut(line, []byte(":"))
		if !ok || len(name) == 0 || name[0] <= ' ' || name[len(name)-1] <= ' ' || bytes.IndexByte(line, '\r') >= 0 || bytes.IndexByte(line, 0) >= 0 {
			return false, errFraming
		}
		value = bytes.Trim(value, " \t")
		if named(name, "transfer-encoding") {
			if chunked || !current || !named(value, "chunked") {
				return false, errFraming
			}
			chunked = true
		} else if !b.takeHeader(name, value) {
			return false, errFraming
		}
	}
}

func named(name []byte, lower string) bool {
	return len(name) == len(lower) && strings.EqualFold(string(name), lower)
}

// takeHeader keeps the first of each header that can cross, and reports false for a bad length.
func (b *body) takeHeader(name, value []byte) bool {
	var into *string
	switch r := &b.response; {
	case named(name, "content-length"):
		length, err := strconv.ParseUint(string(value), 10, 63)
		ok := err == nil && (r.Length < 0 || r.Length == int64(length))
		r.Length = int64(length)
		return ok
	case named(name, "content-type"):
		into = &r.ContentType
		if *into == "" && string(value) == mcp.TypeJSON {
			*into = mcp.TypeJSON // the usual one, without a copy
		}
	case named(name, "connection"):
		b.reusable = b.reusable && (named(value, "keep-alive") || !httpguts.HeaderValuesContainsToken([]string{string(value)}, "close"))
	case named(name, "content-encoding"):
		r.ContentEncoding = strings.TrimPrefix(r.ContentEncoding+", "+string(value), ", ")
	case named(name, "mcp-session-id"):
		into = &r.Session
	case named(name, "mcp-protocol-version"):
		into = &r.Version
	case named(name, "retry-after"):
		into = &r.RetryAfter
	case named(name, "allow"):
		into = &r.Allow
	case named(name, "set-cookie") && len(r.Cookies)+len(value) < maxCookieBytes:
		r.Cookies += string(value) + "\n"
	case named(name, "location"):
		into = &r.Location
	}
	if into != nil && *into == "" {
		*into = string(value)
	}
	return true
}

// next reads from the body. It gives io.EOF with the last bytes where it can,
// and only for a body that is whole.
func (b *body) next(p []byte) (n int, err error) {
	reader := b.conn.reader
	switch {
	case b.chunks != nil:
		if n, err = b.chunks.Read(p); errors.Is(err, io.EOF) {
			err = skipTrailer(reader)
		}
		return n, err
	case b.left < 0:
		return reader.Read(p)
	}
	n, err = reader.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left == 0 {
		return n, io.EOF
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func skipTrailer(reader *bufio.Reader) error {
	for trailer := (lines{reader: reader}); ; {
		switch line, err := trailer.next(); {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case len(line) == 0:
			return io.EOF
		}
	}
}
