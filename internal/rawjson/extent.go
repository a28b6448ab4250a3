package rawjson

import "bytes"

// maxOutline bounds an outline. It leaves room for an id in any spelling.
const maxOutline = 8 << 10

// An Extent follows a JSON object that arrives in pieces, and tells whether it
// is whole. It matches brackets and quotes in constant memory, and validates
// nothing else. The zero value is ready to use.
type Extent struct {
	// KeepOutline must be set before the first piece if Outline will be called.
	KeepOutline bool

	outline           []byte
	depth             int
	inString, escaped bool
	closed, broken    bool
}

// Add takes the next piece.
func (e *Extent) Add(piece []byte) {
	for len(piece) > 0 && !e.broken {
		if e.inString {
			rest := e.skipString(piece)
			e.note(e.depth, piece[:len(piece)-len(rest)])
			piece = rest
			continue
		}
		depth := e.depth
		switch c := piece[0]; {
		case c <= ' ':
			piece = piece[1:]
			continue
		case e.depth == 0 && (e.closed || c != '{'):
			e.broken = true
		case c == '"':
			e.inString = true
		case c == '{' || c == '[':
			e.depth++
		case c == '}' || c == ']':
			e.depth--
			depth, e.closed = e.depth, e.depth == 0
		}
		e.note(depth, piece[:1])
		piece = piece[1:]
	}
}

// note adds text to the outline, if it stands directly in the object.
func (e *Extent) note(depth int, text []byte) {
	if depth <= 1 && e.KeepOutline {
		e.outline = append(e.outline, text[:min(len(text), maxOutline-len(e.outline))]...)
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

// Open reports whether the pieces so far begin an object and do not end it.
func (e *Extent) Open() bool { return e.depth > 0 && !e.broken }

// Outline returns the object so far, with the lists and objects inside it left
// empty, as in {"result":{},"id":1}. It is cut off at 8 KiB.
func (e *Extent) Outline() []byte { return e.outline }
