package sse

import "bytes"

// A Position follows a stream that is passed on in arbitrary pieces, and tells
// where something else may be put into it. The zero value is the start of a stream.
type Position struct {
	// tail is the last bytes. Three are enough to recognise an empty line.
	tail    [3]byte
	started bool
}

// Advance moves p past data. A comment between events does not start an event.
func (p *Position) Advance(data []byte) {
	if len(data) == 0 || (isComment(data) && p.BetweenEvents()) {
		return
	}
	if !p.started {
		p.tail, p.started = [3]byte{'\n', '\n', '\n'}, true
	}
	for _, c := range data[max(0, len(data)-len(p.tail)):] {
		p.tail = [3]byte{p.tail[1], p.tail[2], c}
	}
}

// BetweenEvents reports whether an event may start here.
func (p *Position) BetweenEvents() bool {
	line := bytes.TrimSuffix(bytes.TrimSuffix(p.tail[:], []byte("\n")), []byte("\r"))
	return !p.started || bytes.HasSuffix(line, []byte("\n")) || bytes.HasSuffix(line, []byte("\r"))
}

// BetweenLines reports whether a comment may be written here.
func (p *Position) BetweenLines() bool { return p.BetweenEvents() || p.tail[2] == '\n' }

// isComment reports whether data is one whole comment line.
func isComment(data []byte) bool {
	return bytes.HasPrefix(data, []byte(":")) && bytes.HasSuffix(data, []byte("\n")) && !bytes.ContainsAny(bytes.TrimRight(data, "\r\n"), "\r\n")
}
