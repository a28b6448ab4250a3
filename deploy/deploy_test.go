// Package deploy holds no code, only the tests that keep its files in step with the gateway.
package deploy

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"mcp-gateway/internal/config"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// number reads the number between a setting's name and its unit. Both are regular expressions.
func number(t *testing.T, path, setting, unit string) int {
	t.Helper()
	m := regexp.MustCompile(`(?m)^[^#\n]*` + setting + `[=: ]+(\d+)` + unit).FindSubmatch(read(t, path))
	if m == nil {
		t.Fatalf("%s does not set %s", path, setting)
	}
	n, _ := strconv.Atoi(string(m[1]))
	return n
}

func seconds(t *testing.T, path, setting string) time.Duration {
	t.Helper()
	return time.Duration(number(t, path, setting, "")) * time.Second
}

// load loads a policy with those variables that the file variablesIn names.
func load(t *testing.T, policy, variablesIn string) *config.File {
	t.Helper()
	variables := map[string]string{
		"HOST_ADDRESS": "10.0.1.11", "FRONT_ADDRESS": "10.0.1.11", "GATEWAY_SECRET": strings.Repeat("s", 32),
		"STORE_URL": "redis://:password@store:6379", "STORE_PASSWORD": "password",
		"PUBLIC_URL": "https://mcp.corp.example", "OIDC_ISSUER": "https://sso.corp.example",
	}
	f, err := config.Load(policy, config.Options{LookupEnv: func(name string) (string, bool) {
		return variables[name], bytes.Contains(read(t, variablesIn), []byte(name))
	}})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// The sum is that of "Sizing a gateway" in docs/limits.md.
func TestLimitsFitTheMemory(t *testing.T) {
	const pods = "kubernetes/deployment.yaml"
	podGoal := number(t, pods, "GOMEMLIMIT, value", "MiB") << 20
	if podGoal > number(t, pods, "limits: .memory", "Gi")<<30*9/10 {
		t.Error("GOMEMLIMIT must be a tenth below the pod's limit")
	}
	for _, c := range []struct {
		policy, variablesIn string
		goal                int // what the garbage collector aims at
	}{
		{"systemd/gateway.yaml", "../docs/deployment.md", number(t, "systemd/mcp-gateway.service", "MemoryMax", "G") << 30 * 7 / 8},
		{"compose/policy/gateway.yaml", "compose/compose.yaml", number(t, "compose/compose.yaml", "mem_limit", "g") << 30 * 7 / 8},
		{"kubernetes/gateway.yaml", pods, podGoal},
	} {
		l := load(t, c.policy, c.variablesIn).Limits
		budget := cmp.Or(l.Memory, c.goal/3)
		if need := budget + budget/4 + 4*l.Answer + 150<<20 + l.Connections*(40<<10); need > c.goal {
			t.Errorf("%s needs %d MiB, and has %d", c.policy, need>>20, c.goal>>20)
		}
		// Calls, cancellations and bodies that wait to be read each have tenant_calls.
		if each := 3*l.TenantCalls + l.TenantStreams; 2*each >= l.Connections {
			t.Errorf("%s lets two tenants hold all connections, with %d each", c.policy, each)
		}
	}
}

func TestPoliciesLoadAndAreGivenTimeToDrain(t *testing.T) {
	for _, c := range []struct {
		policy, variablesIn, runner, grace string
		behindNginx                        bool
	}{
		{"systemd/gateway.yaml", "../docs/deployment.md", "systemd/mcp-gateway.service", "TimeoutStopSec", true},
		{"compose/policy/gateway.yaml", "compose/compose.yaml", "compose/compose.yaml", "stop_grace_period", true},
		{"kubernetes/gateway.yaml", "kubernetes/deployment.yaml", "kubernetes/deployment.yaml", "terminationGracePeriodSeconds", false},
	} {
		t.Run(c.policy, func(t *testing.T) {
			f := load(t, c.policy, c.variablesIn)
			if f.Warnings != nil {
				t.Error(config.Errors(f.Warnings))
			}
			if need := f.DrainDelay + f.Limits.ShutdownTimeout; seconds(t, c.runner, c.grace) <= need {
				t.Errorf("%s must be above %v", c.grace, need)
			}
			for _, setting := range []string{"fail_timeout", "keepalive_timeout"} {
				if c.behindNginx && seconds(t, "nginx/mcp-gateway.conf", setting) >= f.DrainDelay {
					t.Errorf("nginx's %s must be below %v", setting, f.DrainDelay)
				}
			}
		})
	}
}

type selector struct {
	MatchLabels map[string]string `yaml:"matchLabels"`
}

const component = "app.kubernetes.io/component"

func TestNetworkPoliciesLetOnlyTheGatewayReachServersAndStore(t *testing.T) {
	// Strict decoding refuses every other way to select a peer, such as ipBlock.
	type networkPolicy struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ Name string }
		Spec       struct {
			Pods    selector `yaml:"podSelector"`
			Types   []string `yaml:"policyTypes"`
			Ingress []struct {
				From []struct {
					Pods       *selector `yaml:"podSelector"`
					Namespaces *selector `yaml:"namespaceSelector"`
				}
				Ports []struct{ Port int }
			}
		}
	}
	documents := yaml.NewDecoder(bytes.NewReader(read(t, "kubernetes/network-policy.yaml")))
	documents.KnownFields(true)
	closed, reached := false, []string{}
	for {
		var p networkPolicy
		if err := documents.Decode(&p); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		closed = closed || (len(p.Spec.Pods.MatchLabels) == 0 && slices.Contains(p.Spec.Types, "Ingress"))
		target := p.Spec.Pods.MatchLabels[component]
		for _, rule := range p.Spec.Ingress {
			if len(rule.From) == 0 {
				t.Errorf("%s lets everyone in", p.Metadata.Name)
			}
			for _, peer := range rule.From {
				if peer.Namespaces == nil && peer.Pods != nil && peer.Pods.MatchLabels[component] == "gateway" {
					reached = append(reached, target)
				} else if target != "gateway" {
					t.Errorf("%s lets in more than the gateway", p.Metadata.Name)
				}
			}
		}
	}
	if !closed || !slices.Equal(reached, []string{"upstream", "store"}) {
		t.Errorf("closed by default: %v; the gateway reaches %q", closed, reached)
	}
}
