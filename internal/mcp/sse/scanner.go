package sse

import "bytes"

// A Scanner finds the data in a stream that arrives in arbitrary pieces. Unlike
// a Reader it holds no event, so its memory is constant. The zero value is the start of a stream.
type Scanner struct {
	// name is the start of the current line, up to its colon. It is cut where it is too long to be "data".
	name    []byte
	inValue bool // the current line's colon has been passed
	afterCR bool // the last line ended in a CR, whose LF may follow
}

// Next takes the start of piece, up to the end of a line at most, and returns
// the rest. data is what that start adds to the current event's data, with any
// space after the colon. ended reports that it ends the event.
func (s *Scanner) Next(piece []byte) (data []byte, ended bool, rest []byte) {
	if s.afterCR && bytes.HasPrefix(piece, []byte("\n")) {
		s.afterCR = false
		return nil, false, piece[1:]
	}
	n, whole := lineLength(piece)
	text, rest := bytes.TrimRight(piece[:n], "\r\n"), piece[n:]
	if !s.inValue {
		const longest = len("\ufeffdata") + 1
		var name []byte
		name, text, s.inValue = bytes.Cut(text, []byte(":"))
		s.name = append(s.name, name[:min(len(name), longest-len(s.name))]...)
	}
	name := bytes.TrimPrefix(s.name, []byte("\ufeff"))
	if string(name) == "data" {
		data = text
	}
	s.afterCR = whole && piece[n-1] == '\r'
	if whole {
		ended = len(name) == 0 && !s.inValue
		s.name, s.inValue = s.name[:0], false
	}
	return data, ended, rest
}
