package editorlist

import (
	"slices"
	"strings"
)

// A Text is a value made of literals and variables. The empty value is nil.
type Text []Part

// A Part is a literal or, if Variable is set, a variable. Two literals are never neighbours.
type Part struct {
	Literal  string
	Variable *Variable
}

func literal(text string) Text { return Text(nil).add(Part{Literal: text}) }

// add returns t with parts at its end.
func (t Text) add(parts ...Part) Text {
	for _, part := range parts {
		switch last := len(t) - 1; {
		case part == Part{}:
		case part.Variable == nil && last >= 0 && t[last].Variable == nil:
			t[last].Literal += part.Literal
		default:
			t = append(t, part)
		}
	}
	return t
}

// String returns t with ${NAME} for each variable.
func (t Text) String() string {
	return t.join(func(v *Variable) string { return "${" + v.Name + "}" })
}

// value returns what t stands for, secrets included.
func (t Text) value() string { return t.join(func(v *Variable) string { return v.Value }) }

func (t Text) join(spell func(*Variable) string) string {
	var text strings.Builder
	for _, part := range t {
		if part.Variable != nil {
			text.WriteString(spell(part.Variable))
		}
		text.WriteString(part.Literal)
	}
	return text.String()
}

// under returns the path t, starting from dir if it is relative.
func (t Text) under(dir Text) Text {
	// A variable that is not set may well hold an absolute path.
	if dir == nil || strings.HasPrefix(t.value(), "/") || (t[0].Variable != nil && t[0].Variable.Value == "") {
		return t
	}
	if t.value() == "." {
		return dir
	}
	first := Part{Literal: strings.TrimPrefix(t[0].Literal, "./"), Variable: t[0].Variable}
	return slices.Clone(dir).add(Part{Literal: "/"}, first).add(t[1:]...)
}
