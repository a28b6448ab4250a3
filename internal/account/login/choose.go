package login

import (
	_ "embed"
	"net/http"

	"mcp-gateway/internal/account/page"
	"mcp-gateway/internal/config"
)

var (
	//go:embed choose.html
	chooseBody string
	choosePage = page.New[chooseView](chooseBody).AllowFormRedirects()
)

type chooseView struct {
	Providers      []providerButton
	Action, Return string
}

type providerButton struct{ Label, Issuer string }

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

// askForProvider shows a button for each provider. Each begins a browser's sign-in that ends at returnTo.
func (r *Request) askForProvider(returnTo string) error {
	view := chooseView{Action: r.Snapshot.URL + ProviderPath, Return: returnTo}
	for _, p := range r.Snapshot.Login.Providers {
		view.Providers = append(view.Providers, providerButton{p.Label, p.Issuer.URL})
	}
	return choosePage.Write(r.W, http.StatusOK, view)
}
