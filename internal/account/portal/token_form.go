package portal

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"mcp-gateway/policy"
)

const (
	maxTokenName   = 64 // in characters
	maxTokenRoutes = 32

	day = 24 * time.Hour
)

// A tokenRequest is a user's request for a personal token. It travels with the
// browser, encrypted, while the user signs in for the token.
type tokenRequest struct {
	// Issuer and Subject name the user who asked.
	Issuer  string        `json:"i"`
	Subject string        `json:"s"`
	Name    string        `json:"n"`
	Tenant  string        `json:"t"`
	Routes  []string      `json:"r"`
	Life    time.Duration `json:"l"`
}

// parseTokenForm reads the form that asks for a token. Its errors are for the user to read.
func parseTokenForm(form url.Values, maxLife time.Duration) (*tokenRequest, error) {
	t := &tokenRequest{
		Name: strings.TrimSpace(form.Get("name")), Tenant: form.Get("tenant"),
		Routes: slices.Compact(slices.Sorted(slices.Values(form["route"]))),
	}
	for _, life := range tokenLives(maxLife) {
		if life.String() == form.Get("life") {
			t.Life = life
		}
	}
	switch {
	case t.Name == "" || utf8.RuneCountInString(t.Name) > maxTokenName:
		return nil, fmt.Errorf("give the token a name of 1 to %d characters", maxTokenName)
	case !utf8.ValidString(t.Name) || strings.ContainsFunc(t.Name, unicode.IsControl):
		return nil, errors.New("give the token a name without control characters")
	case !policy.ValidTenantID(t.Tenant):
		return nil, errors.New("choose a tenant")
	case len(t.Routes) == 0 || len(t.Routes) > maxTokenRoutes:
		return nil, fmt.Errorf("choose 1 to %d routes", maxTokenRoutes)
	case t.Life == 0:
		return nil, errors.New("choose one of the lifetimes that the page offers")
	}
	return t, nil
}

// tokenLives returns the lifetimes that a user may choose from, the longest first.
func tokenLives(maxLife time.Duration) []time.Duration {
	lives := []time.Duration{maxLife}
	for _, life := range []time.Duration{90 * day, 30 * day, 7 * day, day} {
		if life < maxLife {
			lives = append(lives, life)
		}
	}
	return lives
}

func formatLife(life time.Duration) string {
	switch {
	case life == day:
		return "1 day"
	case life%day == 0:
		return fmt.Sprintf("%d days", life/day)
	}
	return life.String()
}
