package editorlist

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// TokenVariable is kept free for the token that clients send to the gateway.
const TokenVariable = "MCP_GATEWAY_TOKEN"

// A Variable is an environment variable that the gateway will need.
type Variable struct {
	Name string
	// Value may be secret. It is empty if it is not known.
	Value string
	// Origin says where the user finds the value.
	Origin string
	// inherited says that the list names a variable of the user's own environment, which is theirs to keep set.
	inherited bool
}

// variables gives out the variables of one list, so that no name has two values.
type variables struct {
	byName  map[string]*Variable
	byInput map[string]*Variable
	// numbers holds the last number that was put after each name to make it distinct.
	numbers map[string]int
}

func newVariables() *variables {
	return &variables{map[string]*Variable{}, map[string]*Variable{}, map[string]int{}}
}

func (vs *variables) fromEnvironment(name string, getenv func(string) string) *Variable {
	if vs.byName[name] == nil {
		vs.byName[name] = &Variable{Name: name, Value: getenv(name), Origin: "from your own environment; --write-env does not save it", inherited: true}
	}
	return vs.byName[name]
}

func (vs *variables) forInput(id string, getenv func(string) string) *Variable {
	if vs.byInput[id] == nil {
		v := vs.create("input_" + id)
		v.Value, v.Origin = getenv(v.Name), fmt.Sprintf("what the editor asks for as the input %q", id)
		vs.byInput[id] = v
	}
	return vs.byInput[id]
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// create returns a variable with a new name. The prefix keeps it from replacing
// one that the user's shell has, such as GITHUB_TOKEN.
func (vs *variables) create(label string) *Variable {
	base := strings.TrimRight(notInVariable.ReplaceAllString("MCP_"+strings.ToUpper(label), "_"), "_")
	name := base
	for vs.byName[name] != nil || name == TokenVariable {
		vs.numbers[base]++
		name = base + "_" + strconv.Itoa(vs.numbers[base]+1)
	}
	vs.byName[name] = &Variable{Name: name}
	return vs.byName[name]
}

// hideSecrets replaces what may be secret in a server's settings by variables, and fills in server.Variables.
func (vs *variables) hideSecrets(server *Server) {
	var known []string
	hide := func(t *Text, label, place string, find func(flat string) []span) {
		*t = replaceSpans(*t, find, func(secret string) *Variable {
			// The variable for GITHUB_TOKEN of the server github is MCP_GITHUB_TOKEN.
			v := vs.create(server.Key + "_" + strings.TrimPrefix(strings.ToLower(label), server.Key+"_"))
			v.Value, v.Origin = secret, fmt.Sprintf("%s of %.60q", place, server.Name)
			if secret != t.value() {
				v.Origin = "the hidden part of " + v.Origin
			}
			return v
		})
		for _, part := range *t {
			if v := part.Variable; v != nil && !slices.Contains(server.Variables, v) {
				server.Variables = append(server.Variables, v)
			}
		}
	}
	whole := func(flat string) []span {
		// A token may be repeated elsewhere without its scheme.
		known = append(known, flat, strings.TrimPrefix(flat, "Bearer "))
		return []span{{0, len(flat)}}
	}
	for i, setting := range server.Env {
		hide(&server.Env[i].Value, setting.Name, fmt.Sprintf("env %q", setting.Name), whole)
	}
	for i, setting := range server.Headers {
		hide(&server.Headers[i].Value, setting.Name, fmt.Sprintf("the header %q", setting.Name), whole)
	}
	hide(&server.URL, "url", "the url", func(flat string) []span { return append(secretsIn(flat), repeatsIn(flat, known)...) })
	hide(&server.Dir, "dir", "the working folder", func(flat string) []span { return repeatsIn(flat, known) })

	original := slices.Clone(server.Command)
	for i := range server.Command {
		label, place, previous := "command", "the command", ""
		if i > 0 {
			label, place, previous = "arg"+strconv.Itoa(i), "argument "+strconv.Itoa(i), original[i-1].String()
		}
		hide(&server.Command[i], label, place, func(flat string) []span {
			return append(secretsInArgument(original[0].String(), previous, flat), repeatsIn(flat, known)...)
		})
	}
}

// A span is the bytes of a text from start up to end.
type span struct{ start, end int }

// mark stands for a variable while a text is searched for secrets.
const mark = "\x00"

// scheme matches what is left of "Bearer ${TOKEN}" beside its variable.
var scheme = regexp.MustCompile(`^(?i:bearer|basic|token) +$`)

// replaceSpans replaces the literal text within the spans that find returns.
func replaceSpans(t Text, find func(flat string) []span, variableFor func(secret string) *Variable) (result Text) {
	flat := t.join(func(*Variable) string { return mark })
	hidden := make([]bool, len(flat)+1)
	for _, s := range find(flat) {
		for i := s.start; i < s.end; i++ {
			hidden[i] = true
		}
	}
	// Dollar signs just before a variable go into a variable too, since a policy file reads $${ as an escape.
	for i := len(flat) - 2; i >= 0; i-- {
		hidden[i] = hidden[i] || (flat[i] == '$' && (hidden[i+1] || flat[i+1] == mark[0]))
	}
	at := 0
	for _, part := range t {
		if part.Variable != nil {
			result, at = result.add(part), at+len(mark)
			continue
		}
		for end := at + len(part.Literal); at < end; {
			start := at
			for at < end && hidden[at] == hidden[start] {
				at++
			}
			if run := flat[start:at]; hidden[start] && (at == len(flat) || !scheme.MatchString(run)) {
				result = result.add(Part{Variable: variableFor(run)})
			} else {
				result = result.add(Part{Literal: run})
			}
		}
	}
	return result
}
