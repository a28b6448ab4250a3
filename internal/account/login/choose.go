package login

import (
	_ "embed"
	"net/http"
	"net/url"

	"mcp-gateway/internal/account/page"
	"mcp-gateway/internal/config"
)

var (
	//go:embed choose.html
	chooseBody string
	choosePage = page.New[[]providerLink](chooseBody)
)

type providerLink struct{ Label, URL string }

// CallbackPathOf returns the path of a provider's redirect URI.
//
// Each provider has its own, so that the path says whose answer has arrived.
// Otherwise one provider could pass the browser on to another, and the gateway
// would send that other provider's code to the first (RFC 9700, section 4.4).
func CallbackPathOf(p *config.Provider) string {
	if p.Callback == "" {
		return CallbackPath
	}
	return CallbackPath + "/" + p.Callback
}

// chosenProvider returns the provider of this issuer, or the only provider if
// issuer is empty. It returns nil if the user has yet to make a valid choice.
func chosenProvider(settings *config.Login, issuer string) *config.Provider {
	if issuer == "" && len(settings.Providers) == 1 {
		return settings.Providers[0]
	}
	return settings.Provider(issuer)
}

// askForProvider shows a link for each provider. Each begins a browser's sign-in that ends at returnTo.
func (r *Request) askForProvider(returnTo string) error {
	var links []providerLink
	for _, p := range r.Snapshot.Login.Providers {
		query := url.Values{"provider": {p.Issuer.URL}, "return": {returnTo}}
		links = append(links, providerLink{p.Label, r.Snapshot.URL + LoginPath + "?" + query.Encode()})
	}
	return choosePage.Write(r.W, http.StatusOK, links)
}
