package delegate

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-gateway/authn"
	"mcp-gateway/internal/mcp"
)

func TestTheCacheKeyTellsNamesAndValuesApart(t *testing.T) {
	seen := map[[32]byte]bool{}
	for _, headers := range [][]mcp.Header{
		{{Name: "A", Value: "1"}}, {{Name: "B", Value: "1"}}, {{Name: "A", Value: "1B2"}},
		{{Name: "A", Value: "1"}, {Name: "B", Value: "2"}}, {{Name: "A", Value: "2"}, {Name: "B", Value: "1"}},
	} {
		key, _ := keyOf(headers)
		if seen[key] {
			t.Errorf("%v has the key of other headers", headers)
		}
		seen[key] = true
	}
}

func TestTheApplicationHasALimitedTimeToAnswer(t *testing.T) {
	d, err := New(Config{URL: "http://127.0.0.1:1/"}, time.Now)
	if err != nil || d.client.Timeout != 10*time.Second {
		t.Fatalf("got %v, want a client with the documented timeout", err)
	}
}

// FuzzCookies holds our reading of a Cookie header against that of net/http, by which the gateway finds its own cookies.
func FuzzCookies(f *testing.F) {
	for _, seed := range []string{
		"a=1; mcp-gateway-session=s; b=2", "__Host-mcp-gateway-session=s", "a=1;\tmcp-gateway-login-x =s", `a="x;mcp-gateway-consent=s"`, ";;", `j={"a": 1}`,
	} {
		f.Add(seed, "c=3")
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		isOwn := func(c *http.Cookie) bool {
			return strings.HasPrefix(strings.TrimPrefix(c.Name, "__Host-"), "mcp-gateway-")
		}
		parse := func(lines ...string) []*http.Cookie {
			return (&http.Request{Header: http.Header{"Cookie": lines}}).Cookies()
		}
		if len(first)+len(second) > 2000 {
			t.Skip("net/http reads no cookies at all if there are thousands")
		}
		sent := withoutOwnCookies([]string{first, second})
		same := func(a, b *http.Cookie) bool { return a.Name == b.Name && a.Value == b.Value }
		if want := slices.DeleteFunc(parse(first, second), isOwn); !slices.EqualFunc(parse(sent), want, same) {
			t.Errorf("%q and %q are sent as %q, want %v", first, second, sent, want)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		`{"sub":"ann","tenant":"acme"}`, `{"sub":7,"exp":1}`, `{"sub":"a","iss":"static"}`, `{"sub":"a","sub":"b"}`, `{"sub":null}`, `[]`, `<html>`, ``,
	} {
		f.Add([]byte(seed))
	}
	now := time.Date(2026, 9, 1, 12, 0, 0, 0, time.UTC)
	d := &Delegate{config: Config{Name: "app", Cache: DefaultCache}, now: func() time.Time { return now }}
	f.Fuzz(func(t *testing.T, body []byte) {
		a, err := d.read(body)
		if err != nil {
			return
		}
		if !a.Until.After(now) || a.Until.After(now.Add(DefaultCache)) {
			t.Errorf("%q is cached until %v", body, a.Until)
		}
		if a.Refusal == nil {
			if a.Value.Issuer != "delegate:app" || a.Value.Subject == "" {
				t.Errorf("%q is the identity %+v", body, a.Value)
			}
		} else if _, ok := errors.AsType[*authn.Error](a.Refusal); !ok || a.Value != nil {
			t.Errorf("%q is refused with %v and the identity %+v", body, a.Refusal, a.Value)
		}
	})
}
