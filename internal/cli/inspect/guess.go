package inspect

import (
	"slices"
	"strings"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/rawjson"
)

// A guess is the rule that init proposes for one argument.
type guess struct {
	// Path and Rule are YAML.
	Path, Rule string
	// Note is the comment above the rule. It may have several lines.
	Note string
	// Doubtful says that the rule could break the tool, so the file has it as a comment.
	Doubtful bool
}

// What a guessed rule lets the starter's one caller send. A rule is doubtful if the schema refuses that.
var samples = map[risk]string{
	riskTenant: "acme", riskNamespace: "acme", riskUser: "acme-service", riskRepository: "acme/api", riskPath: "/srv/acme/a.txt",
}

// vagueNouns name a tenant or a user on some servers, and something within a tenant on many others.
var vagueNouns = strings.Fields("team project actor agent")

// pathHints confirm that a source or a destination is a path, if the tool's name or the argument's description has one.
var pathHints = strings.Fields("path paths file files dir directory folder")

// guessRules proposes rules for the risky arguments of a tool. No rule that is
// not Doubtful refuses what the server requires, or requires what the server does not.
func guessRules(tool string, fields []field) (guesses []guess) {
	var covered []string
	seen := map[string]bool{}
	for _, f := range fields {
		if f.risk() == "" || seen[f.path] ||
			slices.ContainsFunc(covered, func(other string) bool { return inside(f.path, other) || inside(other, f.path) }) {
			continue
		}
		seen[f.path] = true
		g := guessRule(tool, f, fields)
		if !g.Doubtful {
			covered = append(covered, g.Path)
		}
		g.Path = config.Quote(g.Path)
		guesses = append(guesses, g)
	}
	return guesses
}

func guessRule(tool string, f field, all []field) guess {
	r := f.risk()
	besideRepository := slices.ContainsFunc(all, func(other field) bool { return riskOfWord(other.noun()) == riskRepository })
	ownsRepository := r == riskUser && f.noun() == "owner" && besideRepository
	if ownsRepository {
		r = riskTenant
	}
	named := f.unread || r == riskCredential || namesIt(tool, f)
	// Another alternative of the schema may declare the same path, and require it.
	wanted := slices.ContainsFunc(all, func(other field) bool { return other.path == f.path && other.wanted })

	if r == riskCredential || f.unread || !f.mayBe("string") {
		if wanted {
			return guessFromVar(f, r, "no placeholder is known to fit it")
		}
		return newGuess(strings.TrimRight(f.path, "[]"), "{forbid: true}", r, named && r != riskPath)
	}
	if f.enumerated() {
		return guessFromVar(f, r, "the server lists the values that it takes")
	}

	g, sample := newGuess(f.path, "", r, named), samples[r]
	value := map[risk]string{riskTenant: "{tenant}", riskNamespace: "{vars.namespace}", riskUser: "{subject}", riskRepository: "{vars.repos}"}[r]
	switch {
	case r == riskPath && isRelative(f, besideRepository):
		g.Rule, sample = `{within: "."`+optionalIfItIs(f)+"}", "a.txt"
		g.Note += " The rule keeps it relative. If tenants share the folder\n" +
			`that it starts from, give each its own, as in {within: "/srv/{tenant}"}.`
	case r == riskPath:
		g.Rule = `{within: "/srv/{tenant}"` + optionalIfItIs(f) + "}"
	case r == riskRepository || strings.ContainsAny(f.path, ".[") || (ownsRepository && !f.required):
		// A pin would add a parent object, or the owner of a repository, that the caller has left out.
		g.Rule = `{one_of: "` + value + `"` + optionalIfItIs(f) + "}"
	default:
		g.Rule = `{pin: "` + value + `"}`
	}
	switch {
	case g.Doubtful:
	case !f.accepts(rawjson.Quote(sample)) || hasSpecialFormat(f):
		return guessFromVar(f, r, "the server wants it in a form of its own")
	case r != riskPath && strings.HasPrefix(g.Rule, "{one_of") && !f.required:
		g.Note += " A caller who leaves it out gets the server's default. If that\ncould be another tenant's, write optional: false."
	}
	return g
}

// newGuess returns a guess that is doubtful unless the argument's name leaves no doubt of what it is.
func newGuess(path, rule string, r risk, named bool) guess {
	if !named {
		return guess{Path: path, Rule: rule, Doubtful: true, Note: "This may be " + string(r) + ", but its name could mean something else."}
	}
	return guess{Path: path, Rule: rule, Note: "This looks like " + string(r) + "."}
}

// guessFromVar is the doubtful guess for an argument whose values only the operator can know.
func guessFromVar(f field, r risk, why string) guess {
	return guess{
		Path: f.path, Rule: `{one_of: "{vars.` + f.name + `}"` + optionalIfItIs(f) + "}", Doubtful: true,
		Note: "This may be " + string(r) + ", but " + why + ".\nTo use the rule, give each tenant the var.",
	}
}

// optionalIfItIs returns the key that keeps a rule from refusing an absent or null value, or an empty list, that the server takes.
func optionalIfItIs(f field) string {
	if f.required && !f.nullable() && !strings.Contains(f.path, "[]") {
		return ""
	}
	return ", optional: true"
}

// namesIt reports whether f's name says that f is the risky thing itself, as
// repo_id does and repo_description does not.
func namesIt(tool string, f field) bool {
	noun := f.noun()
	if noun == "source" || noun == "destination" || noun == "root" {
		context := wordsOf(tool + " " + f.description)
		return len(without(context, pathHints)) < len(context)
	}
	return riskOfWord(noun) == f.risk() && !slices.Contains(vagueNouns, noun)
}

// isRelative reports whether the server seems to take a path from a folder of its own choice, or from the root of a repository.
func isRelative(f field, besideRepository bool) bool {
	name, described := splitSuffixes(wordsOf(f.name)), wordsOf(f.description)
	if slices.Contains(described, "absolute") {
		return false
	}
	return slices.Contains(described, "relative") || slices.Contains(name, "name") || slices.Contains(name, "names") ||
		(besideRepository && !slices.ContainsFunc(name, func(w string) bool { return riskOfWord(w) == riskRepository }))
}

// hasSpecialFormat reports whether the schema asks for a format such as uuid, email or uri, which no sample has.
func hasSpecialFormat(f field) bool {
	return slices.ContainsFunc(f.branches, func(b subschema) bool {
		return b.text("format") != "" && !strings.HasSuffix(b.text("format"), "path")
	})
}
