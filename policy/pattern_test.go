package policy

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"mcp-gateway/authn"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestCompiledPatternsAreBoundedInBytesTogether(t *testing.T) {
	compiledPatterns.InvalidateAll()
	t.Cleanup(compiledPatterns.InvalidateAll)
	before := liveBytes()
	for i := range 4 {
		p, err := newPattern(fmt.Sprint(i, `/{subject}/\pL{20}`))
		if err != nil {
			t.Fatal(err)
		}
		for j := range 80 {
			c := unsettled(&authn.Identity{Subject: fmt.Sprint("s", j)})
			re, err := p.regexp(c)
			if err != nil || !re.MatchString(fmt.Sprint(i, "/s", j, "/", strings.Repeat("é", 20))) {
				t.Fatalf("%v: %v", re, err)
			}
			if again, _ := p.regexp(c); i+j == 0 && again != re {
				t.Error("the pattern was compiled twice")
			}
		}
	}
	if held := liveBytes() - before; held > maxCachedPatternBytes*5/4 {
		t.Errorf("the cache holds %d bytes", held)
	}
}

func TestCompiledSizeIsAFairEstimate(t *testing.T) {
	for _, source := range []string{`(?:acme)/[a-z0-9-]+`, `(?:acme)/.*`, `(?:acme)/\pL{1,40}`, `(?:acme)/(a|bc|\d+)/\w{1,200}`, strings.Repeat("long", 500)} {
		source = anchored(source)
		compiled := make([]*regexp.Regexp, 50)
		liveBytes() // empties the pools of earlier tests
		before := liveBytes()
		for i := range compiled {
			compiled[i] = regexp.MustCompile(source)
		}
		size, estimate := (liveBytes()-before)/len(compiled), compiledSize(source)
		runtime.KeepAlive(compiled)
		t.Logf("%.40s holds %d bytes, estimated as %d", source, size, estimate)
		if estimate < size*3/4 || estimate > size*5 {
			t.Errorf("%.40s: the estimate is unfair", source)
		}
	}
}
