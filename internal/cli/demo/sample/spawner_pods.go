package sample

import (
	"encoding/json"
	"strings"
)

type (
	objectName struct {
		Name string `json:"name"`
		placement
	}
	podList struct {
		LabelSelector string `json:"labelSelector,omitempty"`
		FieldSelector string `json:"fieldSelector,omitempty"`
		Limit         int    `json:"limit,omitempty"`
		placement
	}
	podCreate struct {
		objectName
		podSpec
	}
	podDelete struct {
		objectName
		GracePeriodSeconds int `json:"gracePeriodSeconds,omitempty"`
	}
	podPatch struct {
		objectName
		Patch map[string]any `json:"patch"`
	}
	podLogs struct {
		objectName
		Container string `json:"container,omitempty"`
		TailLines int    `json:"tailLines,omitempty"`
	}
	imageList struct {
		Repository string `json:"repository,omitempty"`
		impersonation
	}
)

func (c *cluster) named(u user, in objectName) (*pod, error) {
	return c.find(u, in.namespace(), func(p pod) bool { return p.Name == in.Name })
}

func (s *Spawner) addPodTools() {
	c := s.cluster
	addSpawnerTool(s, "list_pods", readAccess, "List pods.", func(u user, in podList) (any, error) {
		return report{"pods": c.visible(u, in.namespace())}, nil
	})
	addSpawnerTool(s, "get_pod", readAccess, "Describe a pod.", func(u user, in objectName) (any, error) {
		p, err := c.named(u, in)
		if err != nil {
			return nil, err
		}
		return *p, nil
	})
	addSpawnerTool(s, "get_pod_logs", readAccess, "Read a pod's log.", func(u user, in podLogs) (any, error) {
		p, err := c.named(u, in.objectName)
		if err != nil {
			return nil, err
		}
		return report{"logs": p.Name + " is ready"}, nil
	})
	addSpawnerTool(s, "create_pod", writeAccess, "Create a pod from any spec.", func(u user, in podCreate) (any, error) {
		return c.create(pod{Name: in.Name, Namespace: in.namespace(), Owner: u.subject, Spec: in.podSpec})
	})
	addSpawnerTool(s, "delete_pod", writeAccess, "Delete a pod.", func(u user, in podDelete) (any, error) {
		p, err := c.named(u, in.objectName)
		if err != nil {
			return nil, err
		}
		c.remove(*p)
		return report{"deleted": in.Name}, nil
	})
	addSpawnerTool(s, "patch_pod", writeAccess, "Lay a patch over a pod's spec.", c.patch)
	s.addClusterTools()
}

func (c *cluster) patch(u user, in podPatch) (any, error) {
	p, err := c.named(u, in.objectName)
	if err != nil {
		return nil, err
	}
	var patched podSpec
	for _, layer := range []any{p.Spec, in.Patch["spec"]} {
		text, err := json.Marshal(layer)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &patched); err != nil {
			return nil, err
		}
	}
	p.Spec = patched
	return *p, nil
}

// addClusterTools adds the tools that take no namespace, and so cannot be confined to one.
func (s *Spawner) addClusterTools() {
	about := func(name, description string, answer func(user) report) {
		addSpawnerTool(s, name, readAccess, description, func(u user, _ impersonation) (any, error) { return answer(u), nil })
	}
	about("list_namespaces", "List the namespaces.", func(user) report {
		return report{"namespaces": []string{defaultNamespace, "team-acme", "team-globex"}}
	})
	about("current_namespace", "Name the default namespace.", func(user) report {
		return report{"namespace": defaultNamespace, "mode": "cluster"}
	})
	about("check_permissions", "List what the server may do in the cluster.", func(user) report {
		return report{"pods": []string{"get", "list", "create", "patch", "delete"}}
	})
	about("get_capabilities", "Say who you are to this server.", func(u user) report {
		return report{"authEnabled": s.auth != nil, "subject": u.subject, "isAdmin": s.auth != nil && u.admin}
	})
	addSpawnerTool(s, "list_registry_images", readAccess, "List container images.", func(_ user, in imageList) (any, error) {
		images := []string{}
		for _, template := range s.cluster.templates {
			for _, container := range template.Spec.Containers {
				images = append(images, container.Image)
			}
		}
		return report{"images": filter(images, func(image string) bool { return strings.Contains(image, in.Repository) })}, nil
	})
}
