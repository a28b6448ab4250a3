package inspect

import (
	"regexp"
	"slices"
	"strings"
)

// A risk is what an argument looks like, by its name.
type risk string

const (
	riskTenant     risk = "a tenant"
	riskNamespace  risk = "a namespace"
	riskRepository risk = "a repository"
	riskCredential risk = "an identity"
	riskUser       risk = "a user's identity"
	riskPath       risk = "a path"
	riskUnread     risk = "too large a schema to check"
)

var (
	word        = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	acronym     = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
	runTogether = regexp.MustCompile(`(?i)(\w)(ids?|names?|slug|path|payload)\b`)
	riskyWords  = []struct {
		risk  risk
		words []string
	}{
		{riskPath, strings.Fields("path paths file files dir dirs directory directories folder folders root cwd workdir source destination")},
		{riskCredential, strings.Fields("jwt claims credentials impersonate")},
		{riskTenant, strings.Fields("tenant tenants org orgs organization organisation account accounts customer customers company team project")},
		{riskNamespace, strings.Fields("namespace namespaces ns")},
		{riskRepository, strings.Fields("repo repos repository repositories")},
		{riskUser, strings.Fields("user users uid owner principal identity actor agent sub")},
	}
	// suffixes say in which form an argument names a thing, and not which thing.
	suffixes = strings.Fields("id ids uuid name names slug payload")
)

// wordsOf splits a name such as repoPath or repo_path into its words, in lower case.
func wordsOf(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(word.FindAllString(acronym.ReplaceAllString(name, "$1 $2"), -1), " ")))
}

// splitSuffixes is wordsOf for a name such as filename or orgid.
func splitSuffixes(words []string) []string {
	return strings.Fields(runTogether.ReplaceAllString(strings.Join(words, " "), "$1 $2"))
}

func riskOfWord(w string) risk {
	for _, candidate := range riskyWords {
		if slices.Contains(candidate.words, w) {
			return candidate.risk
		}
	}
	return ""
}

// noun returns the word that says what the argument is: repo for source_repo_id, and type for file_type.
func (f field) noun() string {
	words := wordsOf(f.name)
	for len(words) > 0 {
		last := words[len(words)-1]
		parts := splitSuffixes([]string{last})
		switch words = words[:len(words)-1]; {
		case slices.Contains(suffixes, last):
		case riskOfWord(last) != "" || len(parts) == 1:
			return last
		default:
			words = append(words, parts...)
		}
	}
	return ""
}

// risk is empty for a field that looks harmless. A list is judged by its elements.
func (f field) risk() risk {
	if f.unread {
		return riskUnread
	}
	if len(f.kinds) > 0 && !slices.ContainsFunc(f.kinds, func(kind string) bool { return kind != "boolean" && (kind != "array" || f.open) }) {
		return ""
	}
	words := wordsOf(f.name)
	words = append(words, splitSuffixes(words)...)
	// Before another word, sub is a prefix, as in sub_issue_id, and not a token's subject.
	words = slices.DeleteFunc(words, func(w string) bool { return w == "sub" && f.noun() != "sub" })
	fits := func(r risk) bool { return r != "" && (r != riskPath || f.mayHoldPath(words)) }
	if r := riskOfWord(f.noun()); fits(r) {
		return r
	}
	if f.enumerated() {
		return "" // such as owner_type
	}
	for _, candidate := range riskyWords {
		if fits(candidate.risk) && len(without(words, candidate.words)) < len(words) {
			return candidate.risk
		}
	}
	return ""
}

// mayHoldPath is false for a file_id, a number, a choice among fixed values, and
// an object whose keys are all declared, and so are judged one by one.
func (f field) mayHoldPath(words []string) bool {
	return len(words) > 0 && words[len(words)-1] != "id" && !f.enumerated() && (f.mayBe("string") || f.open)
}
