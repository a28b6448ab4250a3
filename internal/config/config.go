// Package config reads the policy file: strict YAML in, the plain Config of
// each package out, and every mistake reported with its place.
package config

import (
	"cmp"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/seal"
	"mcp-gateway/policy"
	"mcp-gateway/upstream"
)

// A File is a policy file that has passed every check.
type File struct {
	Path string
	// Hash identifies the content that was read.
	Hash string

	Listen         string
	PublicURL      string // empty unless the file sets it
	AllowedOrigins []string
	Secrets        seal.Secrets
	StateDir       string
	Store          string // empty for the embedded one
	AuditPath      string // empty for stdout
	AuditRequired  bool
	Limits         Limits
	TLS            KeyPair
	TrustedProxies []netip.Prefix

	AdminListen string
	DrainDelay  time.Duration
	// Admins is AdminWho, compiled. Both are nil without an admin page.
	AdminWho policy.Who
	Admins   *policy.Grant

	Auth  authn.Config
	Login *Login // nil without auth.login
	// Advertised is the issuers that resource metadata names.
	Advertised []string
	// IssuerURLs resolves what a who may call an issuer.
	IssuerURLs map[string]string

	Rules     policy.Config
	Policy    *policy.Policy
	Upstreams []upstream.Config

	// Tests counts the tests, which have all passed.
	Tests int
	// Declared is where each issuer stands, by URL.
	Declared map[string]policy.Source

	Warnings []policy.Problem
	// Unset lists the variables and files that an offline load did without.
	Unset []string
	// gaps are the argument rules that an offline load could read only in part.
	gaps []gap
}

// Options say how to load.
type Options struct {
	// Content, if not nil, is read in place of the file.
	Content []byte
	// Offline does without the variables and files that are not there.
	Offline bool
	// LookupEnv defaults to os.LookupEnv.
	LookupEnv func(string) (string, bool)
	// Observe, if set, is told of each input just before it is read.
	Observe func(Input)
}

// An Input is a file, or a pattern of files, that a policy is made from.
type Input struct {
	Path string
	Glob bool
}

func (o Options) withDefaults() Options {
	if o.LookupEnv == nil {
		o.LookupEnv = os.LookupEnv
	}
	if o.Observe == nil {
		o.Observe = func(Input) {}
	}
	return o
}

// Relative returns path as from the file's folder, if it lies there.
func (f *File) Relative(path string) string {
	dir, _ := filepath.Abs(filepath.Dir(f.Path))
	return strings.TrimPrefix(path, dir+string(filepath.Separator))
}

// Errors is all that is wrong with a file, in the order of its lines.
type Errors []policy.Problem

// maxReported keeps a file that is wrong on every line from filling the screen.
const maxReported = 100

func (e Errors) Error() string {
	var lines []string
	for _, problem := range e[:min(len(e), maxReported)] {
		lines = append(lines, problem.Error())
	}
	if len(e) > maxReported {
		lines = append(lines, "… and more")
	}
	return strings.Join(lines, "\n")
}

// Load reads and checks the file at path. What is wrong inside it comes as Errors.
func Load(path string, options Options) (*File, error) {
	options = options.withDefaults()
	content := options.Content
	if content == nil {
		options.Observe(Input{Path: path})
		var err error
		if content, err = readLimited(path, maxFileSize); err != nil {
			return nil, err
		}
	}
	f := &File{Path: path, Listen: "127.0.0.1:8080", Limits: defaultLimits, IssuerURLs: map[string]string{authn.StaticIssuer: authn.StaticIssuer}}
	d := newDecoder(f, options)
	f.Declared = map[string]policy.Source{}
	f.StateDir = d.absolute(".mcp-gateway")
	if root, ok := d.parse(path, content); ok {
		d.root(root)
		d.compile()
	}
	f.Hash = hex.EncodeToString(d.hash.Sum(nil))
	slices.Sort(f.Unset)
	f.Unset = slices.Compact(f.Unset)

	slices.SortStableFunc(d.problems, func(a, b policy.Problem) int {
		return cmp.Or(cmp.Compare(a.Source.File, b.Source.File), a.Source.Line-b.Source.Line, a.Source.Column-b.Source.Column)
	})
	var errs Errors
	for _, problem := range slices.Compact(d.problems) {
		if problem.Warning {
			f.Warnings = append(f.Warnings, problem)
		} else {
			errs = append(errs, problem)
		}
	}
	if errs != nil {
		return nil, errs
	}
	return f, nil
}
