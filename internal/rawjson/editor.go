package rawjson

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Pace is told how many bytes were just read or written, and reports whether
// to go on. Once it has returned false, it must keep doing so.
type Pace func(bytes int) bool

// stride is the most bytes that an Editor handles between two calls of its Pace.
const stride = 4096

// An Editor reads a JSON text once, from front to back, and replaces values on
// the way. However deep the edits lie, it makes one copy of the text, and none if
// nothing changes. If its Pace stops it, it acts as if the text had ended, and
// its results must be thrown away.
type Editor struct {
	data    []byte
	pace    Pace
	pos     int    // the next byte to read
	paced   int    // pace has been told of data[:paced]
	out     []byte // the edited form of data[:copied]
	copied  int
	scratch []byte
}

// NewEditor returns an Editor that stands before the value in data.
func NewEditor(data []byte, pace Pace) Editor { return Editor{data: data, pace: pace} }

// Result returns the edited text.
func (e *Editor) Result() []byte {
	if !e.Changed() {
		return e.data
	}
	rest := e.data[e.copied:]
	e.copied = len(e.data)
	e.write(rest, 0)
	return e.out
}

// Changed reports whether any value was replaced.
func (e *Editor) Changed() bool { return len(e.out) > 0 }

// advance moves to pos, or to the end if the pace says to stop.
func (e *Editor) advance(pos int) {
	e.pos = min(pos, len(e.data))
	if !e.pace(e.pos - e.paced) {
		e.pos = len(e.data)
	}
	e.paced = e.pos
}

// peek moves past white space and returns the next byte, or 0 at the end.
func (e *Editor) peek() byte {
	for ; e.pos < len(e.data); e.step() {
		if e.data[e.pos] > ' ' {
			return e.data[e.pos]
		}
	}
	return 0
}

func (e *Editor) step() {
	e.pos++
	if e.pos-e.paced >= stride {
		e.advance(e.pos)
	}
}

// take moves past the next byte if it is c.
func (e *Editor) take(c byte) bool {
	if e.peek() != c {
		return false
	}
	e.step()
	return true
}

// Kind returns the kind of the next value.
func (e *Editor) Kind() Kind {
	e.peek()
	return KindOf(e.data[e.pos:])
}

// readString moves past the string that opens at the current position, and returns it.
func (e *Editor) readString() []byte {
	from, i := e.pos, e.pos+1
	for i < len(e.data) {
		window := e.data[:min(i+stride, len(e.data))]
		if rest := window[i:]; len(rest) == stride && bytes.IndexByte(rest, '"') < 0 && bytes.IndexByte(rest, '\\') < 0 {
			i = len(window)
		}
		for ; i < len(window); i++ {
			switch window[i] {
			case '\\':
				i++
			case '"':
				e.advance(i + 1)
				return e.data[from:e.pos:e.pos]
			}
		}
		e.advance(i)
		i = e.pos
	}
	e.pos = len(e.data)
	return e.data[from:]
}

// Skip moves past the next value, and returns it.
func (e *Editor) Skip() []byte {
	e.peek()
	from := e.pos
	e.Walk(nil, nil)
	return e.data[from:e.pos:e.pos]
}

// Walk moves past the next value, and reports each string in it at any depth.
// onKey gets an unescaped key while the Editor stands before the key's value,
// which onKey may read or leave. onString gets any other string, still quoted,
// just after it was read. Either both functions are nil, or neither.
func (e *Editor) Walk(onKey, onString func([]byte)) {
	e.peek()
	for depth := 0; e.pos < len(e.data); {
		switch e.data[e.pos] {
		case '"':
			quoted := e.readString()
			if onKey != nil {
				e.report(quoted, onKey, onString)
			}
			if depth == 0 {
				return
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return
			}
			depth--
			if depth == 0 {
				e.step()
				return
			}
		case ',', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return
			}
		}
		e.step()
	}
}

func (e *Editor) report(quoted []byte, onKey, onString func([]byte)) {
	end := e.pos
	if e.take(':') {
		onKey(unquote(quoted))
	} else if e.pace(0) {
		e.pos, e.paced = end, min(e.paced, end)
		onString(quoted)
	}
}

// Members moves through the next value, which must be an object, and yields its
// unescaped keys. The loop must read each key's value.
func (e *Editor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := e.take('{'); more && e.peek() == '"'; more = e.take(',') {
			key := unquote(e.readString())
			if !e.take(':') || !yield(key) {
				return
			}
		}
		e.take('}')
	}
}

// Elements moves through the next value, which must be an array, and calls read
// to read each element.
func (e *Editor) Elements(read func()) {
	for more := e.take('['); more && e.peek() != ']'; more = e.take(',') {
		read()
	}
	e.take(']')
}

// Fields is the function [Fields] for the next value, which must be an object.
func (e *Editor) Fields(keys []string, values [][]byte) error {
	for key := range e.Members() {
		if err := setField(keys, values, key, e.Skip()); err != nil {
			return err
		}
	}
	return nil
}

// A Mark is the place where a value starts.
type Mark struct{ pos, written, copied int }

// Mark returns the place of the next value.
func (e *Editor) Mark() Mark {
	e.peek()
	return Mark{e.pos, len(e.out), e.copied}
}

// ReplaceFrom puts value in place of all that was read since mark, and drops the
// edits made there.
func (e *Editor) ReplaceFrom(mark Mark, value []byte) {
	e.out, e.copied = e.out[:mark.written], mark.copied
	e.Replace(e.data[mark.pos:e.pos], value)
}

