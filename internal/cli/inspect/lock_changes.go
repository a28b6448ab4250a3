package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"mcp-gateway/internal/lock"
)

// maxShownValue bounds how many characters of a value are printed. The lock file has all of it.
const maxShownValue = 2000

// lockChanges words each difference between two locks, with the old and the new value.
func lockChanges(before, after lock.File, secrets *Secrets) string {
	var out strings.Builder
	value := func(label string, json []byte) {
		if text := []rune(secrets.hide(string(json))); len(text) > maxShownValue {
			fmt.Fprintf(&out, "    %s: %s… (%d more characters)\n", label, string(text[:maxShownValue]), len(text)-maxShownValue)
		} else if json != nil {
			fmt.Fprintf(&out, "    %s: %s\n", label, string(text))
		}
	}
	for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))) {
		switch was, is := before[name], after[name]; {
		case was == nil:
			fmt.Fprintf(&out, "%s: is new in the lock, with %s\n", plain(name), counted(len(is.Names(lock.Tools)), "tool"))
		case is == nil:
			fmt.Fprintf(&out, "%s: is no longer in the lock\n", plain(name))
		default:
			for _, d := range lock.Compare(was, is) {
				fmt.Fprintf(&out, "%s: %s\n", plain(name), secrets.hide(d.Brief()))
				value("was", d.Before)
				value("now", d.After)
			}
		}
	}
	return out.String()
}
