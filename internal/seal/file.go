package seal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// fileHeader is the first line of the secret file, with its format version.
const fileHeader = "mcp-gateway secret 1\n"

// NewSecret returns a random secret that can also be pasted into the policy file.
func NewSecret() []byte { return []byte(rand.Text() + rand.Text()) }

// LoadOrCreate returns the secret that is kept in dir, making it the first time.
func LoadOrCreate(dir string) (Secrets, error) {
	path := filepath.Join(dir, "secret")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(dir, path); err == nil || errors.Is(err, fs.ErrExist) {
			content, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep a secret in state_dir (set secret, or a state_dir that can be written): %w", err)
	}
	secret, known := strings.CutPrefix(string(content), fileHeader)
	secret = strings.TrimSpace(secret)
	if !known || len(secret) < MinSecret {
		return nil, fmt.Errorf("%s is damaged or from a later release: it must be the line %q and then the secret", path, strings.TrimSpace(fileHeader))
	}
	return Secrets{[]byte(secret)}, nil
}

// create writes a new secret to a temporary file and links it into place. The
// link fails if the file exists, so two gateways that start together end up
// with the same secret.
func create(dir, path string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "secret-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = fmt.Fprintf(draft, "%s%s\n", fileHeader, NewSecret())
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), path)
}
