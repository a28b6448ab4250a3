package combine

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mcp-gateway/internal/rawjson"
	"mcp-gateway/policy"
)

// These are the two tools that a route with search lists.
const (
	FindTools = "find_tools"
	CallTool  = "call_tool"
)

const (
	maxQueryBytes = 1024
	// maxQueryWords bounds the words of a query that count.
	maxQueryWords = 16
	// maxFound is how many tools one search returns.
	maxFound = 10
)

// SearchTools returns the list of find_tools and call_tool. servers names the
// members that the caller has, so that a model knows what is worth a search.
func SearchTools(servers []string) []byte {
	find := "Find tools by what they do, and get each one's name and input schema. Then use " + CallTool + " to run one."
	if len(servers) > 0 {
		find += " The tools come from these servers:\n- " + strings.Join(servers, "\n- ")
	}
	return rawjson.List([][]byte{
		[]byte(`{"name":"` + CallTool + `","description":"Run a tool that ` + FindTools + ` has returned.","inputSchema":{"type":"object","properties":{` +
			`"name":{"type":"string","description":"The tool's name, exactly as it was returned."},` +
			`"arguments":{"type":"object","description":"Arguments that fit the tool's input schema.","additionalProperties":true}},` +
			`"required":["name"],"additionalProperties":false}}`),
		[]byte(`{"name":"` + FindTools + `","description":` + string(rawjson.Quote(find)) + `,"inputSchema":{"type":"object","properties":{` +
			`"query":{"type":"string","description":"A few keywords, such as: create issue."}},"required":["query"]},` +
			`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	})
}

func refuseArguments(tool, message string) policy.Decision {
	return policy.Decision{Refusal: policy.RefusedArguments, Reason: policy.ReasonArgumentInvalid, Name: tool, Message: message}
}

// Query returns the query in the params of a call of find_tools.
func Query(params []byte) string { return textAt(params, "arguments", "query") }

func decideFind(params []byte) policy.Decision {
	if query := Query(params); strings.TrimSpace(query) == "" || len(query) > maxQueryBytes {
		return refuseArguments(FindTools, `Argument "query" must be a few keywords, of at most 1024 bytes.`)
	}
	return policy.Decision{Allowed: true, Reason: policy.ReasonAllowed, Name: FindTools}
}

// unwrap turns the params of call_tool into those of the call that it stands for.
func unwrap(params []byte) (_ []byte, problem string) {
	outer, err := rawjson.Get(params, "arguments")
	if err != nil {
		return nil, err.Error()
	}
	for key := range rawjson.Members(outer) {
		if string(key) != "name" && string(key) != "arguments" {
			return nil, `Only "name" and "arguments" are allowed here. Put the tool's own arguments inside "arguments".`
		}
	}
	name, arguments := rawjson.At(outer, "name"), rawjson.At(outer, "arguments")
	switch {
	case textAt(name) == "":
		return nil, `Argument "name" must be the name of a tool that ` + FindTools + ` has returned.`
	case arguments == nil:
		return rawjson.Delete(rawjson.Set(params, "name", name), "arguments"), ""
	case rawjson.KindOf(arguments) != rawjson.Object && !rawjson.Unset(arguments):
		return nil, `Argument "arguments" must be an object.`
	}
	return rawjson.Set(rawjson.Set(params, "arguments", arguments), "name", name), ""
}

// Find returns the result of find_tools: those of tools that best match query,
// best first. A word counts more in a name than in a description, and a rare word
// more than a common one. checkpoint is called now and then, and can stop the work.
func Find(query string, tools [][]byte, checkpoint func() error) (result []byte, _ error) {
	type match struct {
		tool       []byte
		name, text string
		score      float64
	}
	matches := make([]match, len(tools))
	for i, tool := range tools {
		text := func(key string) string {
			value, _ := rawjson.Text(rawjson.At(tool, key))
			return strings.ToLower(value)
		}
		matches[i] = match{tool: tool, name: text("name"), text: text("title") + " " + text("description")}
	}
	for _, word := range keywords(query) {
		if err := checkpoint(); err != nil {
			return nil, err
		}
		weights, count := make([]float64, len(matches)), 0
		for i, m := range matches {
			if weights[i] = weigh(word, m.name, m.text); weights[i] > 0 {
				count++
			}
		}
		rarity := math.Log(1 + float64(len(matches))/float64(max(count, 1)))
		for i := range matches {
			matches[i].score += weights[i] * rarity
		}
	}
	matches = slices.DeleteFunc(matches, func(m match) bool { return m.score == 0 })
	// Of two tools that match alike, the one with the shorter name has less in it that was not asked for.
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Or(cmp.Compare(b.score, a.score), len(a.name)-len(b.name)) })
	var found [][]byte
	for _, m := range matches[:min(len(matches), maxFound)] {
		found = append(found, m.tool)
	}
	data := rawjson.Set(rawjson.Set(nil, "tools", rawjson.List(found)), "matches", rawjson.Integer(int64(len(matches))))
	content := rawjson.Set([]byte(`{"type":"text"}`), "text", rawjson.Quote(string(data)))
	return rawjson.Set(rawjson.Set(nil, "content", rawjson.List([][]byte{content})), "structuredContent", data), nil
}

// pluralEnding leaves "entit" of entity and entities, and "note" of notes. It spares short words such as key and ids.
var pluralEnding = regexp.MustCompile(`^(.{4,})(?:ies|y)$|^(.{3,})s$`)

// keywords returns the distinct words of a query in lower case, without the ending in which an English plural differs.
func keywords(query string) (words []string) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(query), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) }) {
		word = pluralEnding.ReplaceAllString(word, "$1$2")
		if len(words) < maxQueryWords && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

// weigh looks for a word anywhere in the text, since names run words together, and some scripts have no spaces.
func weigh(word, name, text string) (weight float64) {
	if strings.Contains(name, word) {
		weight += 3
	}
	if strings.Contains(text, word) {
		weight++
	}
	return weight
}
