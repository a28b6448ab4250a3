package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mcp-gateway/internal/account/login"
	"mcp-gateway/internal/config"
)

// Limits on a client's metadata.
const (
	maxRedirects   = 10
	maxRedirectURI = 512
	maxClientName  = 80
	maxClientID    = 2048
)

// A client is the metadata that an MCP client gives about itself. Nobody
// vouches for it.
type client struct {
	Name      string   `json:"client_name,omitempty"`
	Redirects []string `json:"redirect_uris"`
	// publisher is the host that served the metadata document, if there is one.
	// Unlike the name, it is verified, by TLS.
	publisher string
}

func (c *client) validate() *Error {
	if len(c.Redirects) == 0 || len(c.Redirects) > maxRedirects {
		return &Error{Code: "invalid_redirect_uri", Description: fmt.Sprintf("give 1 to %d redirect_uris", maxRedirects)}
	}
	for _, uri := range c.Redirects {
		if _, err := parseRedirect(uri); err != nil {
			return &Error{Code: "invalid_redirect_uri", Description: err.Error()}
		}
	}
	// Invisible characters, and those that reorder text, could disguise the name on
	// the consent page.
	name := []rune(strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, c.Name)))
	c.Name = string(name[:min(len(name), maxClientName)])
	return nil
}

// unsafeSchemes run code, read files or leave the machine in the clear.
var unsafeSchemes = []string{
	"about", "blob", "content", "data", "file", "filesystem", "ftp", "intent", "jar", "javascript", "mailto", "smb", "vbscript", "view-source", "ws", "wss",
}

// browserSchemes make a browser or the system open a website, which would take
// a code off the machine past redirect_hosts and the consent page's warning.
var browserSchemes = regexp.MustCompile(`^(web\+|ext\+|ms-|search($|-)|microsoft-edge|googlechrome|firefox|opera($|-)|brave$)|.https?$`)

func parseRedirect(uri string) (*url.URL, error) {
	u, err := url.Parse(uri)
	switch {
	case err != nil || len(uri) > maxRedirectURI || u.Scheme == "" || u.User != nil || u.Opaque != "" ||
		strings.ContainsFunc(uri, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`#\"<>`, r) }):
		return nil, fmt.Errorf("a redirect URI must be absolute, in ASCII, at most %d bytes, with no user or fragment", maxRedirectURI)
	case slices.Contains(unsafeSchemes, u.Scheme), browserSchemes.MatchString(u.Scheme),
		u.Scheme == "http" && !loopback(u), u.Scheme == "https" && u.Hostname() == "":
		return nil, errors.New("a redirect URI must use https, http on loopback, or the scheme of an app")
	}
	return u, nil
}

func loopback(u *url.URL) bool {
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname())
}

// onTheWeb reports whether a code sent to u leaves the user's machine.
func onTheWeb(u *url.URL) bool { return u.Scheme == "https" && !loopback(u) }

// redirect parses uri and checks that the client registered it. On loopback the
// port may differ, since a native client listens on whichever port is free.
func (c *client) redirect(uri string, settings *config.Login) (*url.URL, error) {
	if uri == "" && len(c.Redirects) == 1 {
		uri = c.Redirects[0]
	}
	u, err := parseRedirect(uri)
	if err != nil {
		return nil, err
	}
	// redirect_hosts applies to app schemes too. Some apps, such as calendars,
	// fetch the host in their link, and no list of such schemes is complete.
	if u.Host != "" && !loopback(u) && settings.RedirectHosts != nil && !slices.Contains(settings.RedirectHosts, strings.ToLower(u.Hostname())) {
		return nil, errors.New("the redirect URI's host is not among redirect_hosts")
	}
	for _, registered := range c.Redirects {
		r, _ := parseRedirect(registered)
		if registered == uri || (u.Scheme == "http" && r.Scheme == "http" && u.Hostname() == r.Hostname() && u.RequestURI() == r.RequestURI()) {
			return u, nil
		}
	}
	return nil, errors.New("the redirect URI is not one that the client registered")
}

// registeredPrefix starts the id of a registered client. A random part and the
// client's metadata follow, so registrations need no storage and cannot fill
// the store. The id is not signed: anybody may register, so forging one gains
// nothing.
const registeredPrefix = "c1."

func (c *client) id() (string, error) {
	var metadata bytes.Buffer
	encoder := json.NewEncoder(&metadata)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(c)
	return registeredPrefix + rand.Text()[:16] + "." + base64.RawURLEncoding.EncodeToString(bytes.TrimSpace(metadata.Bytes())), err
}

// client returns the metadata for a client id, from its metadata document or
// from the id itself.
func (b *Broker) client(ctx context.Context, id string, settings *config.Login) (*client, error) {
	if len(id) > maxClientID {
		return nil, errors.New("the client id is too long")
	}
	if strings.HasPrefix(id, "https://") && settings.ClientDocuments {
		return b.documents.get(ctx, id)
	}
	rest, registered := strings.CutPrefix(id, registeredPrefix)
	_, encoded, _ := strings.Cut(rest, ".")
	metadata, err := base64.RawURLEncoding.DecodeString(encoded)
	var c client
	if !registered || err != nil || json.Unmarshal(metadata, &c) != nil || c.validate() != nil {
		return nil, errors.New("the client id is not one that this gateway gave out")
	}
	return &c, nil
}

func hashClientID(id string) string {
	sum := sha256.Sum256([]byte(id))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Register is the endpoint of RFC 7591. Every client is public, whatever it asks for.
func (b *Broker) Register(r *login.Request) error {
	r.LimitBody()
	var request struct {
		client
		GrantTypes []string `json:"grant_types"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return &Error{"invalid_client_metadata", "the body must be a JSON object of client metadata, at most 16 KiB", err}
	}
	if request.GrantTypes != nil && !slices.Contains(request.GrantTypes, grantTypes[0]) {
		return &Error{Code: "invalid_client_metadata", Description: "grant_types must include authorization_code"}
	}
	if err := request.validate(); err != nil {
		return err
	}
	id, err := request.id()
	if err != nil || len(id) > maxClientID {
		return &Error{"invalid_client_metadata", "client_name and redirect_uris together must be under 1400 bytes", err}
	}
	writeJSON(r.W, http.StatusCreated, struct {
		client
		ID            string   `json:"client_id"`
		IssuedAt      int64    `json:"client_id_issued_at"`
		AuthMethod    string   `json:"token_endpoint_auth_method"`
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{request.client, id, b.login.Now().Unix(), "none", grantTypes, []string{"code"}})
	return nil
}

func (c *client) displayName() string { return cmp.Or(c.Name, c.publisher, "An unnamed client") }
