package broker

import (
	"strings"
	"testing"
)

func TestADocumentThatPrefersAKeyIsTakenIfItCanDoWithout(t *testing.T) {
	for supported, want := range map[string]bool{`["private_key_jwt","none"]`: true, `["private_key_jwt"]`: false, `null`: false} {
		members := `{"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":` + supported + `,`
		d, _, _ := publish(t, serving(strings.Replace(goodDocument, "{", members, 1)))
		if _, err := d.get(t.Context(), documentURL); (err == nil) != want {
			t.Errorf("%s: got %v", supported, err)
		}
	}
}
