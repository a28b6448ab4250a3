package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"

	"mcp-gateway/internal/backend"
	"mcp-gateway/internal/limit"
	"mcp-gateway/internal/mcp"
	"mcp-gateway/internal/seal"
)

// listDiffers reports whether a caller's list may be another under one access than under the other. It asks no server.
func (x *Exchange) listDiffers(ctx context.Context, list *mcp.ChangingList, before, now *access) (bool, error) {
	if list.Kind == "tool" && (before.searches() || now.searches()) {
		return before.searches() != now.searches() || !bytes.Equal(before.searchTools(), now.searchTools()), nil
	}
	return x.entriesDiffer(ctx, list, before, now)
}

func (a *access) searches() bool { return a.route.Combined != nil && a.route.Combined.Search }

// combinedAnswerHolds reports whether what a combined route has answered by itself would be the same under now.
func (x *Exchange) combinedAnswerHolds(ctx context.Context, now *access) bool {
	if x.lostRole(now) {
		return false
	}
	asked := mcp.ListOf(x.Request.Message.Method) // nil for a handshake or a search, which may draw on any list
	for i := range mcp.ChangingLists {
		if list := &mcp.ChangingLists[i]; asked == nil || asked == list {
			if differs, err := x.entriesDiffer(ctx, list, &x.access, now); differs || err != nil {
				return false
			}
		}
	}
	return true
}

// entriesDiffer is listDiffers for the servers' own entries, also where a search stands in for them.
func (x *Exchange) entriesDiffer(ctx context.Context, list *mcp.ChangingList, before, now *access) (bool, error) {
	turn, err := x.reservation.Turn(ctx, limit.HeavySize) // a reload wakes every stream at once
	defer turn.End()
	if err != nil {
		return false, err
	}
	was, err := before.listDigest(list, &turn)
	if err != nil {
		return false, err
	}
	is, err := now.listDigest(list, &turn)
	return !bytes.Equal(was, is), err
}

// listDigest covers a locked list as the caller gets it. Of any other, it covers all that
// the gateway decides: the session that is asked, the caller's rules and the overlay.
func (a *access) listDigest(list *mcp.ChangingList, turn *limit.Turn) ([]byte, error) {
	sum := sha256.New()
	for _, s := range a.sources() {
		if !s.route.Grants(s.caller, list.Kind) {
			continue
		}
		for _, method := range list.Methods {
			whole, known := s.knownList(method)
			if !known {
				sum.Write(s.settingsOf(list))
			}
			entries, err := s.entries(method, whole, turn)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				sum.Write(e.json)
			}
		}
	}
	return sum.Sum(nil), nil
}

// settingsOf returns the settings that shape a list which only the server knows.
func (s *source) settingsOf(list *mcp.ChangingList) []byte {
	session, _ := backend.HeldOf(s.server()).SessionKey(s.caller) // without one the list is empty
	settings := seal.AppendFields(nil, session)
	if s.member != nil {
		settings = seal.AppendFields(settings, s.member.Listed(""))
	}
	for _, access := range s.route.Access(s.caller) {
		if access.Kind == list.Kind {
			settings = seal.AppendFields(seal.AppendFields(settings, access.Name), access.Limits...)
		}
	}
	if o := s.overlay(); o != nil && list.Kind == "tool" {
		tools, _ := json.Marshal([]any{o.Tools, o.NoOutputSchemas}) // it is plain data
		settings = append(settings, tools...)
	}
	return settings
}
