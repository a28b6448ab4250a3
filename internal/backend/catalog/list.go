package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"

	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/rawjson"
)

// List yields the entries of a list, such as mcp.ListTools, from up to maxPages
// pages. It stops after the first error. The loop's body must not wait, since it
// may run in a turn at heavy work, and must copy what it keeps of an entry.
//
// The empty string is a valid cursor, but many servers send it to mean the end,
// and some repeat a cursor for ever. So List goes on while the cursor is new, and
// skips the entries that an earlier page has given.
func (c *Client) List(ctx context.Context, method string, maxPages int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		defer c.Reservation.ShrinkAnswer(0)
		var params []byte
		var cursorIsEmpty bool
		cursors, entries := digestSet{}, digestSet{}
		yieldNew := func(entry []byte, err error) bool {
			return (err == nil && !entries.add(entry)) || yield(entry, err)
		}
		for range maxPages {
			page, err := c.call(ctx, method, params)
			if cursorIsEmpty && isRefusal(err) {
				return // the server meant the end
			} else if err != nil {
				yield(nil, err)
				return
			}
			if !c.yieldEntries(ctx, rawjson.At(page, mcp.Lookup(method).ListKey), yieldNew) {
				return
			}
			cursor, isText := rawjson.Text(rawjson.At(page, "nextCursor"))
			if !isText || !cursors.add([]byte(cursor)) {
				return
			}
			params, cursorIsEmpty = rawjson.Set(nil, "cursor", rawjson.Quote(cursor)), cursor == ""
			// A process's next page is read under another reservation, which could wait for this one for ever.
			c.Reservation.ShrinkAnswer(0)
		}
		yield(nil, fmt.Errorf("the list has more than %d pages", maxPages))
	}
}

// yieldEntries yields one page, as heavy work if it is long. It reports whether to go on.
func (c *Client) yieldEntries(ctx context.Context, entries []byte, yield func([]byte, error) bool) bool {
	turn, err := c.Reservation.Turn(ctx, len(entries))
	defer turn.End()
	if err != nil {
		yield(nil, err)
		return false
	}
	for entry := range rawjson.Elements(entries) {
		if !yield(entry, nil) {
			return false
		}
	}
	return true
}

// A digestSet remembers which values it has seen, without keeping them.
type digestSet map[digest]bool

// add reports whether value is new.
func (s digestSet) add(value []byte) bool {
	sum := sha256.Sum256(value)
	isNew := !s[sum]
	s[sum] = true
	return isNew
}
