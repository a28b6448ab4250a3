package upstream

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/template"
	"mcp-gateway/policy"
)

const (
	// restPeriod is how long a replica that could not be reached is left out.
	restPeriod = 2 * time.Second
	// maxReplicaBytes bounds the URLs whose health is remembered. Templates can make many.
	maxReplicaBytes = 16 << 20
)

// A replica is one URL, and what is known of its health.
type replica struct {
	id        string // stands for the URL in sealed ids
	url       *url.URL
	target    string
	source    string       // the URL as the file has it, which may be a template
	downUntil atomic.Int64 // Unix nanoseconds; zero while it is up
}

// replica returns the same value each time for a URL, so that what is known of its health is kept.
func (p *Pool) replica(rawURL, source string) (*replica, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.replicas[rawURL]; r != nil {
		return r, nil
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	if p.replicas == nil || p.replicaBytes >= maxReplicaBytes {
		p.replicas, p.replicaBytes = map[string]*replica{}, 0
	}
	p.replicaBytes += 300 + 2*len(rawURL)
	sum := sha256.Sum256([]byte(rawURL))
	r := &replica{id: hex.EncodeToString(sum[:6]), url: u, source: source, target: u.RequestURI()}
	p.replicas[rawURL] = r
	return r, nil
}

func parseURL(rawURL string) (*url.URL, error) {
	u, err := url.Parse(rawURL)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.Fragment != "" || strings.Contains(rawURL, " "):
		return nil, errors.New("url must look like http://host:port/path")
	case u.User != nil:
		return nil, errors.New("url cannot hold a user or password; send credentials by headers")
	}
	return u, nil
}

// usable reports whether to try r now. When a rest is over, one call goes
// first, so that the others do not all wait on a replica that is still dead.
func (r *replica) usable(now func() time.Time) bool {
	until := r.downUntil.Load()
	return until == 0 || (now().UnixNano() >= until && r.downUntil.CompareAndSwap(until, now().Add(restPeriod).UnixNano()))
}

// An address is a URL from the configuration: one replica, or one for each tenant.
type address struct {
	fixed    *replica
	template *template.Template
	source   string
}

func (p *Pool) newAddress(source string) (address, error) {
	t, err := template.Parse(source)
	if err != nil {
		return address{}, err
	}
	sample := ""
	for _, part := range t.Parts {
		sample += part.Literal
		if part.Name != "" {
			sample += "1"
		}
	}
	if !t.Constant() {
		_, err := parseURL(sample)
		return address{template: t, source: source}, err
	}
	fixed, err := p.replica(sample, source)
	return address{fixed: fixed}, err
}

var (
	hostText = regexp.MustCompile(`^[a-z0-9.:-]+$`)
	dnsLabel = regexp.MustCompile(`^[a-z0-9-]+$`)
)

// resolve returns the replica that an address stands for when c calls.
func (p *Pool) resolve(a address, c *policy.Caller) (*replica, error) {
	if a.fixed != nil {
		return a.fixed, nil
	}
	rendered := ""
	for i := range a.template.Parts {
		part := &a.template.Parts[i]
		if part.Name == "" {
			rendered += part.Literal
			continue
		}
		value, err := part.Text(c, template.Path)
		if err != nil {
			return nil, err
		}
		// A dot in a tenant's id would name another host, and DNS ignores case.
		if inHost := strings.Count(rendered, "/") == 2 && !strings.Contains(rendered, "?"); !inHost {
			value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		} else if !hostText.MatchString(value) || (strings.Contains(value, c.Tenant) && !dnsLabel.MatchString(c.Tenant)) {
			return nil, &template.Error{Name: part.Name, Problem: "cannot stand in a host name for this tenant; use {tenant_label}"}
		}
		rendered += value
	}
	return p.replica(rendered, a.source)
}
