package rawjson

import "bytes"

// An Extent follows a JSON object that arrives in pieces, and tells whether it
// is whole. It matches brackets and quotes in constant memory, and validates
// nothing else. The zero value is ready to use.
type Extent struct {
	depth             int
	inString, escaped bool
	closed, broken    bool
}

// Add takes the next piece.
func (e *Extent) Add(piece []byte) {
	for len(piece) > 0 && !e.broken {
		if e.inString {
			piece = e.skipString(piece)
			continue
		}
		switch c := piece[0]; {
		case c <= ' ':
		case e.depth == 0 && (e.closed || c != '{'):
			e.broken = true
		case c == '"':
			e.inString = true
		case c == '{' || c == '[':
			e.depth++
		case c == '}' || c == ']':
			e.depth--
			e.closed = e.depth == 0
		}
		piece = piece[1:]
	}
}

// skipString returns what follows the next quote of piece, or nothing if it has none.
func (e *Extent) skipString(piece []byte) (rest []byte) {
	if e.escaped {
		e.escaped = false
		return piece[1:]
	}
	text, rest, quoted := bytes.Cut(piece, []byte(`"`))
	backslashes := 0
	for backslashes < len(text) && text[len(text)-1-backslashes] == '\\' {
		backslashes++
	}
	if quoted {
		e.inString = backslashes%2 == 1
	} else {
		e.escaped = backslashes%2 == 1
	}
	return rest
}

// Whole reports whether the pieces so far are one object, with only white space after it.
func (e *Extent) Whole() bool { return e.closed && !e.broken }
