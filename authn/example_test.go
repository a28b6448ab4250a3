package authn_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"

	"mcp-gateway/authn"
)

// A Verifier turns a bearer token into an identity, or says why it cannot.
func Example() {
	const token = "a-long-random-token"
	verifier, err := authn.NewVerifier(authn.Config{
		Tokens: []authn.StaticToken{{SHA256: sha256.Sum256([]byte(token)), Subject: "ci", Tenants: []string{"acme"}}},
	}, authn.Options{})
	if err != nil {
		log.Fatal(err)
	}

	for _, bearer := range []string{token, "a-guess"} {
		id, err := verifier.Verify(context.Background(), bearer, "https://mcp.corp.example/notes/mcp")
		if refusal, ok := errors.AsType[*authn.Error](err); ok {
			fmt.Println("refused:", refusal.Reason)
			continue
		}
		fmt.Println("accepted:", id.Subject, id.Tenants)
	}
	// Output:
	// accepted: ci [acme]
	// refused: token_invalid
}

// ClaimNames says where a provider keeps the tenant and the roles.
func ExampleIssuer_Identity() {
	issuer := authn.Issuer{
		URL:    "https://sso.corp.example",
		Claims: authn.ClaimNames{Tenant: "org", Roles: "realm_access.roles"},
	}
	id, err := issuer.Identity([]byte(`{"sub": "ada", "org": "acme", "realm_access": {"roles": ["admin"]}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id.Subject, id.Tenants, id.Roles)
	// Output: ada [acme] [admin]
}
