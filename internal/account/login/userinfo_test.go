package login

import (
	"encoding/json"
	"testing"

	"mcp-gateway/internal/claims"
)

func TestMergingKeepsEachFlagWithItsOwnValue(t *testing.T) {
	for _, row := range []struct{ id, info, want string }{
		{`"groups":["a"]`, `"groups":["b"],"name":"N"`, `"groups":["a"],"name":"N"`},
		{`"groups":null`, `"groups":["b"]`, `"groups":["b"]`},
		{`"email":"a@x"`, `"email":"b@x","email_verified":true`, `"email":"a@x"`},
		{`"email":"a@x"`, `"email_verified":true`, `"email":"a@x"`},
		{`"email":"a@x"`, `"email":"a@x","email_verified":true`, `"email":"a@x","email_verified":true`},
		{`"email":"a@x","email_verified":false`, `"email":"a@x","email_verified":true`, `"email":"a@x","email_verified":false`},
		{`"email_verified":true`, `"email":"b@x"`, `"email":"b@x"`},
		{`"email_verified":true`, `"email":"b@x","email_verified":false`, `"email":"b@x","email_verified":false`},
		{`"phone_number":"1"`, `"phone_number":"2","phone_number_verified":true`, `"phone_number":"1"`},
		{`"_claim_names":{"a":"1"}`, `"_claim_names":{"groups":"2"}`, `"_claim_names":{"a":"1","groups":"2"}`},
		{`"n":1.0`, `"big":9007199254740993`, `"big":9007199254740993,"n":1.0`},
	} {
		object := func(members string) []byte { return []byte(`{` + members + `,"sub":"u"}`) }
		if got, err := mergeClaims(object(row.id), object(row.info)); string(got) != string(object(row.want)) {
			t.Errorf("%s with %s: got %s, %v; want %s", row.id, row.info, got, err, row.want)
		}
	}
}

func TestAStoredSessionGivesBackItsIDTokensClaims(t *testing.T) {
	for _, stored := range []string{
		`{"claims":{"sub":"u"}}`,
		`{"claims":{"groups":["a"],"sub":"u"},"id_token_claims":{"sub":"u"}}`,
	} {
		var s Session
		if err := json.Unmarshal([]byte(stored), &s); err != nil || string(s.idTokenClaims()) != `{"sub":"u"}` {
			t.Errorf("%s: got %s, %v", stored, s.idTokenClaims(), err)
		}
	}
}

func FuzzMergedClaimsAreReadableAndKeepTheIDTokensTenant(f *testing.F) {
	f.Add(`{"sub":"u","tenant":"acme","email_verified":true}`, `{"sub":"u","tenant":"globex","email":"a@x","_claim_names":{}}`)
	f.Fuzz(func(t *testing.T, id, info string) {
		merged, err := mergeClaims([]byte(id), []byte(info))
		if err != nil {
			return
		}
		if err := claims.Check(merged); err != nil {
			t.Fatalf("%s: %v", merged, err)
		}
		before, _ := parseClaimSet([]byte(id))
		after, _ := parseClaimSet(merged)
		if before.agrees(before, "tenant") && !before.agrees(after, "tenant") {
			t.Fatalf("the tenant of %s became that of %s", id, merged)
		}
	})
}
