package deploy

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"
)

// With service links, the Service "server" sets SERVER_PORT to tcp://… in every
// pod of the namespace, and many servers read that variable as their port.
func TestNoPodGetsServiceLinks(t *testing.T) {
	paths, _ := filepath.Glob("kubernetes/*.yaml")
	pods := 0
	for _, path := range paths {
		for documents := yaml.NewDecoder(bytes.NewReader(read(t, path))); ; {
			var object struct {
				Spec struct {
					Template *struct {
						Spec struct {
							Links *bool `yaml:"enableServiceLinks"`
						}
					}
				}
			}
			if err := documents.Decode(&object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			if pod := object.Spec.Template; pod != nil {
				pods++
				if pod.Spec.Links == nil || *pod.Spec.Links {
					t.Errorf("%s must set enableServiceLinks: false", path)
				}
			}
		}
	}
	if pods == 0 {
		t.Error("found no pods")
	}
}
