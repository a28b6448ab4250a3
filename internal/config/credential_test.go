package config

import (
	"strings"
	"testing"
)

func TestMistakesInACredentialDoNotLoad(t *testing.T) {
	const (
		key     = `credential: {key: {}}`
		machine = `credential: {client_credentials: {token_url: "https://sso.example/token", client_id: a, client_secret: b}`
	)
	for settings, want := range map[string]string{
		anyURL + `credential: {}`:                                                "needs one of",
		anyURL + `credential: {key: {}, oauth: {}}`:                              "of one kind",
		anyURL + machine + `, managed_by: {roles: admin}}`:                       "goes with key or oauth",
		anyURL + `credential: {oauth: {client_id: a, client_secret: b}}`:         "client_secret needs token_url",
		anyURL + `credential: {oauth: {token_url: "https://sso.example/token"}}`: "token_url needs client_id",
		anyURL + `credential: {key: {}, managed_by: {}}`:                         "each user has their own",
		`command: server, per: caller, env: {KEY: "{credential}", USER: "{vars.mine}"}, credential: {key: {}, managed_by: {roles: admin}}`: "goes to one place",
		anyURL + `credential: {oauth: {client_id: a, token_url: "ftp://sso.example/t"}}`:                                                   "https",
		anyURL + `credential: {exchange: {issuer: static, token_url: "https://sso.example/t", client_id: a}}`:                              "one of auth.issuers",
		anyURL + `headers: {X-Key: "{credential}"}`:                                                                                        "works only in",
		anyURL + key + `, headers: {authorization: fixed}`:                                                                                 "which headers sets too",
		anyURL + key + `, assertion: {header: Authorization}`:                                                                              "set twice",
		anyURL + key + `, assertion: {claims: {key: "{credential}"}}`:                                                                      "works only in",
		anyURL + `connections: shared, credential: {key: {}, managed_by: {roles: admin}}`:                                                  "cannot share connections",
		`url: "https://tracker.example/{credential}", ` + key:                                                                              "works only in",
		`url: "http://tracker.internal/mcp", credential: {oauth: {}}`:                                                                      "only over https",
		`command: [server, "{credential}"], per: caller, ` + key:                                                                           "works only in",
		`command: server, per: caller, ` + key:                                                                                             "in a variable",
		`command: server, env: {KEY: "{credential}"}, ` + key:                                                                              "add per: caller",
		`command: server, per: caller, env: {KEY: "{credential}"}, credential: {oauth: {}}`:                                                "no metadata to discover",
	} {
		file := strings.Replace(withServer(settings, anyTools), "auth: {", `auth: {issuers: {url: "https://sso.example"}, login: {issuer: "https://sso.example", client_id: a}, `, 1)
		if _, err := load(file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
	if _, err := load(withServer(anyURL+key, anyTools), nil); err == nil || !strings.Contains(err.Error(), "needs auth.login") {
		t.Errorf("without auth.login: got %v", err)
	}
	if _, err := load(withServer(anyURL+machine+"}", anyTools+`, confine: {tools: a, arguments: {key: {pin: "{credential}"}}}`), nil); err == nil || !strings.Contains(err.Error(), "works only in") {
		t.Errorf("in a rule: got %v", err)
	}
	if _, err := load(withServer(`command: server, env: {KEY: "{credential}"}, `+machine+"}", anyTools), nil); err != nil {
		t.Errorf("a tenant's process with the gateway's own token: %v", err)
	}
}
