package editorlist

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// WriteEnv makes a file at path that only its owner can read. A POSIX shell that
// reads the file gets token in TokenVariable, and each variable that is not
// inherited. WriteEnv fails if path exists.
func (l *List) WriteEnv(path, token string) error {
	var script strings.Builder
	script.WriteString("# The gateway's secrets. Keep this file out of version control.\n")
	export := func(name, value string) {
		fmt.Fprintf(&script, "export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
	}
	export(TokenVariable, token)
	written := map[*Variable]bool{}
	for _, server := range l.Servers {
		for _, v := range server.Variables {
			switch {
			case written[v]:
			case v.inherited || v.Value == "":
				fmt.Fprintf(&script, "# Set %q yourself.\n", v.Name)
			default:
				export(v.Name, v.Value)
			}
			written[v] = true
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(script.String())
	return errors.Join(err, file.Close())
}
