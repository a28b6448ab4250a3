package store

import (
	"strings"
	"testing"
)

func FuzzUnderTLSNoPasswordGoesToASentinelWithoutIt(f *testing.F) {
	f.Add("master_set=main")
	f.Add("master_set=main&sentinel_username=u&sentinel_password=p&addr=other:26379")
	f.Fuzz(func(t *testing.T, query string) {
		if strings.Contains(query, "file") || strings.Contains(query, "%") {
			return // it might name a file
		}
		ways, _ := parseURL("rediss://:password@sentinel:26379?" + query)
		for _, way := range ways {
			if way.TLSConfig == nil || (way.Sentinel.Password != "" && way.Sentinel.TLSConfig == nil) {
				t.Errorf("%s sends a password in the clear", query)
			}
		}
	})
}
