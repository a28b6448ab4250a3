package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/backend/catalog"
	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

var statusHints = map[int]string{
	http.StatusUnauthorized:       "; it wants a credential in headers, or cannot verify the assertion",
	http.StatusForbidden:          "; it refuses the credential, or checks Host, as servers that expect localhost do",
	http.StatusNotFound:           "; check the path of its URL",
	http.StatusMethodNotAllowed:   "; check the path of its URL, and whether it needs transport: sse",
	http.StatusMisdirectedRequest: "; it checks Host, so set host",
}

// statusOf returns the HTTP status that err stands for, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*catalog.RefusedError](err); ok && refusal.Status.Rejected() {
		return int(refusal.Status)
	}
	status, _ := errors.AsType[backend.StatusError](err)
	return int(status)
}

// withHint words for the operator why the listing of u failed for caller, with the usual remedy.
func withHint(err error, u upstream.Config, caller *policy.Caller) error {
	if _, ok := errors.AsType[*template.Error](err); ok {
		return fmt.Errorf(`%w; name a caller who has it, as in --as '{"claims": {"NAME": "VALUE"}}'`, err)
	}
	status := statusOf(err)
	if status == 0 {
		return err
	}
	hint := statusHints[status]
	if status == http.StatusUnauthorized && slices.ContainsFunc(u.Headers, func(h upstream.Header) bool { return strings.Contains(h.Value, "{credential}") }) {
		hint = "; it refuses the credential in " + credentialVariable(u.Name)
	}
	if redirect, ok := errors.AsType[*backend.RedirectError](err); ok {
		hint = redirectHint(redirect, u, caller)
	}
	return fmt.Errorf("it answered %d %s%s", status, http.StatusText(status), hint)
}

// redirectHint names the URL that a redirect from u leads to.
func redirectHint(redirect *backend.RedirectError, u upstream.Config, caller *policy.Caller) string {
	const intro = "; the gateway follows no redirect"
	// Which replica answered is not known, so the advice is for the first.
	source, err := template.Parse(u.URLs[0])
	if err != nil {
		return intro
	}
	rendered, _ := source.Text(caller, template.Path) // the request was sent, so this has worked before
	from, err := url.Parse(rendered)
	if err != nil {
		return intro
	}
	to, err := from.Parse(redirect.Location)
	if err != nil || (to.Scheme != "http" && to.Scheme != "https") {
		return intro
	}
	to.User, to.Fragment = nil, ""
	// A server builds the Location from the Host that it was sent, and one behind
	// a proxy that ends TLS takes itself for plain HTTP. Neither is where to go.
	if strings.EqualFold(to.Host, cmp.Or(u.Host, from.Host)) {
		if to.Host = from.Host; from.Scheme == "https" {
			to.Scheme = from.Scheme
		}
	}
	switch {
	case redirect.Status == http.StatusFound || redirect.Status == http.StatusSeeOther:
		to.RawQuery = "" // that of a sign-in page is long, and holds its state
		return fmt.Sprintf("%s: use %.500s as the URL, or send a credential if that is a sign-in page", intro, to)
	case !source.Constant():
		return fmt.Sprintf("%s: this tenant's URL should be %.500s, so change url and keep its placeholders", intro, to)
	}
	return fmt.Sprintf("%s: use %.500s as the URL", intro, to)
}
