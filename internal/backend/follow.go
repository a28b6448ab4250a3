package backend

import (
	"mcp-gateway/internal/mcp/jsonrpc"
	"mcp-gateway/internal/rawjson"
)

// A follower checks a message that passes through without being held. It finds
// the id wherever it stands, since the TypeScript SDK writes it last.
type follower struct {
	rawjson.Extent
	// own says that the message is a response with the request's id.
	own bool
}

func newFollower() follower { return follower{Extent: rawjson.Extent{KeepOutline: true}} }

// add takes the next piece of the message. It fails once that is seen to be a response to another request than r.
func (f *follower) add(r *Request, piece []byte) error {
	before := len(f.Outline())
	f.Add(piece)
	if len(f.Outline()) == before {
		return nil
	}
	id := jsonrpc.ResponseID(f.Outline())
	if id != nil && (!r.Message.IsRequest() || !jsonrpc.SameID(id, r.Message.ID)) {
		return ErrOtherID
	}
	f.own = id != nil
	return nil
}

// answered reports whether the message is whole, and is the request's response.
func (f *follower) answered() bool { return f.own && f.Whole() }
