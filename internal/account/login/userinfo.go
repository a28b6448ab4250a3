package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/claims"
)

// maxUserInfo bounds an answer of UserInfo, which is stored with the session and
// read at each of its requests. It leaves room for about 3,000 groups named by GUID.
const maxUserInfo = 128 << 10

// withUserInfo returns an ID token's claims together with those of the UserInfo
// endpoint. Without auth.login.userinfo it asks nothing and returns nil.
func (c *client) withUserInfo(ctx context.Context, token *oauth2.Token, idTokenClaims json.RawMessage) (json.RawMessage, error) {
	if !c.settings.UserInfo {
		return nil, nil
	}
	if err := c.metadata.CheckUserInfo(); err != nil {
		return nil, err
	}
	info, err := c.fetchUserInfo(ctx, token.AccessToken)
	if err != nil {
		return nil, fmt.Errorf("UserInfo: %w", err)
	}
	return mergeClaims(idTokenClaims, info)
}

// fetchUserInfo returns the endpoint's JSON. Its errors leave the body out, which may repeat the token.
func (c *client) fetchUserInfo(ctx context.Context, accessToken string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.metadata.UserInfoURL, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errProviderDown, err)
	}
	defer func() { _ = response.Body.Close() }()
	if status := response.StatusCode; isOutage(status) {
		return nil, fmt.Errorf("%w: status %d", errProviderDown, status)
	} else if status != http.StatusOK {
		return nil, fmt.Errorf("status %d", status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxUserInfo+1))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errProviderDown, err)
	}
	if len(body) > maxUserInfo {
		return nil, fmt.Errorf("the answer is over the limit of %d bytes", maxUserInfo)
	}
	if mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); mediaType == "application/jwt" {
		return c.verifyUserInfo(ctx, string(bytes.TrimSpace(body)))
	}
	return body, nil
}

// verifyUserInfo returns the claims of a signed answer, which must be from the
// issuer and for this client if it names either.
func (c *client) verifyUserInfo(ctx context.Context, signed string) ([]byte, error) {
	keys := &keySet{cache: c.keys}
	info, err := keys.VerifySignature(ctx, signed)
	if keys.unavailable {
		return nil, fmt.Errorf("%w: %w", errProviderDown, err)
	} else if err != nil {
		return nil, err
	}
	for key, want := range map[string]string{"iss": c.source.Issuer, "aud": c.ClientID} {
		raw, named := claims.Member(info, key)
		if values, _ := claims.Strings(raw); named && !slices.Contains(values, want) {
			return nil, fmt.Errorf("the signed answer's %s is not %q", key, want)
		}
	}
	return info, nil
}

// A claimSet holds claims by name. A claim that is null is not in it.
type claimSet map[string]json.RawMessage

func parseClaimSet(raw []byte) (set claimSet, err error) {
	if err := claims.Check(raw); err != nil {
		return nil, err
	}
	err = json.Unmarshal(raw, &set)
	maps.DeleteFunc(set, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return set, err
}

// agrees reports whether both sets have the same string, not an empty one, under name.
func (s claimSet) agrees(other claimSet, name string) bool {
	var a, b string
	return json.Unmarshal(s[name], &a) == nil && json.Unmarshal(other[name], &b) == nil && a == b && a != ""
}

// mergeClaims adds UserInfo's claims to an ID token's. Where both have a claim, the ID token wins.
func mergeClaims(idTokenClaims, userInfo []byte) (json.RawMessage, error) {
	id, err := parseClaimSet(idTokenClaims)
	if err != nil {
		return nil, fmt.Errorf("the ID token's claims: %w", err)
	}
	info, err := parseClaimSet(userInfo)
	if err != nil {
		return nil, fmt.Errorf("UserInfo's claims: %w", err)
	}
	if !id.agrees(info, "sub") {
		return nil, errors.New("UserInfo's sub is not the ID token's")
	}
	// A flag such as email_verified vouches only for the value that it came with.
	for _, name := range []string{"email", "phone_number"} {
		switch {
		case id[name] == nil && info[name] != nil:
			delete(id, name+"_verified")
		case id[name] != nil && !id.agrees(info, name):
			delete(info, name+"_verified")
		}
	}
	// Both may list claims that were left out for their size. Losing either list
	// would make unknown groups look like no groups.
	var leftOut, alsoLeftOut claimSet
	if json.Unmarshal(id["_claim_names"], &leftOut) == nil && json.Unmarshal(info["_claim_names"], &alsoLeftOut) == nil {
		maps.Copy(alsoLeftOut, leftOut)
		if id["_claim_names"], err = json.Marshal(alsoLeftOut); err != nil {
			return nil, err
		}
	}
	maps.Copy(info, id)
	return json.Marshal(info)
}
