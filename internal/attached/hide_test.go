package attached

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestACredentialIsHiddenWholeCutAndEscaped(t *testing.T) {
	const long = `0123456789"abcdefghijklmnopqrstuvwxyz`
	for _, c := range []struct{ value, text, want string }{
		{long, "bad key " + long + ".", "bad key [credential]."},
		{long, "bad key " + long[:20], "bad key [credential]"},
		{long, long[20:] + " was refused", "[credential] was refused"},
		{long, fmt.Sprintf("%q", long), `"[credential]"`},
		{long, "line 0123456789 of 12", "line 0123456789 of 12"},
		{"pin", "pin, and pin", "[credential], and [credential]"},
	} {
		if got := (&Credential{Value: c.value}).Hide(c.text); got != c.want {
			t.Errorf("%s gives %s, want %s", c.text, got, c.want)
		}
	}
	if err := (&Credential{Value: "EOF"}).HideInError(io.EOF); !errors.Is(err, io.EOF) || err.Error() != Hidden {
		t.Errorf("got %v", err)
	}
}
