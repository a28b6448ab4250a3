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
	next    int // the index that the next record goes to
}

// Add keeps a copy of r, with long fields cut. It replaces the oldest record if there is no room.
func (recent *Recent) Add(r *Record) {
	own := *r
	for _, text := range []*string{&own.Subject, &own.Method, &own.Name, &own.Cause} {
		if len(*text) > MaxText {
			*text = strings.ToValidUTF8((*text)[:MaxText], "") + "…"
		}
	}
	own.Name = strings.Clone(own.Name) // a substring would keep all of a long URI in memory
	recent.mu.Lock()
	defer recent.mu.Unlock()
	if len(recent.records) < maxRecent {
		recent.records = append(recent.records, own)
	} else {
		recent.records[recent.next] = own
	}
	recent.next = (recent.next + 1) % maxRecent
}

// List returns the records, the newest first.
func (recent *Recent) List() []Record {
	recent.mu.Lock()
	defer recent.mu.Unlock()
	list := slices.Concat(recent.records[recent.next:], recent.records[:recent.next])
	slices.Reverse(list)
	return list
}
