package editorlist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The parser builds a whole tree, by recursion. These bound its memory and its stack.
const maxFileSize, maxBrackets = 8 << 20, 100_000

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return content, err
}

// decode decodes JSON that may have a byte order mark, comments and trailing commas.
// Its errors never quote content, since the text at a mistake is often a pasted secret.
func decode(path string, content []byte, into any) error {
	content, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), content)
	switch {
	case err != nil:
		return fmt.Errorf("%s is not UTF-8; save it in that encoding", path)
	case len(bytes.TrimSpace(content)) == 0:
		return fmt.Errorf("%s is empty", path)
	case bytes.Count(content, []byte("["))+bytes.Count(content, []byte("{")) > maxBrackets:
		return fmt.Errorf("%s has more than %d opening brackets; copy its servers to a file of their own", path, maxBrackets)
	}
	// A comment on the last line needs a line end.
	if content, err = hujson.Standardize(append(content, '\n')); err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column)
		return fmt.Errorf("%s:%d:%d: this is not JSON; look for a missing comma, quote or brace, or a single backslash", path, line, column)
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("%s is not a list of MCP servers: %s", path, describeMismatch(err))
	}
	return nil
}

// describeMismatch says which value could not be decoded, without quoting it.
func describeMismatch(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return strings.TrimPrefix(mismatch.Field, "section.") + " has the wrong type"
	}
	return "expected a JSON object"
}

// A scalar is a string, or a number or boolean as it is spelled. Null is "".
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], `"n[{`) {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}
