package live

import (
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/delegate"
	"mcp-gateway/upstream"
)

// A Status says how the last reload went.
type Status struct {
	// Loaded is when the snapshot that is served was loaded.
	Loaded time.Time
	// Err is why the file as it now stands is not served.
	Err error
	// NeedRestart lists the keys whose new values are not in effect.
	NeedRestart []string
}

// Status returns how the last reload went.
func (h *Holder) Status() Status { return *h.status.Load() }

// Reload reads the file now. If it is not valid or fails its tests, the last good one stays.
func (h *Holder) Reload() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	f, err := h.read()
	return h.apply(f, err)
}

// read loads the file. It notes the state of each input just before that input is read.
func (h *Holder) read() (*config.File, error) {
	options, inputs := h.options.Config, inputs{}
	options.Observe = inputs.observe
	f, err := config.Load(h.options.Path, options)
	h.watch = watch{inputs: inputs}
	return f, err
}

func (h *Holder) apply(f *config.File, err error) error {
	status, logger := h.Status(), h.options.Logger
	if err == nil {
		restart := keepFixed(f, h.Load().File)
		if err = h.install(f); err == nil {
			status.Loaded, status.NeedRestart = h.options.Clock.Now(), restart
		}
	}
	status.Err = err
	h.status.Store(&status)
	if err != nil {
		problems, located := errors.AsType[config.Errors](err)
		if !located {
			logger.Error("the policy was not reloaded; the last good one stays", "error", err)
		} else {
			logger.Error("the policy was not reloaded; the last good one stays", "error", problems[0], "errors", len(problems))
		}
		return err
	}
	h.warn(f)
	if status.NeedRestart != nil {
		logger.Warn("these keys keep their old values until a restart", "keys", status.NeedRestart)
	}
	logger.Info("reloaded the policy", "hash", f.Hash[:12], "tenants", len(f.Rules.Tenants), "routes", len(f.Rules.Routes))
	return nil
}

// keepFixed puts back the values that are bound at the start, and names those that differed.
func keepFixed(f, old *config.File) (keys []string) {
	keep(&keys, "listen", &f.Listen, old.Listen)
	keep(&keys, "admin.listen", &f.AdminListen, old.AdminListen)
	if (f.TLS == config.KeyPair{}) != (old.TLS == config.KeyPair{}) {
		keep(&keys, "tls", &f.TLS, old.TLS)
	}
	keep(&keys, "state_dir", &f.StateDir, old.StateDir)
	keep(&keys, "store", &f.Store, old.Store)
	keep(&keys, "audit.path", &f.AuditPath, old.AuditPath)
	keep(&keys, "limits.header_timeout", &f.Limits.HeaderTimeout, old.Limits.HeaderTimeout)
	keep(&keys, "limits.read_timeout", &f.Limits.ReadTimeout, old.Limits.ReadTimeout)
	keep(&keys, "limits.idle_timeout", &f.Limits.IdleTimeout, old.Limits.IdleTimeout)
	return keys
}

func keep[T comparable](keys *[]string, key string, value *T, old T) {
	if *value != old {
		*keys, *value = append(*keys, key), old
	}
}

// delegateFor returns the client of f's delegate, or nil. If the settings are
// unchanged it is the one in use, whose cached answers then outlast the reload.
func (h *Holder) delegateFor(f *config.File) (*delegate.Delegate, error) {
	if f.Delegate == nil {
		return nil, nil
	}
	if previous := h.Load(); previous != nil && reflect.DeepEqual(previous.Delegate, f.Delegate) {
		return previous.DelegateClient, nil
	}
	return delegate.New(*f.Delegate, h.options.Clock.Now)
}

// A Destination is what decides whose data a call to an upstream reaches.
type Destination struct {
	URLs []string
	// Vars is the placeholders, such as vars.host, that go into its address, process, headers or assertion.
	Vars []string
}

var usedVar = regexp.MustCompile(`\{(vars\.[^{}]+)\}`)

// Destination describes the upstream of this name, which must exist.
func (s *Snapshot) Destination(name string) Destination {
	u := &s.Upstreams[slices.IndexFunc(s.Upstreams, func(u upstream.Config) bool { return u.Name == name })]
	templates := slices.Concat(u.URLs, u.Command, []string{u.Dir}, slices.Collect(maps.Values(u.Env)))
	for _, header := range u.Headers {
		templates = append(templates, header.Value)
	}
	if u.Assertion != nil {
		templates = append(templates, string(u.Assertion.Claims))
		for _, extra := range u.Assertion.Extra {
			templates = append(templates, string(extra.Claims))
		}
	}
	d := Destination{URLs: u.URLs}
	for _, m := range usedVar.FindAllStringSubmatch(strings.Join(templates, "\n"), -1) {
		d.Vars = append(d.Vars, m[1])
	}
	return d
}
