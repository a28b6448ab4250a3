package policy_test

import (
	"encoding/json"
	"fmt"
	"log"

	"mcp-gateway/authn"
	"mcp-gateway/policy"
)

// This policy allows one tool, and pins its argument tenant_id to the caller's
// tenant. The calls and the list of tools both follow from those two rules.
func Example() {
	rules, problems := policy.Compile(policy.Config{
		Tenants: []policy.TenantConfig{{ID: "acme"}, {ID: "globex"}},
		Routes: []policy.RouteConfig{{
			Path:     "/mcp",
			Upstream: "docs",
			Allow:    []policy.RuleConfig{{Tools: []string{"search"}}},
			Confine: []policy.ConfineConfig{{
				Tools:     []string{"search"},
				Arguments: []policy.ArgumentConfig{{Path: "tenant_id", Pin: json.RawMessage(`"{tenant}"`)}},
			}},
		}},
	})
	if len(problems) > 0 {
		log.Fatal(problems)
	}

	// In a server, the identity comes from an authn.Verifier.
	identity := &authn.Identity{Issuer: authn.StaticIssuer, Subject: "dev-1", Tenants: []string{"acme"}}
	caller, decision := rules.Settle(identity, "")
	if !decision.Allowed {
		log.Fatal(decision.Message)
	}

	route := rules.Route("/mcp")
	for _, params := range []string{
		`{"name":"search","arguments":{"query":"plans"}}`,
		`{"name":"search","arguments":{"query":"plans","tenant_id":"globex"}}`,
		`{"name":"drop_index","arguments":{}}`,
	} {
		if d := route.Decide(caller, "tools/call", json.RawMessage(params)); d.Allowed {
			fmt.Printf("send to %s: %s\n", d.Upstream, d.Params)
		} else {
			fmt.Println("refuse:", d.Reason)
		}
	}

	listed := json.RawMessage(`{"tools":[{"name":"search"},{"name":"drop_index"}]}`)
	shown, err := route.Decide(caller, "tools/list", nil).Filter.Result(listed)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("list: %s\n", shown)

	// Output:
	// send to docs: {"name":"search","arguments":{"query":"plans","tenant_id":"acme"}}
	// refuse: argument_pinned
	// refuse: not_allowed
	// list: {"tools":[{"name":"search"}]}
}
