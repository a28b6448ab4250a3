package limit

import (
	"runtime/debug"
	"testing"
)

func TestConnectionsAreFittedToTheDescriptors(t *testing.T) {
	configured := Capacity{Memory: mib, Connections: 50_000, TenantCalls: 512, TenantStreams: 2048}
	for files, want := range map[int]Capacity{
		1024:    {mib, 448, 112, 112},
		20_000:  {mib, 9488, 512, 2048},
		131_072: configured,
	} {
		if got := configured.Fit(files); got != want {
			t.Errorf("with %d files: got %+v, want %+v", files, got, want)
		}
	}
}

func TestTheDefaultMemoryIsAThirdOfTheProcesssLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(900 * mib))
	if got := (Capacity{}).Fit(1024).Memory; got != 300*mib {
		t.Errorf("got %d MiB", got/mib)
	}
}
