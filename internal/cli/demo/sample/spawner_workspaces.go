package sample

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

type (
	workspaceID struct {
		ID string `json:"id"`
		placement
	}
	workspaceSpawn struct {
		workspaceID
		Name        string            `json:"name,omitempty"`
		TemplateRef string            `json:"templateRef,omitempty"`
		Spec        *podSpec          `json:"spec,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
		Context     map[string]string `json:"context,omitempty"`
		UserSub     string            `json:"userSub,omitempty"`
	}
)

func (s *Spawner) addWorkspaceTools() {
	c := s.cluster
	onWorkspace := func(name string, needs access, description string, run func(*pod) (any, error)) {
		addSpawnerTool(s, name, needs, description, func(u user, in workspaceID) (any, error) {
			workspace, err := c.find(u, in.namespace(), func(p pod) bool { return p.ID != "" && p.ID == in.ID })
			if err != nil {
				return nil, err
			}
			return run(workspace)
		})
	}
	addSpawnerTool(s, "spawn_workspace", writeAccess, "Start a workspace from a template.", c.spawn)
	addSpawnerTool(s, "list_workspaces", readAccess, "List your workspaces.", func(u user, in placement) (any, error) {
		return report{"workspaces": filter(c.visible(u, in.namespace()), func(p pod) bool { return p.ID != "" })}, nil
	})
	onWorkspace("get_workspace", readAccess, "Describe a workspace.", func(p *pod) (any, error) { return *p, nil })
	onWorkspace("get_workspace_events", readAccess, "List what has happened to a workspace.", func(p *pod) (any, error) {
		return report{"events": []report{{"reason": "Started", "podName": p.Name}}}, nil
	})
	onWorkspace("stop_workspace", writeAccess, "Stop a workspace.", func(p *pod) (any, error) {
		stopped := *p
		c.remove(stopped)
		return report{"id": stopped.ID, "status": "Terminating"}, nil
	})
	onWorkspace("upgrade_workspace", writeAccess, "Move a workspace to its template's newest version.", func(p *pod) (any, error) {
		return report{"id": p.ID, "upgraded": c.upgrade(p)}, nil
	})
	addSpawnerTool(s, "upgrade_all_workspaces", adminAccess, "Upgrade every workspace in a namespace.", func(_ user, in placement) (any, error) {
		upgraded := []string{}
		for i := range c.pods {
			if p := &c.pods[i]; p.Namespace == in.namespace() && c.upgrade(p) {
				upgraded = append(upgraded, p.ID)
			}
		}
		return report{"upgraded": upgraded}, nil
	})
}

// spawn has weak spots: spec and annotations shape the pod, context becomes its
// environment, and the owner's subject goes raw into its name.
func (c *cluster) spawn(u user, in workspaceSpawn) (any, error) {
	owner := cmp.Or(in.UserSub, u.subject)
	if !u.owns(owner) {
		return nil, errors.New("forbidden: only an admin may name another user")
	}
	p := pod{
		ID: in.ID, DisplayName: in.Name, Name: "ws-" + owner + "-" + in.ID, Namespace: in.namespace(),
		Owner: owner, URL: u.origin + "/route/" + in.ID + "/", TemplateRef: in.TemplateRef, Env: in.Context,
	}
	switch {
	case in.TemplateRef != "":
		template, err := c.offered(in.TemplateRef)
		if err != nil {
			return nil, err
		}
		if err := template.admit(u, in.Context); err != nil {
			return nil, err
		}
		p.Spec, p.Version = template.Spec, template.Version
	case in.Spec != nil:
		p.Spec = *in.Spec
	default:
		return nil, errors.New("give templateRef or spec")
	}
	if in.Annotations != nil {
		p.Spec.Annotations = in.Annotations
	}
	return c.create(p)
}

// admit checks that u may start the template, and has sent the context that it needs.
func (t podTemplate) admit(u user, context map[string]string) error {
	allowed := func(role string) bool { return slices.Contains(t.AllowedRoles, role) }
	if len(t.AllowedRoles) > 0 && !u.admin && !slices.ContainsFunc(u.roles, allowed) {
		return fmt.Errorf("forbidden: this template takes one of the roles %v", t.AllowedRoles)
	}
	for _, key := range t.RequiredContext {
		if _, sent := context[key]; !sent {
			return fmt.Errorf("this template needs %s in context", key)
		}
	}
	return nil
}

func (c *cluster) upgrade(p *pod) bool {
	template, err := c.template(p.TemplateRef)
	if err != nil || template.Version == p.Version {
		return false
	}
	p.Spec, p.Version = template.Spec, template.Version
	return true
}
