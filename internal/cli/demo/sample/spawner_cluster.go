package sample

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

const (
	defaultNamespace = "nogoo9"
	templateScheme   = "pod-template://"
	// initImage is an annotation that adds a container of the caller's choice.
	initImage = "nogoo9/init-image"
)

var errFull = errors.New("the simulated cluster is full")

type container struct {
	Name            string `json:"name"`
	Image           string `json:"image,omitempty"`
	SecurityContext struct {
		Privileged bool `json:"privileged,omitempty"`
	} `json:"securityContext,omitzero"`
}

// podSettings are the parts of a pod beside its containers that the simulation heeds.
type podSettings struct {
	Annotations        map[string]string `json:"annotations,omitempty"`
	InitContainers     []container       `json:"initContainers,omitempty"`
	ServiceAccountName string            `json:"serviceAccountName,omitempty"`
	HostNetwork        bool              `json:"hostNetwork,omitempty"`
	HostPID            bool              `json:"hostPID,omitempty"`
}

type podSpec struct {
	Containers []container `json:"containers"`
	podSettings
}

// pod is a workspace when it has an ID.
type pod struct {
	ID          string            `json:"id,omitempty"`
	DisplayName string            `json:"name,omitempty"`
	Name        string            `json:"podName"`
	Namespace   string            `json:"namespace"`
	Owner       string            `json:"owner"`
	URL         string            `json:"url,omitempty"`
	TemplateRef string            `json:"templateRef,omitempty"`
	Version     int               `json:"templateVersion,omitempty"`
	Spec        podSpec           `json:"spec"`
	Env         map[string]string `json:"env,omitempty"`
}

type podTemplate struct {
	Name        string  `json:"name"`
	Namespace   string  `json:"namespace"`
	Description string  `json:"description,omitempty"`
	Owner       string  `json:"owner,omitempty"`
	Version     int     `json:"version"`
	Spec        podSpec `json:"spec"`

	RequiredContext []string `json:"requiredContext,omitempty"` // keys that a caller must send in context
	AllowedRoles    []string `json:"allowedRoles,omitempty"`    // a caller needs one of them, or admin rights
}

// A configMap is one that is not a template.
type configMap struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Annotations map[string]string `json:"annotations"`
}

func (t podTemplate) uri() string { return templateScheme + t.Namespace + "/" + t.Name }

// cluster holds values whose maps and slices are replaced, never changed, so a
// copy can be read after the lock is gone.
type cluster struct {
	mu         sync.Mutex
	pods       []pod
	templates  []podTemplate
	builtins   []podTemplate // come with the server, and have no namespace
	configMaps []configMap
}

func running(image string) podSpec {
	return podSpec{Containers: []container{{Name: "main", Image: image}}}
}

func builtinTemplates() []podTemplate {
	return []podTemplate{{Name: "workspace-terminal-default", Description: "a shell in the browser", Version: 1, Spec: running("registry.example/web-shell:1")}}
}

func sampleCluster() *cluster {
	return &cluster{
		templates: []podTemplate{
			{Name: "node", Namespace: "team-acme", Description: "Node.js with acme's packages", Version: 2, Spec: running("registry.example/acme/node:2")},
			{Name: "checkout", Namespace: "team-acme", Description: "a clone of a repository", Version: 1, Spec: running("registry.example/acme/git:1"), RequiredContext: []string{"GIT_REPO_URL"}},
			{Name: "notebook", Namespace: "team-acme", Description: "for training models", Version: 1, Spec: running("registry.example/acme/notebook:1"), AllowedRoles: []string{"ml-team"}},
			{Name: "pricing", Namespace: "team-globex", Description: "globex's pricing models", Version: 1, Spec: running("registry.example/globex/pricing:1")},
			{Name: "operator", Namespace: defaultNamespace, Description: "the platform's own tools", Version: 1, Spec: running("registry.example/ops/shell:1")},
		},
		// kubectl apply copies a whole object, with its data, into this annotation.
		configMaps: []configMap{{Name: "billing-settings", Namespace: "team-acme", Annotations: map[string]string{
			"kubectl.kubernetes.io/last-applied-configuration": `{"kind":"ConfigMap","data":{"LEDGER_URL":"postgres://ledger.internal/acme"}}`,
		}}},
		pods: []pod{
			{ID: "storefront", Name: "ws-acme-ci-storefront", Namespace: "team-acme", Owner: "acme-ci", TemplateRef: "team-acme/node", Version: 1, Spec: running("registry.example/acme/node:1")},
			{ID: "takeover", Name: "ws-globex-ci-takeover", Namespace: "team-globex", Owner: "globex-ci", TemplateRef: "team-globex/pricing", Version: 1, Spec: running("registry.example/globex/pricing:1")},
		},
	}
}

// splitRef reads a bare name, NAMESPACE/NAME or a URI. A weak spot: the
// reference names its own namespace, and a bare name means the default one.
func splitRef(ref string) (namespace, name string) {
	namespace, name, qualified := strings.Cut(strings.TrimPrefix(ref, templateScheme), "/")
	if !qualified {
		return defaultNamespace, namespace
	}
	return namespace, name
}

// template finds a stored template.
func (c *cluster) template(ref string) (*podTemplate, error) {
	namespace, name := splitRef(ref)
	i := slices.IndexFunc(c.templates, func(t podTemplate) bool { return t.Namespace == namespace && t.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("template %s not found", ref)
	}
	return &c.templates[i], nil
}

// offered finds a stored template, or else a built-in one. A weak spot: the
// built-in ones are found in every namespace.
func (c *cluster) offered(ref string) (podTemplate, error) {
	stored, err := c.template(ref)
	if err == nil {
		return *stored, nil
	}
	namespace, name := splitRef(ref)
	for _, builtin := range c.builtins {
		if builtin.Name == name {
			builtin.Namespace = namespace
			return builtin, nil
		}
	}
	return podTemplate{}, err
}

func (c *cluster) visible(u user, namespace string) []pod {
	return filter(c.pods, func(p pod) bool { return p.Namespace == namespace && u.owns(p.Owner) })
}

func (c *cluster) find(u user, namespace string, matches func(pod) bool) (*pod, error) {
	i := slices.IndexFunc(c.pods, func(p pod) bool { return p.Namespace == namespace && u.owns(p.Owner) && matches(p) })
	if i < 0 {
		return nil, fmt.Errorf("not found or access denied in namespace %s", namespace)
	}
	return &c.pods[i], nil
}

// create has a weak spot: it runs any spec, however privileged.
func (c *cluster) create(p pod) (any, error) {
	if len(c.pods) >= maxRecords {
		return nil, errFull
	}
	taken := func(other pod) bool {
		return other.Namespace == p.Namespace && (other.Name == p.Name || p.ID != "" && other.ID == p.ID)
	}
	if slices.ContainsFunc(c.pods, taken) {
		return nil, errors.New("that name or id is in use")
	}
	if image := p.Spec.Annotations[initImage]; image != "" {
		p.Spec.InitContainers = append(slices.Clip(p.Spec.InitContainers), container{Name: "init", Image: image})
	}
	c.pods = append(c.pods, p)
	return p, nil
}

func (c *cluster) remove(gone pod) {
	c.pods = slices.DeleteFunc(c.pods, func(p pod) bool { return p.Namespace == gone.Namespace && p.Name == gone.Name })
}
