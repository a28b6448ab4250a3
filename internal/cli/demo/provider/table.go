package provider

import (
	"crypto/rand"
	"maps"
	"time"
)

// maxEntries bounds each table of codes or tokens.
const maxEntries = 10_000

// table maps random handles to values that expire. The caller locks.
type table[T any] map[string]entry[T]

type entry[T any] struct {
	value   T
	expires time.Time
}

// add returns the value's new handle.
func (t table[T]) add(value T, expires time.Time) string {
	handle := rand.Text()
	t.put(handle, value, expires)
	return handle
}

// put stores a value. A full table loses the entry that expires first.
func (t table[T]) put(handle string, value T, expires time.Time) {
	if len(t) >= maxEntries {
		first := ""
		for handle, e := range t {
			if first == "" || e.expires.Before(t[first].expires) {
				first = handle
			}
		}
		delete(t, first)
	}
	t[handle] = entry[T]{value, expires}
}

func (t table[T]) get(handle string, now time.Time) (T, bool) {
	e, ok := t[handle]
	return e.value, ok && now.Before(e.expires)
}

// take is get for a handle that works once.
func (t table[T]) take(handle string, now time.Time) (T, bool) {
	defer delete(t, handle)
	return t.get(handle, now)
}

func (t table[T]) drop(matches func(T) bool) {
	maps.DeleteFunc(t, func(_ string, e entry[T]) bool { return matches(e.value) })
}
