package inspect

import (
	"context"

	"mcp-gateway/internal/config/live"
)

// checkDelegate asks the delegate, if there is one, about a request with no credential. It must refuse.
func (r *Report) checkDelegate(ctx context.Context, s *live.Snapshot) {
	if s.Delegate == nil {
		return
	}
	issuer := s.Delegate.Issuer()
	switch admitted, err := s.DelegateClient.Probe(ctx); {
	case err != nil:
		r.errorf(s.Declared[issuer], "%s: %v", issuer, err)
	case admitted:
		r.errorf(s.Declared[issuer], "%s names a caller for a request with no credential, so anybody could call; it must answer 401", issuer)
	default:
		r.Reached = append(r.Reached, issuer)
	}
}
