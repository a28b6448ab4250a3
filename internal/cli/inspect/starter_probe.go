package inspect

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"mcp-gateway/internal/cli/editorlist"
	"mcp-gateway/internal/config"
	"mcp-gateway/internal/seal"
)

// An offer is what a server of an editor's list says that it has.
type offer struct {
	tools []listed
	// HasPrompts and HasResources are for the template.
	HasPrompts, HasResources bool
	// uris holds those of its resources, its resource templates and its tools' user interfaces.
	uris []string
}

// probeFile is a policy around one upstream. The folder, the secret and the token are new each time.
const probeFile = `version: 1
state_dir: %s
secret: %s
auth: {tokens: {subject: local, token: %s}}
routes: {path: /mcp, upstream: %s, allow: {tools: "*"}}
upstreams:%s
`

// probe fills in m's offer, or else its Failure. It returns the end of a failed process's stderr, if that is safe to show.
func (m *member) probe(ctx context.Context) (stderr []string) {
	stderr, err := m.ask(ctx)
	if err != nil && m.URL != nil && !m.SSE && refusesPost(statusOf(err)) {
		m.SSE = true
		if _, again := m.ask(ctx); again == nil {
			return nil
		}
		m.SSE = false
	}
	if err == nil {
		return nil
	}
	m.Failure = plain(m.explain(err))
	if m.Variables != nil {
		return nil // the process may have quoted a secret
	}
	return stderr
}

// ask lists the server through the very entry that the starter file will have, with a HOME that is removed afterwards.
func (m *member) ask(ctx context.Context) (stderr []string, err error) {
	entry, err := m.Section("upstream")
	if err != nil {
		return nil, err
	}
	if m.Command != nil {
		// The gateway's own removal copes with the read-only folders that package managers leave.
		entry += "\n    ephemeral: true"
	}
	stateDir, err := os.MkdirTemp("", "mcp-gateway-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(stateDir) }()
	content := fmt.Appendf(nil, probeFile, config.Quote(stateDir), config.Quote(string(seal.NewSecret())), rand.Text(), yamlName(m.Key), entry)
	s, err := rehearse("init", config.Options{Content: content, LookupEnv: m.lookUp})
	if err != nil {
		return nil, err
	}
	server, caller := s.Servers[m.Key], listers(s.File, &s.Rules.Routes[0], config.Question{})[m.Key]
	l, err := list(ctx, server, caller)
	if err == nil {
		m.offer = offer{tools: l.tools, HasPrompts: l.prompts != nil}
		m.listResources(ctx, server, caller)
	} else {
		err = &listError{cause: err, hinted: withHint(err, s.Upstreams[0], caller)}
	}
	// Once the process has been stopped, all of its stderr is in.
	s.pool.Close()
	return s.stderr.end(m.Key, &Secrets{}), err
}

func (m *member) lookUp(name string) (string, bool) {
	for _, v := range m.Variables {
		if v.Name == name {
			return v.Value, true
		}
	}
	return "", false
}

// repeatsSecret reports whether text, which the server has chosen, holds the value of one of the server's variables.
func (m *member) repeatsSecret(text string) bool {
	return slices.ContainsFunc(m.Variables, func(v *editorlist.Variable) bool {
		secret := strings.TrimPrefix(v.Value, "Bearer ")
		return len(secret) >= minSecret && strings.Contains(text, secret)
	})
}

// A listError is a failed listing, worded with the usual remedy.
type listError struct{ cause, hinted error }

func (e *listError) Error() string { return e.hinted.Error() }
func (e *listError) Unwrap() error { return e.cause }

var processEnded = regexp.MustCompile(`the process ended \((?:exit status \d+|signal: [a-z]+)\)$`)

// explain says why the server could not be listed.
//
// A server may quote its secrets in any encoding, and so may an error about its
// address. If it has any variable, the reason therefore has only the gateway's own words.
func (m *member) explain(err error) string {
	_, noHost := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	problems, unloadable := errors.AsType[config.Errors](err)
	const advice = "; to see more, remove the comment marks from its entry and run check --live"
	switch status := statusOf(err); {
	case unloadable:
		return "its settings do not load: " + problems[0].Message
	case m.Command != nil && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)):
		return "its program was not found; install it, or put its folder on PATH"
	case status == http.StatusUnauthorized:
		return "it answered 401 Unauthorized; it wants a valid credential in headers, and a sign-in that the editor made does not carry over"
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("it did not answer within %.0f seconds", listTimeout.Seconds())
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens at its address"
	case noHost:
		return "its host name could not be resolved"
	case untrusted:
		return "its TLS certificate is not trusted; tls.ca_file names another authority"
	case m.Variables == nil:
		return fmt.Sprintf("%.500v", err)
	case status != 0:
		return fmt.Sprintf("it answered %d %s%s", status, http.StatusText(status), advice)
	case processEnded.MatchString(err.Error()):
		return processEnded.FindString(err.Error()) + advice
	}
	return "it gave no list of tools" + advice
}
