package audit

import (
	"slices"
	"strings"
	"sync"
)

const maxRecent = 100

// Recent remembers the last records. The zero value is ready to use.
type Recent struct {
	mu      sync.Mutex
	records []Record
	next    int
}

// Add keeps a copy of r.
func (all *Recent) Add(r *Record) {
	own := *r
	for _, text := range []*string{&own.Subject, &own.Method, &own.Name, &own.Cause} {
		if len(*text) > MaxText {
			*text = strings.ToValidUTF8((*text)[:MaxText], "") + "…"
		}
	}
	own.Name = strings.Clone(own.Name) // it may be the short start of a long URI
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.records) < maxRecent {
		all.records = append(all.records, own)
	} else {
		all.records[all.next] = own
	}
	all.next = (all.next + 1) % maxRecent
}

// List returns the records, the newest first.
func (all *Recent) List() []Record {
	all.mu.Lock()
	defer all.mu.Unlock()
	list := slices.Concat(all.records[all.next:], all.records[:all.next])
	slices.Reverse(list)
	return list
}
