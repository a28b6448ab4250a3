//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// checkRefusals shows that the proxy does the checks that it is measured with.
func (s *stage) checkRefusals(tell bool) error {
	var refused []string
	if s.proxy.checksToken {
		for _, fault := range slices.Sorted(maps.Keys(s.issuer.bad)) {
			for range 2 { // a cache must not take the first attempt for a pass
				status, _, err := s.probe(s.issuer.bad[fault], s.body(tenantID(0), allowedTool))
				if err != nil {
					return err
				} else if status != http.StatusUnauthorized && status != http.StatusForbidden {
					return fmt.Errorf("a token with %s got %d, not 401 or 403", fault, status)
				}
			}
			refused = append(refused, fault)
		}
	}
	forbidden := map[string]string{}
	if s.proxy.checksTool {
		forbidden["another tool"] = s.body(tenantID(0), "graph_drop")
	}
	if isGateway(s.proxy.name) {
		forbidden["another tenant's repository"] = s.body(tenantID(1), allowedTool)
	}
	for _, fault := range slices.Sorted(maps.Keys(forbidden)) {
		status, answer, err := s.probe(s.issuer.tokens[0], forbidden[fault])
		if err != nil {
			return err
		} else if bytes.Equal(answer, s.answer(false)) || status != http.StatusOK && status != http.StatusForbidden {
			return fmt.Errorf("a call with %s was not refused: %d %.300q", fault, status, answer)
		}
		refused = append(refused, fault)
	}
	if tell && refused != nil {
		progress("%s refuses %s", s.proxy.name, strings.Join(refused, ", "))
	}
	return nil
}

func (s *stage) probe(token, body string) (status int, answer []byte, err error) {
	c, err := dial(s.settings.Listen, 0, 0)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = c.Close() }()
	reader, err := c.send(post(s.settings.Listen, token, body))
	if err != nil {
		return 0, nil, err
	}
	answer, err = io.ReadAll(reader)
	return c.head.status(), answer, err
}

// checkRecords shows that the gateway kept metrics, and an audit line for each
// answer. It stops the gateway, which flushes the file.
func (s *stage) checkRecords(answered int) error {
	response, err := (&http.Client{Timeout: patience}).Get("http://" + s.settings.Admin + "/metrics")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	} else if !bytes.Contains(metrics, []byte(`route="/mcp"`)) {
		return errors.New("the metrics say nothing of the route")
	}
	s.server.Stop()
	audit, err := os.ReadFile(filepath.Join(s.settings.Dir, "audit.jsonl"))
	if lines := bytes.Count(audit, []byte(`"decision":"allow"`)); err == nil && lines != answered {
		return fmt.Errorf("the audit file has %d allowed requests, but %d were answered", lines, answered)
	}
	return err
}
