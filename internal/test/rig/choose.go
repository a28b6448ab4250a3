//go:build linux

package rig

import (
	"fmt"
	"slices"
	"strings"
)

// Choose returns those of all that a comma-separated list names, in the order
// of all. A word that is nobody's whole name stands for each that it begins.
func Choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	chosen := map[string]bool{}
	for word := range strings.SplitSeq(list, ",") {
		whole := slices.ContainsFunc(all, func(item T) bool { return item.String() == word })
		found := false
		for _, item := range all {
			if name := item.String(); name == word || !whole && word != "" && strings.HasPrefix(name, word) {
				chosen[name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("%q is not one of %s", word, Names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !chosen[item.String()] }), nil
}

// Names joins the names of all with commas.
func Names[T fmt.Stringer](all []T) string {
	var list []string
	for _, item := range all {
		list = append(list, item.String())
	}
	return strings.Join(list, ",")
}
