package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"mcp-gateway/internal/config"
	"mcp-gateway/internal/lock"
	"mcp-gateway/policy"
)

// maxSurveys bounds the upstreams that are asked at once. Each may start a process.
const maxSurveys = 4

// A Renewal is what the servers offer now, beside what the lock says.
type Renewal struct {
	Report
	// Name is the lock file's path, as the policy gives it. Unreadable says why that file is missing or damaged, or is nil.
	Name       string
	Unreadable error
	// Kept lists the upstreams that could not be listed, and keep their entries.
	Kept []string

	path, policyPath string
	before, after    lock.File
	secrets          *Secrets
}

// RenewLock lists each upstream that belongs in the lock of the policy at path.
// It writes nothing. as is as for CheckLive.
func RenewLock(ctx context.Context, path, as string) (*Renewal, error) {
	r := &Renewal{secrets: &Secrets{}, after: lock.File{}, policyPath: path}
	options := r.secrets.watch()
	options.WithoutLock = true
	s, err := rehearse(path, options)
	if err != nil {
		return nil, err
	}
	r.secrets.rememberCredentials(s.File)
	r.secrets.rememberLines(path)
	r.secrets.compile()
	err = r.survey(ctx, s, as)
	s.closeAndExplain(&r.Report, r.secrets)
	return r, err
}

// A survey is what one upstream showed to each of its callers. For each, either the server or the error is set.
type survey struct {
	upstream string
	callers  []*policy.Caller
	servers  []*lock.Server
	errs     []error
}

func (r *Renewal) survey(ctx context.Context, s *rehearsal, as string) error {
	if r.path, r.Name = s.LockPath, s.Relative(s.LockPath); r.path == "" {
		return fmt.Errorf("%s names no lock; add the line: lock: gateway.lock", s.Path)
	}
	named, err := readLister(s.File, as)
	if err != nil {
		return err
	}
	r.before, r.Unreadable = lock.Read(r.path)
	if r.Unreadable != nil && !errors.Is(r.Unreadable, fs.ErrNotExist) {
		r.warnf(policy.Source{}, "the old lock is not used: %v", r.Unreadable)
	}
	var surveys []*survey
	var group errgroup.Group
	group.SetLimit(maxSurveys)
	for _, u := range s.Upstreams {
		if !s.Locks(u.Name) {
			continue
		}
		each := &survey{upstream: u.Name, callers: surveyors(s.File, u.Name, named)}
		surveys = append(surveys, each)
		group.Go(func() error {
			for _, caller := range each.callers {
				server, err := s.surveyAs(ctx, u.Name, caller)
				each.servers, each.errs = append(each.servers, server), append(each.errs, err)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var alone []string
	for _, each := range surveys {
		if r.takeUp(s, each) && len(each.callers) == 1 {
			alone = append(alone, each.upstream)
		}
	}
	if alone != nil {
		r.warnf(policy.Source{}, "only one tenant reaches %s, so no two tenants' lists were compared; run this again when a second one does", strings.Join(alone, ", "))
	}
	if len(r.Kept) > 0 && len(r.Kept) == len(surveys) {
		r.errorf(policy.Source{}, "no upstream could be listed")
	}
	return nil
}

// takeUp puts an upstream's entry into the new lock, and reports whether it came from the server.
func (r *Renewal) takeUp(s *rehearsal, each *survey) (listed bool) {
	name, at := each.upstream, s.Declared[config.UpstreamKey(each.upstream)]
	failure := func(i int) string {
		return fmt.Sprintf("upstream %s, asked for tenant %s: %v", name, each.callers[i].Tenant, withHint(each.errs[i], s.settings(name), each.callers[i]))
	}
	first := slices.Index(each.errs, nil)
	if first < 0 {
		why := "upstream " + name + " was not asked, because no tenant of the file admits the caller"
		if each.callers != nil {
			why = failure(0)
		}
		if r.after[name] = r.before[name]; r.before[name] == nil {
			r.errorf(at, "%s; to go on without it, give it lock: false", why)
		} else {
			r.warnf(at, "%s; it keeps its entry", why)
			r.Kept = append(r.Kept, name)
		}
		r.blame(name)
		return false
	}
	server := each.servers[first]
	for i, other := range each.servers {
		if other == nil {
			r.warnf(at, "%s; its lists for two tenants were not compared", failure(i))
			r.blame(name)
		} else if differences := lock.Compare(server, other); differences != nil {
			r.errorf(at, "upstream %s shows tenant %s other text than tenant %s (%s), and a lock would show one tenant's text to the other. "+
				"Give it lock: false, or give each tenant a dedicated upstream", name, each.callers[i].Tenant, each.callers[first].Tenant, r.secrets.hide(differences[0].Brief()))
		}
	}
	if reference := r.secrets.credentialIn(string(lock.File{name: server}.Encode())); reference != "" {
		r.errorf(at, "upstream %s repeats the value of %s in what it lists, and a lock must hold no secret; mend the server, or give it lock: false", name, reference)
	}
	r.after[name] = server
	return true
}

// Write replaces the lock file. The Renewal must not have failed.
func (r *Renewal) Write() error { return lock.Write(r.path, r.after.Encode()) }

// TryPolicy loads the policy with the lock that Write has written. A server's new tool can clash with a name of the policy's.
func (r *Renewal) TryPolicy() error {
	s, err := rehearse(r.policyPath, config.Options{})
	if err == nil {
		s.closeAndExplain(&Report{}, r.secrets)
	}
	return err
}

// Changes words how the servers differ from the lock. It is empty if they do not.
func (r *Renewal) Changes() string { return lockChanges(r.before, r.after, r.secrets) }

// Summary counts what the new lock holds.
func (r *Renewal) Summary() string {
	tools := 0
	for _, server := range r.after {
		tools += len(server.Names(lock.Tools))
	}
	summary := counted(len(r.after), "upstream") + ", " + counted(tools, "tool")
	if r.Kept != nil {
		summary += "; not reached: " + strings.Join(r.Kept, ", ")
	}
	return summary
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
