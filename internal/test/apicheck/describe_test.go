package apicheck

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// describe returns a line for each thing that another package can use of pkg.
func describe(pkg *types.Package) []string {
	d := describer{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			d.add("%s const %s = %s", name, d.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			d.add("%s var %s", name, d.spell(object.Type()))
		case *types.Func:
			d.add("%s %s", name, d.spell(object.Type()))
		case *types.TypeName:
			d.addType(object)
		}
	}
	return d.lines
}

type describer struct {
	pkg   *types.Package
	lines []string
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, d.pkg.Name()+"."+fmt.Sprintf(format, args...))
}

func (d *describer) spell(t types.Type) string {
	return types.TypeString(t, types.RelativeTo(d.pkg))
}

func (d *describer) addType(object *types.TypeName) {
	name, t := object.Name(), object.Type()
	shape := d.spell(t.Underlying())
	switch t.Underlying().(type) {
	case *types.Struct:
		shape = "struct"
	case *types.Interface:
		shape = "interface"
	}
	if object.IsAlias() {
		shape = "= " + d.spell(types.Unalias(t))
	}
	d.add("%s type %s", d.spell(t), shape) // spelt with its type parameters
	d.addFields(name, t, nil)

	ofValue, all := types.NewMethodSet(t), types.NewMethodSet(types.NewPointer(t))
	if types.IsInterface(t) {
		all = ofValue
	}
	for selection := range all.Methods() {
		method := selection.Obj()
		if !method.Exported() {
			continue
		}
		kind := "method"
		if ofValue.Lookup(method.Pkg(), method.Name()) == nil {
			kind = "pointer method"
		}
		d.add("%s.%s %s%s", name, method.Name(), kind, strings.TrimPrefix(d.spell(method.Type()), "func"))
	}
}

// addFields adds t's exported fields, and those promoted from a type that has
// no lines of its own. within holds the structs that embed t.
func (d *describer) addFields(owner string, t types.Type, within []*types.Struct) {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	fields, ok := t.Underlying().(*types.Struct)
	if !ok || slices.Contains(within, fields) {
		return
	}
	for field := range fields.Fields() {
		switch {
		case field.Exported() && field.Embedded():
			d.add("%s.%s embedded %s", owner, field.Name(), d.spell(field.Type()))
		case field.Exported():
			d.add("%s.%s field %s", owner, field.Name(), d.spell(field.Type()))
		case field.Embedded():
			d.addFields(owner, field.Type(), append(within, fields))
		}
	}
}

func TestDescriptionHoldsAllThatIsExportedAndNothingElse(t *testing.T) {
	const source = `package p

const Limit, hidden = 4, 5

var Default = New(1)

func New(size int) *Box { return nil }

type Box struct {
	*inner
	Kind
	Size   int
	secret string
}

func (Box) Len() int { return 0 }
func (*Box) Close()  {}
func (Box) grow()    {}

type inner struct {
	*inner
	Label string
}

func (inner) Print() {}

type Kind string
type Name = Kind
type Set[T comparable] map[T]bool
type Sizer interface{ Len() int }
`
	want := []string{
		"p.Box type struct",
		"p.Box.Label field string",
		"p.Box.Kind embedded Kind",
		"p.Box.Size field int",
		"p.Box.Close pointer method()",
		"p.Box.Len method() int",
		"p.Box.Print method()",
		"p.Default var *Box",
		"p.Kind type string",
		"p.Limit const untyped int = 4",
		"p.Name type = Kind",
		"p.New func(size int) *Box",
		"p.Set[T comparable] type map[T]bool",
		"p.Sizer type interface",
		"p.Sizer.Len method() int",
	}

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := describe(pkg); !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
