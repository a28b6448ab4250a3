package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcp-gateway/internal/overlay"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

var upstreamName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (d *decoder) upstreams(n node) {
	var entries []node
	for _, entry := range d.nonEmptyPairs(n) {
		before := len(d.problems)
		u, runnable := d.upstream(entry)
		d.names.upstreams.declare(u.Name)
		d.file.Declared[UpstreamKey(u.Name)] = entry.name().source()
		d.file.Upstreams = append(d.file.Upstreams, u)
		if len(d.problems) == before {
			d.finalChecks = append(d.finalChecks, func() { d.checkUpstream(entry.name(), runnable) })
		}
		entries = append(entries, entry)
	}
	d.finalChecks = append(d.finalChecks, func() { d.checkUpstreamUse(entries) })
}

// checkUpstreamUse warns of an upstream that no route uses, and of a dedicated
// upstream that has the URL of a shared one.
func (d *decoder) checkUpstreamUse(entries []node) {
	shared, dedicated := map[string]bool{}, map[string]bool{}
	for _, route := range d.file.Rules.Routes {
		shared[route.Upstream] = true
		for _, name := range route.Dedicated {
			dedicated[name] = true
		}
	}
	sharedURLs := map[string]string{}
	for _, u := range d.file.Upstreams {
		for _, url := range u.URLs {
			if shared[u.Name] && !strings.Contains(url, "{") {
				sharedURLs[url] = u.Name
			}
		}
	}
	for i, u := range d.file.Upstreams {
		if !shared[u.Name] && !dedicated[u.Name] {
			d.warnf(entries[i].name(), "no route uses the upstream %s", u.Name)
		}
		for _, url := range u.URLs {
			if other := sharedURLs[url]; other != "" && dedicated[u.Name] {
				d.warnf(entries[i].name(), "the upstream %s is dedicated, but has the same url as the shared %s", u.Name, other)
			}
		}
	}
}

// upstream reads one upstream. runnable is a copy for checkUpstream, with
// stand-ins for the values that an offline load lacks.
func (d *decoder) upstream(n node) (u, runnable upstream.Config) {
	u.Name = n.key.Value
	if !upstreamName.MatchString(u.Name) {
		d.errorf(n.name(), "the name of an upstream is 1 to 64 letters, digits, dots, underscores or hyphens")
	}
	var presented overlay.Config
	var credential *Credential
	found := d.object(n, fields{
		"url":              set(&u.URLs, each(d, d.tenantTemplate)),
		"host":             set(&u.Host, d.text),
		"credential":       func(n node) { credential = d.credential(n, u.Name) },
		"identity_headers": set(&u.NoIdentityHeaders, d.negated),
		"assertion":        set(&u.Assertion, d.assertion),
		"timeout":          set(&u.Timeout, d.duration),
		"tls":              set(&u.TLS, d.upstreamTLS),
		"connections":      func(n node) { u.SharedConnections = d.choice("tenant", "shared")(n) == "shared" },
		"sessions":         func(n node) { u.Held = d.choice("pass", "held")(n) == "held" },
		"transport":        func(n node) { u.SSE = d.choice("http", "sse")(n) == "sse" },
		"idle":             set(&u.Idle, d.duration),
		"per":              func(n node) { u.PerCaller = d.choice("tenant", "caller")(n) == "caller" },
		"ephemeral":        set(&u.Ephemeral, d.boolean),
		"lock": func(n node) {
			if d.negated(n) {
				d.file.unlocked = append(d.file.unlocked, u.Name)
			}
		},
		"instructions":   set(&presented.Instructions, d.wording),
		"output_schemas": set(&presented.NoOutputSchemas, d.negated),
		"tools":          func(n node) { presented.Tools = d.toolOverlays(u.Name, n) },
		// These four are read below, once per and credential are known.
		"headers": func(node) {},
		"command": func(node) {},
		"dir":     func(node) {},
		"env":     func(node) {},
	})
	if headers, ok := found["headers"]; ok {
		for _, value := range d.pairs(headers) {
			u.Headers = append(u.Headers, upstream.Header{Name: value.key.Value, Value: d.credentialTemplate(value, credential != nil, d.template)})
		}
	}
	// A client that met the server before it was connected has no session there, unless the gateway holds it.
	if _, chosen := found["sessions"]; !chosen && credential.Stored() && u.URLs != nil {
		u.Held = true
	}
	d.transport(found, &u)
	d.process(n, found, &u, credential)
	if credential != nil {
		d.placeCredential(credential, found, &u)
	}
	d.setOverlay(u.Name, presented)

	runnable = u
	if d.lacks(found["url"]) {
		runnable.URLs = []string{"https://unset.invalid"}
	}
	if d.lacks(found["host"]) {
		runnable.Host = ""
	}
	if slices.ContainsFunc([]string{u.TLS.CAFile, u.TLS.CertFile, u.TLS.KeyFile}, d.absent) {
		runnable.TLS = upstream.TLSConfig{}
	}
	return u, runnable
}

// transport checks that the old SSE transport fits the upstream's other keys, and holds its sessions.
func (d *decoder) transport(found map[string]node, u *upstream.Config) {
	if value, ok := found["transport"]; ok && u.Command != nil {
		d.errorf(value, "this goes with url")
	}
	if value, ok := found["sessions"]; ok && u.SSE && !u.Held && !d.lacks(value) {
		d.errorf(value, "the session with transport: sse is always held")
	}
	u.Held = u.Held || u.SSE
}

func (d *decoder) assertion(n node) *upstream.AssertionConfig {
	a := &upstream.AssertionConfig{}
	if n.Tag == "!!bool" {
		d.errorf(n, "write {} for an assertion with the defaults, or remove the key for none")
		return a
	}
	d.object(n, fields{
		"header": func(n node) {
			if header := d.token(n); !d.lacks(n) {
				a.Header = header
			}
		},
		"audience": set(&a.Audience, d.text),
		"claims":   set(&a.Claims, d.jsonObject(d.template)),
		"extra": set(&a.Extra, each(d, func(n node) (extra upstream.ExtraClaims) {
			d.object(n, fields{"who": set(&extra.Who, d.who), "claims": set(&extra.Claims, d.jsonObject(d.template))}, "who", "claims")
			return extra
		})),
	})
	return a
}

// trialKey is a throwaway key that lets checkUpstream compile an assertion. It signs nothing.
var trialKey = sync.OnceValue(seal.Secrets{seal.NewSecret()}.SigningKeys)

// checkUpstream compiles an upstream as the gateway will, to learn what it would refuse.
func (d *decoder) checkUpstream(at node, config upstream.Config) {
	env := upstream.Environment{Policy: d.file.Policy}
	if config.Assertion != nil {
		env.SigningKey = trialKey()[0]
	}
	pool := upstream.NewPool(upstream.Options{})
	defer pool.Close()
	var problem policy.Problem
	if _, err := pool.New(config, env); errors.As(err, &problem) {
		d.problems = append(d.problems, problem)
	} else if err != nil {
		d.errorf(at, "%v", err)
	}
}
