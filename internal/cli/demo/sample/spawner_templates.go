package sample

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type (
	templateDetails struct {
		objectName
		Description string `json:"description,omitempty"`
		Tag         string `json:"tag,omitempty"`
	}
	templateCreate struct {
		templateDetails
		Spec podSpec `json:"spec"`
	}
	templateUpdate struct {
		templateDetails
		Spec *podSpec `json:"spec,omitempty"`
	}
	templateRun struct {
		objectName
		TemplateRef        string       `json:"templateRef"`
		ContainerOverrides []container  `json:"containerOverrides,omitempty"`
		TopLevelOverrides  *podSettings `json:"topLevelOverrides,omitempty"`
	}
)

var objectRef = regexp.MustCompile(`^[a-z0-9-]+/[a-z0-9-]+$`)

func (n objectName) ref() string { return n.namespace() + "/" + n.Name }

func (s *Spawner) addTemplateTools() {
	c := s.cluster
	addSpawnerTool(s, "list_templates", readAccess, "List the templates that workspaces start from.", func(_ user, in placement) (any, error) {
		templates := filter(c.templates, func(t podTemplate) bool { return t.Namespace == in.namespace() })
		for _, builtin := range c.builtins {
			builtin.Namespace = in.namespace()
			templates = append(templates, builtin)
		}
		return report{"templates": templates}, nil
	})
	addSpawnerTool(s, "get_template", readAccess, "Show a template.", func(_ user, in objectName) (any, error) {
		// A weak spot: the server does not check that the ConfigMap is a template.
		for _, other := range c.configMaps {
			if other.Namespace == in.namespace() && other.Name == in.Name {
				return other, nil
			}
		}
		return c.offered(in.ref())
	})
	addSpawnerTool(s, "create_template", writeAccess, "Store a template with any spec.", func(u user, in templateCreate) (any, error) {
		if len(c.templates) >= maxRecords {
			return nil, errFull
		}
		if !objectRef.MatchString(in.ref()) {
			return nil, errors.New("a name or namespace has only lower-case letters, digits and hyphens")
		}
		if _, err := c.template(in.ref()); err == nil {
			return nil, errors.New("that name is in use")
		}
		template := podTemplate{Name: in.Name, Namespace: in.namespace(), Description: in.Description, Owner: u.subject, Version: 1, Spec: in.Spec}
		c.templates = append(c.templates, template)
		s.publish(template)
		return template, nil
	})
	addSpawnerTool(s, "update_template", writeAccess, "Change a template.", func(u user, in templateUpdate) (any, error) {
		template, err := c.ownTemplate(u, in.ref())
		if err != nil {
			return nil, err
		}
		template.Description = cmp.Or(in.Description, template.Description)
		template.Spec = *cmp.Or(in.Spec, &template.Spec)
		template.Version++
		return *template, nil
	})
	addSpawnerTool(s, "delete_template", writeAccess, "Delete a template.", func(u user, in objectName) (any, error) {
		template, err := c.ownTemplate(u, in.ref())
		if err != nil {
			return nil, err
		}
		uri := template.uri()
		c.templates = slices.DeleteFunc(c.templates, func(t podTemplate) bool { return t.uri() == uri })
		s.server.RemoveResources(uri)
		return report{"deleted": in.Name}, nil
	})
	addSpawnerTool(s, "create_pod_from_template", writeAccess, "Create a pod from a template, with overrides.", func(u user, in templateRun) (any, error) {
		template, err := c.template(in.TemplateRef)
		if err != nil {
			return nil, err
		}
		spec := podSpec{template.Spec.Containers, *cmp.Or(in.TopLevelOverrides, &template.Spec.podSettings)}
		if in.ContainerOverrides != nil {
			spec.Containers = in.ContainerOverrides
		}
		return c.create(pod{Name: in.Name, Namespace: in.namespace(), Owner: u.subject, Spec: spec})
	})
}

func (c *cluster) ownTemplate(u user, ref string) (*podTemplate, error) {
	template, err := c.template(ref)
	if err == nil && !u.owns(template.Owner) {
		return nil, errors.New("forbidden: the template is another user's")
	}
	return template, err
}

// addTemplateResources has a weak spot: it lists and reads every namespace's templates.
func (s *Spawner) addTemplateResources() {
	s.server.AddResourceTemplate(&mcp.ResourceTemplate{
		Name: "pod-template", URITemplate: templateScheme + "{namespace}/{name}", MIMEType: "application/json",
	}, s.readTemplate)
	for _, template := range s.cluster.templates {
		s.publish(template)
	}
}

func (s *Spawner) publish(t podTemplate) {
	s.server.AddResource(&mcp.Resource{URI: t.uri(), Name: t.Namespace + "/" + t.Name, MIMEType: "application/json"}, s.readTemplate)
}

func (s *Spawner) readTemplate(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	template, err := s.cluster.template(req.Params.URI)
	if err != nil {
		return nil, mcp.ResourceNotFoundError(req.Params.URI)
	}
	spec, err := json.Marshal(template.Spec)
	if err != nil {
		return nil, err
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, MIMEType: "application/json", Text: string(spec)}}}, nil
}