// Replace puts value in place of old, which must be the value that was read last.
func (e *Editor) Replace(old, value []byte) {
	if !Same(old, value) && e.cut(old) {
		e.write(value, 0)
	}
}

// ReplaceWithText is Replace with text as a JSON string.
func (e *Editor) ReplaceWithText(old, text []byte) {
	// The old string shows how much quoting is likely to add.
	expected := min(max(len(old), len(text)+len(text)/4), 2*len(text))
	from := e.pos - len(old)
	if !e.reserve(from-e.copied+expected+len(e.data)-e.pos) || !e.cut(old) {
		return
	}
	e.write([]byte(`"`), len(text))
	for len(text) > 0 && e.pace(0) {
		n := min(len(text), stride)
		for limit := n + utf8.UTFMax; n < min(len(text), limit) && !utf8.RuneStart(text[n]); {
			n++
		}
		e.scratch, _ = jsontext.AppendQuote(e.scratch[:0], text[:n]) // the error only reports invalid UTF-8, which is replaced
		text = text[n:]
		e.write(e.scratch[1:len(e.scratch)-1], len(text)+len(text)/4)
	}
	e.write([]byte(`"`), 0)
}

// cut copies all that lies before old and leaves old out. It reports whether to go on.
func (e *Editor) cut(old []byte) bool {
	if !e.pace(0) {
		return false
	}
	from := e.pos - len(old)
	before := e.data[e.copied:from]
	e.copied = e.pos
	e.write(before, 0)
	return true
}

// write appends piece. If out must grow, it also makes room for upcoming more
// bytes and for the text that is not copied yet.
func (e *Editor) write(piece []byte, upcoming int) {
	if len(piece) > cap(e.out)-len(e.out) {
		e.reserve(len(piece) + upcoming + len(e.data) - e.copied)
	}
	e.out = e.appendPaced(e.out, piece)
}

// reserve makes room for size more bytes, and reports whether to go on.
func (e *Editor) reserve(size int) bool {
	if size > cap(e.out)-len(e.out) && e.pace(0) {
		// Replacements can be longer than what they replace. The slack keeps
		// many small ones from copying the text each time.
		total := len(e.out) + size
		e.out = e.appendPaced(make([]byte, 0, total+total/8+len(e.out)/4+32), e.out)
	}
	return e.pace(0)
}

func (e *Editor) appendPaced(dst, piece []byte) []byte {
	for len(piece) > 0 {
		n := min(len(piece), stride)
		if !e.pace(n) {
			break
		}
		dst, piece = append(dst, piece[:n]...), piece[n:]
	}
	return dst
}

// Unquote returns the content of a JSON string. If pace stops it, the result is incomplete.
func Unquote(quoted []byte, pace Pace) []byte {
	if len(quoted) < 2 {
		return nil
	}
	rest := quoted[1 : len(quoted)-1]
	text := make([]byte, 0, len(rest))
	for len(rest) > 0 && pace(min(len(rest), stride)) {
		i := 0
		for end := min(len(rest), stride); i < end; {
			if rest[i] != '\\' {
				text = append(text, rest[i])
				i++
				continue
			}
			r, size := unescape(rest[i:])
			text = utf8.AppendRune(text, r)
			i += size
		}
		rest = rest[i:]
	}
	return text
}

// unescape reads the escape that starts text. A lone surrogate becomes U+FFFD.
func unescape(text []byte) (r rune, size int) {
	if len(text) < 2 {
		return utf8.RuneError, 1
	}
	switch text[1] {
	case 'b':
		return '\b', 2
	case 'f':
		return '\f', 2
	case 'n':
		return '\n', 2
	case 'r':
		return '\r', 2
	case 't':
		return '\t', 2
	case 'u':
		r = codeUnit(text)
		size = min(len(text), len(`\u0000`))
		if !utf16.IsSurrogate(r) {
			return r, size
		}
		if pair := utf16.DecodeRune(r, codeUnit(text[size:])); pair != utf8.RuneError {
			return pair, 2 * size
		}
		return utf8.RuneError, size
	}
	return rune(text[1]), 2
}

// codeUnit reads the \uXXXX that starts text, or returns U+FFFD.
func codeUnit(text []byte) rune {
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return utf8.RuneError
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return utf8.RuneError
	}
	return rune(unit)
}

// Valid reports whether [Check] accepts data. If pace stops it, it reports false.
func Valid(data []byte, pace Pace) bool {
	if len(data) <= stride {
		return pace(len(data)) && !tooDeep(data) && jsontext.Value(data).IsValid()
	}
	return validTokens(data, pace, func(depth int) bool { return depth <= MaxDepth })
}

// Parseable reports whether a lenient parser would read data: unlike [Valid], it
// lets by repeated keys, invalid UTF-8 and deep nesting. If pace stops it, it reports false.
func Parseable(data []byte, pace Pace) bool {
	return validTokens(data, pace, func(int) bool { return true }, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func validTokens(data []byte, pace Pace, allowsDepth func(int) bool, options ...jsontext.Options) bool {
	// The decoder reads a bytes.Buffer in place.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), options...)
	for read := 0; ; {
		if _, err := decoder.ReadToken(); err != nil || !allowsDepth(decoder.StackDepth()) {
			return false
		}
		offset := int(decoder.InputOffset())
		if !pace(offset - read) {
			return false
		}
		read = offset
		if decoder.StackDepth() == 0 {
			return len(bytes.TrimLeft(data[read:], " \t\r\n")) == 0
		}
	}
}
