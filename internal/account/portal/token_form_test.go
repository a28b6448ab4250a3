package portal

import (
	"net/url"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"mcp-gateway/policy"
)

func FuzzParseTokenForm(f *testing.F) {
	const valid = "name=nightly&tenant=acme&route=/mcp&life=720h0m0s"
	manyRoutes := valid
	for i := range maxTokenRoutes {
		manyRoutes += "&route=/" + strings.Repeat("a", i+1)
	}
	for _, seed := range []string{valid, manyRoutes, "name=%00&" + valid, "name=%ff&" + valid, "life=2160h0m0s&" + valid, "tenant=*&" + valid, ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		form, _ := url.ParseQuery(query)
		got, err := parseTokenForm(form, 30*day)
		if err != nil {
			if query == valid {
				t.Fatal(err)
			}
			return
		}
		plainName := got.Name != "" && utf8.ValidString(got.Name) && !strings.ContainsFunc(got.Name, unicode.IsControl)
		withinLimits := utf8.RuneCountInString(got.Name) <= maxTokenName && len(got.Routes) <= maxTokenRoutes && got.Life <= 30*day
		if !plainName || !withinLimits || !policy.ValidTenantID(got.Tenant) || len(got.Routes) == 0 || got.Life <= 0 {
			t.Errorf("%q gave %+v", query, got)
		}
	})
}
