package catalog

import (
	"context"
	"errors"
	"fmt"

	"mcp-gateway/internal/lock"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

const (
	// maxCollectedPages allows a list of the greatest length to come ten entries at a time.
	maxCollectedPages = 1000
	// maxCollectedBytes bounds the entries that one Client keeps.
	maxCollectedBytes = 16 << 20
)

// Survey connects, and returns all that a lock records of the server. Close must be called afterwards.
// If it has got the tools before it fails, it returns a server that has them beside the error.
func (c *Client) Survey(ctx context.Context) (*lock.Server, error) {
	profile, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := lock.NewServer(profile)
	for k := range lock.Kinds {
		if err := c.collect(ctx, profile, k.Method(), func(entry []byte) error { return s.Add(k, entry) }); err != nil {
			if k == lock.Tools { // they are asked for first
				return nil, err
			}
			return s, err
		}
	}
	return s, nil
}

// WholeList connects, and returns the entries of all pages of a list as one JSON list. Close must be called afterwards.
func (c *Client) WholeList(ctx context.Context, method string) ([]byte, error) {
	profile, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	list := []byte("[")
	err = c.collect(ctx, profile, method, func(entry []byte) error {
		if len(list) > 1 {
			list = append(list, ',')
		}
		list = append(list, entry...)
		return nil
	})
	return append(list, ']'), err
}

// collect gives each entry of a list to keep, and counts its bytes against the
// reservation. A server that does not have such a list has no entries.
func (c *Client) collect(ctx context.Context, profile mcp.Profile, method string, keep func(entry []byte) error) error {
	declared := profile.Offers(mcp.ListOf(method).Capability)
	if !declared && method != mcp.ListTools { // some servers have tools without saying so
		return nil
	}
	for entry, err := range c.List(ctx, method, maxCollectedPages) {
		if refusal, ok := errors.AsType[*RefusedError](err); ok && (!declared || (method != mcp.ListTools && refusal.isUnknownMethod())) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", method, err)
		}
		if c.collected += len(entry); c.collected > maxCollectedBytes {
			return fmt.Errorf("it lists more than %d MiB", maxCollectedBytes>>20)
		}
		if err := c.Reservation.GrowRequest(2 * c.collected); err != nil { // a growing slice is copied
			return err
		}
		if err := keep(entry); err != nil {
			return err
		}
	}
	return nil
}

func (e *RefusedError) isUnknownMethod() bool {
	return rawjson.Check(e.body) == nil && rawjson.Equal(rawjson.At(e.body, "code"), rawjson.Integer(jsonrpc.CodeMethodNotFound))
}
